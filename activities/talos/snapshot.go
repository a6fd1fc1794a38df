package talos

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"

	machineapi "github.com/siderolabs/talos/pkg/machinery/api/machine"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// Snapshot saves a verified snapshot of etcd in a private file. It changes nothing in the cluster.
var Snapshot = task.Read(Tasks, "TalosSnapshot", "Save an etcd snapshot", (*Client).snapshot)

// SnapshotRequest is the input of Snapshot.
type SnapshotRequest struct {
	// Label goes into the file's name.
	Label string   `json:"label"`
	Via   []string `json:"via"`
	// Stale accepts a member without quorum, which may be behind.
	Stale bool `json:"stale,omitempty"`
}

// ErrNoSnapshotDir is the error of a worker that has nowhere to save a snapshot.
var ErrNoSnapshotDir = api.Errorf(api.InvalidSettings, "the worker has no directory for etcd snapshots").
	WithHint("set SLIPWAY_SNAPSHOT_DIR, or snapshot_dir in the config file, where the worker runs")

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

func (c *Client) snapshot(ctx context.Context, in SnapshotRequest) (api.EtcdSnapshot, error) {
	if task.SnapshotDir(ctx) == "" {
		return api.EtcdSnapshot{}, ErrNoSnapshotDir
	}
	e, from, err := c.health(ctx, in.Via)
	if api.IsType(err, api.SystemUnavailable) {
		// An outage is not SnapshotFailed, which means that etcd itself could give no snapshot.
		if err := c.outage(ctx, in.Via); err != nil {
			return api.EtcdSnapshot{}, err
		}
		// Either etcd hangs, or the outage has just ended.
		e, from, err = c.health(ctx, in.Via)
	}
	var sources []route
	for _, m := range e.Members {
		if m.Healthy {
			sources = append(sources, route{endpoint: from, node: m.Addresses[0]})
		}
	}
	if len(sources) == 0 && in.Stale {
		task.Warn(ctx, "etcd had no quorum, so its snapshot may lack the last writes")
		for _, address := range in.Via {
			sources = append(sources, route{endpoint: address})
		}
	}
	if err == nil {
		err = errors.New("no member is healthy")
	}
	// Named by the run, so that another attempt replaces the file and another run does not.
	name := unsafeInName.ReplaceAllString(text.Clip(in.Label, 120)+"-"+task.ScopeOf(ctx).Owner.Run, "_") + ".db"
	for _, source := range sources {
		var saved api.EtcdSnapshot
		if saved, err = c.save(ctx, source, filepath.Join(task.SnapshotDir(ctx), name)); err == nil {
			return saved, nil
		}
		// A local failure is not SnapshotFailed: a destroy would go on after that, although etcd has a snapshot to give.
		if _, local := errors.AsType[*fs.PathError](err); local {
			return api.EtcdSnapshot{}, api.Errorf(api.InvalidSettings, "the worker cannot write an etcd snapshot: %v", err).
				WithHint("make room in %s, or set SLIPWAY_SNAPSHOT_DIR to a directory that the worker may write to", task.SnapshotDir(ctx))
		}
	}
	err = api.Errorf(api.SnapshotFailed, "no etcd snapshot could be saved: %s", words(err)).WithHint("check etcd, and the room in %s", task.SnapshotDir(ctx))
	if task.Attempt(ctx) < 3 {
		err = task.Again(err)
	}
	return api.EtcdSnapshot{}, err
}

func (c *Client) save(ctx context.Context, source route, path string) (saved api.EtcdSnapshot, err error) {
	if saved.Path, err = filepath.Abs(path); err != nil {
		return saved, err
	}
	saved.Host, _ = os.Hostname() // a snapshot is worth more than its host's name
	// A hung etcd sends nothing and never fails, and would use up the time of the other members.
	patience := task.TimingOf(ctx).Request / 4
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	stall := time.AfterFunc(patience, func() { giveUp(fmt.Errorf("etcd sent nothing for %s", patience)) })
	defer stall.Stop()
	talos, err := c.open(ctx, source)
	if err != nil {
		return saved, err
	}
	defer func() { _ = talos.Close() }()
	stream, err := talos.EtcdSnapshot(ctx, &machineapi.EtcdSnapshotRequest{})
	if err != nil {
		return saved, err
	}
	defer func() { _ = stream.Close() }()

	dir := filepath.Dir(saved.Path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return saved, err
	}
	file, err := os.CreateTemp(dir, ".partial-")
	if err != nil {
		return saved, err
	}
	defer func() { _, _ = file.Close(), os.Remove(file.Name()) }()
	saved.Size, err = io.Copy(file, io.TeeReader(stream, onWrite(func() { stall.Reset(patience) })))
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return saved, err
	}
	if saved.SHA256, err = verifySnapshot(file, saved.Size); err != nil {
		return saved, err
	}
	if err := file.Sync(); err != nil {
		return saved, err
	}
	if err := os.Rename(file.Name(), saved.Path); err != nil {
		return saved, err
	}
	if parent, err := os.Open(dir); err == nil {
		// Not every system can sync a directory.
		_, _ = parent.Sync(), parent.Close()
	}
	return saved, nil
}

// onWrite is a writer that only tells of progress.
type onWrite func()

func (tell onWrite) Write(data []byte) (int, error) {
	tell()
	return len(data), nil
}

// verifySnapshot checks the digest that etcd appends, because a stream that is
// cut short ends without an error. It returns the digest of the whole file.
func verifySnapshot(file io.ReaderAt, size int64) (string, error) {
	if size <= sha256.Size || size%512 != sha256.Size {
		return "", fmt.Errorf("it was cut short at %d bytes", size)
	}
	hash, appended := sha256.New(), make([]byte, sha256.Size)
	if _, err := io.Copy(hash, io.NewSectionReader(file, 0, size-sha256.Size)); err != nil {
		return "", err
	}
	if _, err := file.ReadAt(appended, size-sha256.Size); err != nil {
		return "", err
	}
	if !bytes.Equal(hash.Sum(nil), appended) {
		return "", fmt.Errorf("its %d bytes do not match their digest, so it was cut short or damaged", size)
	}
	hash.Write(appended)
	return hex.EncodeToString(hash.Sum(nil)), nil
}

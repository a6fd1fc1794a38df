// Package statedir is the private directory that holds an installation's keys
// and the embedded engine's database.
package statedir

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"filippo.io/age"
	"github.com/gofrs/flock"

	"github.com/slipway-dev/slipway/api"
)

// Format is the version of the directory's layout that this release reads and writes.
const Format = 1

// The files that every state directory has.
const (
	manifestFile = "state.json"
	setupLock    = "state.lock"
	// SealingKey holds age identities; the first is the one that values are sealed to.
	SealingKey = "age.key"
	// DigestKey keys the digests by which a repeated command finds its run.
	DigestKey = "digest.key"
)

// Dir is an absolute path to a state directory that Open has checked.
type Dir string

type manifest struct {
	Format int `json:"format"`
}

// Open checks a state directory, and sets it up if it is new.
func Open(path string) (Dir, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", fmt.Errorf("find the state directory: %w", err)
	}
	dir := Dir(absolute)
	if err := dir.check(); !errors.Is(err, fs.ErrNotExist) {
		return dir, err
	}
	if err := dir.setUp(); err != nil {
		return "", dir.Explain(err)
	}
	return dir, dir.check()
}

// Path is the path of a file in the directory.
func (d Dir) Path(name string) string { return filepath.Join(string(d), name) }

func (d Dir) check() error {
	var m manifest
	if err := d.ReadJSON(manifestFile, &m); err != nil {
		return err
	}
	if m.Format != Format {
		return api.Errorf(api.InvalidSettings, "the state directory %s has format %d, but this slipway reads format %d", d, m.Format, Format).
			WithHint("use the slipway that wrote it, or a newer one; nothing was changed")
	}
	return d.restrictToOwner()
}

// restrictToOwner also refuses another user's directory: files that root left there would lock its owner out.
func (d Dir) restrictToOwner() error {
	info, err := os.Stat(string(d))
	if err != nil {
		return d.Explain(err)
	}
	if owner := info.Sys().(*syscall.Stat_t).Uid; int(owner) != os.Geteuid() {
		return api.Errorf(api.InvalidSettings, "the state directory %s belongs to another user (uid %d)", d, owner).
			WithHint("run slipway as that user, or set SLIPWAY_STATE_DIR to a directory of your own")
	}
	return os.Chmod(string(d), 0o700)
}

// Lock keeps other processes from making or replacing keys until it is undone.
func (d Dir) Lock() (unlock func(), err error) {
	lock := flock.New(d.Path(setupLock))
	return func() { _ = lock.Close() }, d.Explain(lock.Lock())
}

func (d Dir) setUp() error {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return err
	}
	if err := d.makePrivate(); err != nil {
		return err
	}
	unlock, err := d.Lock()
	if err != nil {
		return err
	}
	defer unlock()

	identity, err := age.GenerateX25519Identity()
	if err != nil {
		return err
	}
	described, err := json.Marshal(manifest{Format: Format})
	if err != nil {
		return err
	}
	// The manifest goes last, and a key that is there is never replaced.
	for _, file := range [][2]string{{SealingKey, identity.String()}, {DigestKey, rand.Text()}, {manifestFile, string(described)}} {
		if _, err := os.Stat(d.Path(file[0])); errors.Is(err, fs.ErrNotExist) {
			if err := d.Write(file[0], []byte(file[1]+"\n")); err != nil {
				return err
			}
		}
	}
	return nil
}

// makePrivate closes a new directory to others. One that holds other things, such as /tmp, is not ours to close.
func (d Dir) makePrivate() error {
	entries, err := os.ReadDir(string(d))
	if err != nil {
		return err
	}
	info, err := os.Stat(string(d))
	if err != nil {
		return err
	}
	if len(entries) > 0 && info.Mode().Perm()&0o077 != 0 {
		return api.Errorf(api.InvalidSettings, "%s holds other files and is open to other users, so it cannot be the state directory", d).
			WithHint("set SLIPWAY_STATE_DIR to a new directory, or run chmod 700 on this one")
	}
	return d.restrictToOwner()
}

// Write replaces a private file in one step, durably.
func (d Dir) Write(name string, data []byte) error {
	draft, err := os.CreateTemp(string(d), name+".*.new")
	if err != nil {
		return d.Explain(err)
	}
	defer func() { _ = os.Remove(draft.Name()) }()
	_, err = draft.Write(data)
	if err = errors.Join(err, draft.Close()); err != nil {
		return d.Explain(err)
	}
	return d.Install(draft.Name(), name)
}

// Install moves a finished draft to its name, so that a power cut leaves all of it or none.
func (d Dir) Install(draft, name string) error {
	if err := flush(draft); err != nil {
		return d.Explain(err)
	}
	if err := os.Rename(draft, d.Path(name)); err != nil {
		return d.Explain(err)
	}
	return d.Explain(flush(string(d)))
}

func flush(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// ReadJSON decodes a file. Its error is fs.ErrNotExist for a missing one.
func (d Dir) ReadJSON(name string, into any) error {
	data, err := os.ReadFile(d.Path(name))
	if err != nil {
		return d.Explain(err)
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s is damaged; restore it from a backup: %w", d.Path(name), err)
	}
	return nil
}

// Explain turns an error from the file system into one that names the directory and the fix.
func (d Dir) Explain(err error) error {
	_, explained := errors.AsType[*api.Error](err)
	_, fromSystem := errors.AsType[syscall.Errno](err)
	switch {
	case explained || !fromSystem:
		return err
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT), errors.Is(err, syscall.EFBIG):
		return d.ErrFull()
	default:
		return fmt.Errorf("cannot use the state directory %s: %w", d, err)
	}
}

// ErrFull is the error for a full disk.
func (d Dir) ErrFull() error {
	return fmt.Errorf("the disk that holds %s is full; free some space and repeat the command, which carries on where it stopped", d)
}

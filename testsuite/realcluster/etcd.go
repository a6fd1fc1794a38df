//go:build real

package realcluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/slipway-dev/slipway/sandbox/etcd"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

// Etcd runs a real etcd for each control plane. It shows their loopback peer URLs as the machines' addresses.
type Etcd struct {
	t   testing.TB
	dir string

	mu    sync.Mutex
	slots map[string]*slot
	// peers is the --initial-cluster of the next member that starts without data.
	peers []string
}

// slot is the ports and the data directory of one address.
type slot struct {
	client, peer, data string
	conn               *grpc.ClientConn
	process            *process
}

// NewEtcd returns a cluster that has yet to be bootstrapped.
func NewEtcd(t testing.TB) *Etcd { return &Etcd{t: t, dir: t.TempDir(), slots: map[string]*slot{}} }

func (e *Etcd) slot(host etcd.Host) *slot {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.slots[host.Address] == nil {
		s := &slot{client: freeAddress(e.t), peer: "http://" + freeAddress(e.t), data: filepath.Join(e.dir, host.Address)}
		var err error
		s.conn, err = grpc.NewClient(s.client, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1, MaxDelay: 50 * time.Millisecond}, MinConnectTimeout: time.Minute,
		}))
		require.NoError(e.t, err)
		e.t.Cleanup(func() { _ = s.conn.Close() })
		e.slots[host.Address] = s
	}
	return e.slots[host.Address]
}

// URL is where a host's etcd serves clients.
func (e *Etcd) URL(host etcd.Host) string { return "http://" + e.slot(host).client }

// KV is a client of a host's etcd.
func (e *Etcd) KV(host etcd.Host) pb.KVClient { return pb.NewKVClient(e.slot(host).conn) }

// Bootstrap starts the first members, and waits until each serves.
func (e *Etcd) Bootstrap(hosts []etcd.Host) error {
	for _, host := range hosts {
		e.peers = append(e.peers, host.Name+"="+e.slot(host).peer)
	}
	for _, host := range hosts {
		if err := e.run(host, "new"); err != nil {
			return err
		}
	}
	for _, host := range hosts {
		harness.Eventually(e.t, "etcd serves on "+host.Name, func() bool { return e.Serves(host) })
	}
	return nil
}

// Serves reports whether a host's etcd answers a quorum read.
func (e *Etcd) Serves(host etcd.Host) bool {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	_, err := e.KV(host).Range(ctx, &pb.RangeRequest{Key: []byte("health")})
	return err == nil
}

// Start runs a member from its data, or as the learner that was added last.
func (e *Etcd) Start(host etcd.Host) error { return e.run(host, "existing") }

func (e *Etcd) run(host etcd.Host, state string) (err error) {
	s := e.slot(host)
	e.mu.Lock()
	defer e.mu.Unlock()
	s.process, err = start(e.t, e.dir, "etcd", "--name", host.Name, "--data-dir", s.data,
		"--listen-client-urls", "http://"+s.client, "--advertise-client-urls", "http://"+s.client,
		"--listen-peer-urls", s.peer, "--initial-advertise-peer-urls", s.peer,
		"--initial-cluster", strings.Join(e.peers, ","), "--initial-cluster-state", state)
	return err
}

// Restore has etcd's own tool restore a snapshot, and returns a client of a new cluster that runs on it.
func (e *Etcd) Restore(snapshot string) pb.KVClient {
	host := etcd.Host{Name: "restored", Address: "restored"}
	s := e.slot(host)
	// etcdutl took this over in etcd 3.5.
	tool := "etcdutl"
	if _, err := exec.LookPath(tool); err != nil {
		tool = "etcdctl"
	}
	said, err := exec.CommandContext(e.t.Context(), tool, "snapshot", "restore", snapshot, "--name", host.Name, "--data-dir", s.data,
		"--initial-cluster", host.Name+"="+s.peer, "--initial-advertise-peer-urls", s.peer).CombinedOutput()
	require.NoError(e.t, err, "%s", said)
	require.NoError(e.t, e.Start(host))
	harness.Eventually(e.t, "the restored etcd serves", func() bool { return e.Serves(host) })
	return e.KV(host)
}

func (e *Etcd) process(host etcd.Host) *process {
	s := e.slot(host)
	e.mu.Lock()
	defer e.mu.Unlock()
	return s.process
}

// Stop ends a host's etcd.
func (e *Etcd) Stop(host etcd.Host) { e.Kill(host) }

// Kill sends SIGKILL.
func (e *Etcd) Kill(host etcd.Host) { e.process(host).kill() }

// Freeze sends SIGSTOP or SIGCONT.
func (e *Etcd) Freeze(host etcd.Host, frozen bool) {
	signal := syscall.SIGCONT
	if frozen {
		signal = syscall.SIGSTOP
	}
	require.NoError(e.t, e.process(host).cmd.Process.Signal(signal))
}

// Wipe deletes a host's data directory.
func (e *Etcd) Wipe(host etcd.Host) { require.NoError(e.t, os.RemoveAll(e.slot(host).data)) }

// State says whether a host has etcd's data, and whether its etcd is running.
func (e *Etcd) State(host etcd.Host) (hasData, running bool) {
	_, err := os.Stat(e.slot(host).data)
	return err == nil, e.process(host).running()
}

// led makes a request fail without a leader, as Talos's client does.
func led(ctx context.Context) context.Context {
	return metadata.NewOutgoingContext(ctx, metadata.Pairs("hasleader", "true"))
}

// plain drops etcd's status code, as Talos's wrapping does.
func plain(err error) error {
	if err == nil {
		return nil
	}
	for _, known := range []error{etcd.ErrNotFound, etcd.ErrUnhealthy, etcd.ErrNoLeader} {
		if status.Convert(err).Message() == known.Error() {
			return known
		}
	}
	return errors.New(status.Convert(err).Message())
}

func (e *Etcd) cluster(on etcd.Host) pb.ClusterClient { return pb.NewClusterClient(e.slot(on).conn) }

func (e *Etcd) maintenance(on etcd.Host) pb.MaintenanceClient {
	return pb.NewMaintenanceClient(e.slot(on).conn)
}

// Members lists the members.
func (e *Etcd) Members(ctx context.Context, on etcd.Host) (members []etcd.Member, err error) {
	reply, err := e.cluster(on).MemberList(led(ctx), &pb.MemberListRequest{})
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, m := range reply.GetMembers() {
		for address, s := range e.slots {
			if s.peer == m.PeerURLs[0] {
				members = append(members, etcd.Member{ID: m.ID, Name: m.Name, Address: address, Learner: m.IsLearner})
			}
		}
	}
	return members, plain(err)
}

// Status describes a host's member.
func (e *Etcd) Status(ctx context.Context, on etcd.Host) (etcd.Status, error) {
	s, err := e.maintenance(on).Status(ctx, &pb.StatusRequest{})
	return etcd.Status{
		ID: s.GetHeader().GetMemberId(), Leader: s.GetLeader(), Term: s.GetRaftTerm(), Index: s.GetRaftIndex(),
		Size: s.GetDbSize(), Learner: s.GetIsLearner(), Errors: s.GetErrors(),
	}, plain(err)
}

// Alarms lists the alarms.
func (e *Etcd) Alarms(ctx context.Context, on etcd.Host) (alarms []etcd.Alarm, err error) {
	reply, err := e.maintenance(on).Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_GET})
	for _, alarm := range reply.GetAlarms() {
		alarms = append(alarms, etcd.Alarm{Member: alarm.MemberID, Kind: alarm.Alarm.String()})
	}
	return alarms, plain(err)
}

// Remove removes a member.
func (e *Etcd) Remove(ctx context.Context, on etcd.Host, id uint64) error {
	_, err := e.cluster(on).MemberRemove(led(ctx), &pb.MemberRemoveRequest{ID: id})
	return plain(err)
}

// MoveLeader hands leadership over.
func (e *Etcd) MoveLeader(ctx context.Context, on etcd.Host, to uint64) error {
	_, err := e.maintenance(on).MoveLeader(ctx, &pb.MoveLeaderRequest{TargetID: to})
	return plain(err)
}

// AddLearner makes room for a joiner.
func (e *Etcd) AddLearner(ctx context.Context, on, joiner etcd.Host) (uint64, error) {
	reply, err := e.cluster(on).MemberAdd(led(ctx), &pb.MemberAddRequest{PeerURLs: []string{e.slot(joiner).peer}, IsLearner: true})
	if err != nil {
		return 0, plain(err)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.peers = nil
	for _, m := range reply.Members {
		if m.ID == reply.Member.ID {
			m.Name = joiner.Name
		}
		e.peers = append(e.peers, fmt.Sprintf("%s=%s", m.Name, m.PeerURLs[0]))
	}
	return reply.Member.ID, nil
}

// Promote makes a learner a voter.
func (e *Etcd) Promote(ctx context.Context, on etcd.Host, id uint64) error {
	_, err := e.cluster(on).MemberPromote(led(ctx), &pb.MemberPromoteRequest{ID: id})
	return plain(err)
}

// Snapshot reads a host's database.
func (e *Etcd) Snapshot(ctx context.Context, on etcd.Host) (snapshot []byte, err error) {
	stream, err := e.maintenance(on).Snapshot(ctx, &pb.SnapshotRequest{})
	for err == nil {
		var chunk *pb.SnapshotResponse
		chunk, err = stream.Recv()
		snapshot = append(snapshot, chunk.GetBlob()...)
	}
	if errors.Is(err, io.EOF) {
		return snapshot, nil
	}
	return nil, plain(err)
}

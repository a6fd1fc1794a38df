// Package harness runs workflows on the real embedded engine against a sandbox of their own.
package harness

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/provider"
	"github.com/slipway-dev/slipway/starter"
	"github.com/slipway-dev/slipway/starter/rehearse"
	"github.com/slipway-dev/slipway/worker/engine"
	"github.com/slipway-dev/slipway/worker/metrics"
	"github.com/slipway-dev/slipway/worker/statedir"
)

// asCommand makes a test binary behave as slipway, which saves linking the server a second time.
const asCommand = "SLIPWAY_TEST_AS_COMMAND"

// shared is the one engine that all the worlds of a test binary use.
var shared struct {
	path   string
	once   sync.Once
	member *engine.Process
	client client.Client
	locks  runs.Client
	err    error
}

// Main is the TestMain of a package that uses the harness.
func Main(m *testing.M) {
	if provider.Invoked() {
		os.Exit(provider.Serve())
	}
	if os.Getenv(asCommand) != "" {
		os.Exit(starter.Main(context.Background(), starter.ThisProcess(), rehearse.Commands))
	}
	// Cases mostly wait, so more of them fit side by side than there are cores.
	_ = flag.Set("test.parallel", "12")
	debug.SetGCPercent(300)
	var err error
	if shared.path, err = os.MkdirTemp(fastDisk(), "slipway-test-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	if shared.member != nil {
		shared.member.Close()
	}
	for _, leak := range scanShared() {
		fmt.Println("FAIL:", leak)
		code = 1
	}
	_ = os.RemoveAll(shared.path)
	os.Exit(code)
}

// Long leaves a test to `make test-full`, which picks it by a name that starts with TestLong.
func Long(t *testing.T) {
	require.True(t, strings.HasPrefix(t.Name(), "TestLong"))
	if testing.Short() {
		t.Skip("make test-full runs it")
	}
}

// fastDisk is a directory in memory, if there is a roomy one: every case waits for the shared engine's commits.
func fastDisk() string {
	var disk syscall.Statfs_t
	if syscall.Statfs("/dev/shm", &disk) == nil && disk.Bavail*uint64(disk.Bsize) > 4<<30 && syscall.Access("/dev/shm", 2) == nil {
		return "/dev/shm"
	}
	return ""
}

func sharedClient() (client.Client, error) {
	shared.once.Do(func() {
		var dir statedir.Dir
		if dir, shared.err = statedir.Open(shared.path); shared.err != nil {
			return
		}
		shared.member = engine.Join(dir, engine.Options{})
		shared.client, shared.err = shared.member.Dial(context.Background(), client.Options{
			MetricsHandler: registry.Handler(),
			Identity:       "test", Logger: log.NewStructuredLogger(slog.New(slog.NewTextHandler(&logs, &slog.HandlerOptions{Level: slog.LevelDebug}))),
		})
		shared.locks.Temporal = shared.client
	})
	return shared.client, shared.err
}

// OutsideCluster starts a Temporal server that has no worker, and returns the variables that lead to it, for Shell.With.
func OutsideCluster(t testing.TB) []string {
	dir, err := statedir.Open(t.TempDir())
	require.NoError(t, err)
	member := engine.Join(dir, engine.Options{})
	t.Cleanup(member.Close)
	c, err := member.Dial(t.Context(), client.Options{Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler))})
	require.NoError(t, err)
	c.Close()
	listener, err := engine.Listen(t.Context(), 0)
	require.NoError(t, err)
	stop, err := member.Proxy(listener)
	require.NoError(t, err)
	t.Cleanup(stop)
	variables := []string{"TEMPORAL_ADDRESS", listener.Addr().String()}
	for _, variable := range engine.ClientVariables(dir) {
		variables = append(variables, variable[:]...)
	}
	return variables
}

// logs is all that the workers have logged, kept to be searched for secrets.
var logs Buffer

// registry is all that they have measured.
var registry = metrics.NewRegistry()

// Buffer is text that one goroutine writes while another reads.
type Buffer struct {
	mu   sync.Mutex
	data []byte
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.data = append(b.data, p...)
	return len(p), nil
}

func (b *Buffer) String() string { return b.From(0) }

// From returns the text after the first n bytes.
func (b *Buffer) From(n int) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return string(b.data[n:])
}

// Len is the number of bytes so far.
func (b *Buffer) Len() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.data)
}

package harness

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"google.golang.org/protobuf/proto"

	"github.com/slipway-dev/slipway/worker/engine"
	"github.com/slipway-dev/slipway/worker/statedir"
)

// shortest is the length below which a secret would turn up in a database by chance.
const shortest = 8

// scanner looks for many secrets in one pass.
type scanner struct {
	// byStart holds each secret under its first bytes, and starts rules most places out before a look-up.
	byStart map[uint64][]string
	starts  [1 << 16]bool
	leaks   []string
}

func newScanner(secrets []string) *scanner {
	s := &scanner{byStart: map[uint64][]string{}}
	for _, secret := range secrets {
		if len(secret) < shortest {
			continue
		}
		for _, form := range []string{secret, url.QueryEscape(secret), base64.RawStdEncoding.EncodeToString([]byte(secret))} {
			start := binary.LittleEndian.Uint64([]byte(form))
			if !slices.Contains(s.byStart[start], form) {
				s.byStart[start], s.starts[uint16(start)] = append(s.byStart[start], form), true
			}
		}
	}
	return s
}

func (s *scanner) text(where string, data []byte) {
	for i := 0; i+shortest <= len(data); i++ {
		start := binary.LittleEndian.Uint64(data[i:])
		if !s.starts[uint16(start)] {
			continue
		}
		for _, secret := range s.byStart[start] {
			if bytes.HasPrefix(data[i:], []byte(secret)) {
				s.leaks = append(s.leaks, fmt.Sprintf("%s holds the secret %q, in %q", where, secret, data[max(i-80, 0):i+len(secret)]))
				return
			}
		}
	}
}

// files reads a state directory, but for the places where secrets belong.
func (s *scanner) files(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{"secrets", "snapshots"}, entry.Name()):
			return filepath.SkipDir
		case !entry.Type().IsRegular():
			return nil
		}
		data, err := os.ReadFile(path)
		s.text(path, data)
		if os.IsNotExist(err) {
			return nil
		}
		return err
	})
}

func (s *scanner) thisProcess() {
	s.text("a worker's log", []byte(logs.String()))
	page := httptest.NewRecorder()
	registry.Page().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/", nil))
	s.text("a worker's metrics", page.Body.Bytes())
}

// trail is the processes that a world's shells have started.
type trail struct {
	mu        sync.Mutex
	processes []*Process
	stateDirs map[string]bool
}

func (t *trail) add(p *Process, stateDir string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.processes, t.stateDirs[stateDir] = append(t.processes, p), true
}

// ScanForSecrets fails the test if one of w.Secrets got out; see Leaks.
func (w *World) ScanForSecrets() {
	w.T.Helper()
	assert.Empty(w.T, w.Leaks())
}

var metricsURL = regexp.MustCompile(`Metrics: (http://[\d.:]+/metrics)`)

// Leaks lists where one of w.Secrets is. It covers the world's own worker and every process of its shells:
// the histories, with their reports and errors, of every workflow, children too; the database and the other files
// of each state directory; logs and all else that was printed; arguments; and the metrics of each `serve` that is still up.
func (w *World) Leaks() []string {
	w.T.Helper()
	s := newScanner(w.Secrets)
	s.thisProcess()
	w.scanHistories(s, w.Client(), fmt.Sprintf("TaskQueue = '%s'", w.queue))

	w.trail.mu.Lock()
	defer w.trail.mu.Unlock()
	for _, p := range w.trail.processes {
		name := fmt.Sprint(p.Cmd.Args[1:])
		s.text("the command line "+name, []byte(strings.Join(p.Cmd.Args, " ")))
		s.text("the output of "+name, []byte(p.Stdout.String()+p.Stderr.String()))
		if found := metricsURL.FindStringSubmatch(p.Stderr.String()); found != nil && !p.Exited() {
			response, err := http.Get(found[1])
			require.NoError(w.T, err)
			page, err := io.ReadAll(response.Body)
			require.NoError(w.T, err)
			require.NoError(w.T, response.Body.Close())
			s.text("the metrics of "+name, page)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(w.trail.stateDirs)) {
		if _, err := os.Stat(filepath.Join(path, engine.DatabaseFile)); err != nil {
			continue
		}
		require.NoError(w.T, s.files(path))
		// Through the engine as well, since the file splits a long history between pages.
		member := engine.Join(statedir.Dir(path), engine.Options{})
		defer member.Close()
		c, err := member.Dial(w.T.Context(), client.Options{Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler))})
		require.NoError(w.T, err)
		defer c.Close()
		w.scanHistories(s, c, "")
	}
	return s.leaks
}

func (w *World) scanHistories(s *scanner, c client.Client, query string) {
	for request := (&workflowservice.ListWorkflowExecutionsRequest{Query: query}); ; {
		page, err := c.ListWorkflow(w.T.Context(), request)
		require.NoError(w.T, err)
		for _, info := range page.GetExecutions() {
			id, runID := info.GetExecution().GetWorkflowId(), info.GetExecution().GetRunId()
			for events := c.GetWorkflowHistory(w.T.Context(), id, runID, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
				event, err := events.Next()
				require.NoError(w.T, err)
				stored, err := proto.Marshal(event)
				require.NoError(w.T, err)
				s.text("the history of "+id, stored)
			}
		}
		if request.NextPageToken = page.GetNextPageToken(); len(request.GetNextPageToken()) == 0 {
			return
		}
	}
}

// planted is the secrets of every world that has ended.
var planted struct {
	mu      sync.Mutex
	secrets []string
}

func (w *World) handInSecrets() {
	planted.mu.Lock()
	defer planted.mu.Unlock()
	planted.secrets = append(planted.secrets, w.Secrets...)
}

// scanShared runs after the last test, so after the whole fault matrix. It looks for
// every world's secrets in what all of them shared: the database, the logs and the metrics.
func scanShared() (leaks []string) {
	s := newScanner(planted.secrets)
	s.thisProcess()
	if err := s.files(shared.path); err != nil {
		return []string{err.Error()}
	}
	return s.leaks
}

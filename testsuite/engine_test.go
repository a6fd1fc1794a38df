package testsuite_test

import (
	"bytes"
	"database/sql"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"filippo.io/age"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/testsuite/harness"
	"github.com/slipway-dev/slipway/worker/engine"
)

func startServe(sh *harness.Shell) *harness.Process {
	return sh.Start("serve", "--port", "0", "--ui-port", "0").Until("Ready")
}

func TestEngineOnARelativeAndOddPath(t *testing.T) {
	w := newWorld(t)
	const odd = "my state?mode=ro#100%/é"
	sh := w.Shell().With("SLIPWAY_STATE_DIR", odd)
	sh.Run(enrollCommand(t, "--yes")...).Expect(0)
	assert.Equal(t, api.Done, sh.Run("status", enrollID, "--json").Expect(0).Report().Outcome)
	assert.FileExists(t, filepath.Join(sh.Dir, odd, engine.DatabaseFile))
	beside, err := os.ReadDir(sh.Dir)
	require.NoError(t, err)
	assert.Len(t, beside, 1, "nothing is written outside the directory")
}

func TestEngineNeverReplacesADamagedDatabase(t *testing.T) {
	for name, damage := range map[string]func([]byte) []byte{
		"overwritten": func(whole []byte) []byte { return bytes.Repeat([]byte("junk"), len(whole)/4) },
		"cut short":   func(whole []byte) []byte { return whole[:len(whole)/2] },
		"emptied":     func([]byte) []byte { return []byte{} },
		"deleted":     func([]byte) []byte { return nil },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sh := harness.NewShell(t)
			sh.Run("list").Expect(0)
			path := filepath.Join(sh.Env["SLIPWAY_STATE_DIR"], engine.DatabaseFile)
			whole, err := os.ReadFile(path)
			require.NoError(t, err)
			for _, suffix := range []string{"", "-wal", "-shm"} {
				require.NoError(t, os.RemoveAll(path+suffix))
			}
			damaged := damage(whole)
			if damaged != nil {
				require.NoError(t, os.WriteFile(path, damaged, 0o600))
			}
			sh.Run("list").Expect(api.ExitNoOutcome, path+" is damaged", "backup")
			after, _ := os.ReadFile(path)
			assert.True(t, bytes.Equal(damaged, after) && (damaged == nil) == (after == nil), "the file was changed")
		})
	}
}

func TestEngineSaysWhenItCannotWrite(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	sh.Run("list").Expect(0)
	// A limit on file size stands in for a full disk; it needs no privilege.
	self, err := os.Executable()
	require.NoError(t, err)
	limited := append([]string{"-c", `trap '' XFSZ; ulimit -f 600; exec "$@"`, "sh", self}, enrollCommand(t, "--yes")...)
	sh.StartProgram("sh", limited...).Wait().Expect(api.ExitNoOutcome, "is full")

	sh.Run(enrollCommand(t, "--yes")...).Expect(0)
	assertEnrolled(w, 1)
}

func TestEngineIsTakenOverWhenItsHostDies(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	host := startServe(sh)
	guest := hangEnrollment(w, sh)
	assert.Contains(t, guest.Stderr.String(), "/namespaces/default/workflows/enroll-machine%2Fnode01/")
	host.Signal(syscall.SIGKILL).Wait()
	w.MAAS.SetFaults(1, maas.Faults{})
	guest.Wait().Expect(0)
	assertEnrolled(w, 1)
	sh.Run("env").Expect(api.ExitNoOutcome, "not running")
}

func TestEngineServeTakesDetachedRuns(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	serve := startServe(sh)
	sh.Run("serve", "--port", "0", "--ui-port", "0").Expect(api.ExitNoOutcome, "already running")
	sh = sh.Source(sh.Run("env").Expect(0).Stdout)

	sh.With("MAAS_API_URL", "http://staging.invalid/MAAS").Run(enrollCommand(t, "--yes", "--detach")...).Expect(api.ExitInvalid, "in `slipway serve` that leads to")
	assert.Equal(t, enrollID, sh.Run(enrollCommand(t, "--yes", "--detach", "--json")...).Expect(0).Report().ID)
	harness.Eventually(t, "serve has finished the run", func() bool { return sh.Run("status", enrollID, "--json").Report().Outcome == api.Done })
	assertEnrolled(w, 1)

	serve.Signal(syscall.SIGTERM).Wait().Expect(0)
	assert.Len(t, listed(t, sh), 1, "the shell still knows the engine for its own")
}

func TestEngineOutside(t *testing.T) {
	w := newWorld(t)
	identity, err := age.GenerateX25519Identity()
	require.NoError(t, err)
	cluster := harness.OutsideCluster(t)
	workers := w.Shell().With(cluster...)
	workers = workers.With("SLIPWAY_AGE_KEY_FILE", workers.File("age.key", identity.String()))
	operator := harness.NewShell(t).With(cluster...)

	operator.Run(enrollCommand(t, "--yes")...).Expect(api.ExitInvalid, "SLIPWAY_AGE_RECIPIENT")
	workers.Start("serve").Until("Ready")
	operator.With("SLIPWAY_AGE_RECIPIENT", identity.Recipient().String()).Run(enrollCommand(t, "--yes")...).Expect(0)
	assert.Equal(t, maas.Ready, row(w, rack.MAC(1, 0)).Status)
	assert.NoFileExists(t, filepath.Join(operator.Env["SLIPWAY_STATE_DIR"], engine.DatabaseFile))
	assert.NoDirExists(t, workers.Env["SLIPWAY_STATE_DIR"], "a worker of an outside cluster makes up no key")
}

// Left to itself, Temporal puts the outcome in any of ten columns, and a new database keeps the index of only one.
func TestTheOutcomesColumnKeepsItsIndex(t *testing.T) {
	w := newWorld(t)
	state := filepath.Join(t.TempDir(), "state")
	sh := w.Shell().With("SLIPWAY_STATE_DIR", state)
	sh.Run(enrollCommand(t, "--yes")...).Expect(0)
	startServe(sh)
	db, err := sql.Open("sqlite", "file:"+filepath.Join(state, engine.DatabaseFile)+"?mode=ro&_pragma=busy_timeout=10000")
	require.NoError(t, err)
	defer func() { _ = db.Close() }()
	var column string
	harness.Eventually(t, "the outcome is in the list of runs", func() bool {
		return db.QueryRow(`SELECT key FROM executions_visibility, json_each(search_attributes) WHERE value = 'done'`).Scan(&column) == nil
	})
	var indexes int
	require.NoError(t, db.QueryRow(`SELECT count(*) FROM pragma_index_list('executions_visibility') list, pragma_index_info(list.name) info
		WHERE info.name = ?`, column).Scan(&indexes))
	assert.Equal(t, 1, indexes, column)
}

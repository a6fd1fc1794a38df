package testsuite_test

import (
	"os"
	"path/filepath"
	"strings"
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
	"github.com/slipway-dev/slipway/worker/statedir"
)

func TestUpkeepABackupOfALiveDirectoryResumesItsRun(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	state := sh.Env["SLIPWAY_STATE_DIR"]
	// The run has yet to use its sealed password, so the keys must come along.
	command := sh.Start(enrollCommand(t, "--yes", "--require-approval")...).Until("To go ahead")
	require.NoError(t, os.Mkdir(filepath.Join(state, "secrets"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(state, "secrets", "BMC"), []byte("kept"), 0o600))

	const file = "my backup?#.tar.gz"
	sh.Run("backup", file).Expect(0)
	sh.Run("backup", file).Expect(api.ExitInvalid, "exists already")
	sh.Run("backup", filepath.Join(state, "secrets", "b")).Expect(api.ExitInvalid, "inside the state directory")
	sh.Run("backup", "nowhere/b").Expect(api.ExitInvalid, "cannot write in nowhere")
	info, err := os.Stat(filepath.Join(sh.Dir, file))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode().Perm())
	beside, _ := os.ReadDir(sh.Dir)
	assert.Len(t, beside, 2, "no draft is left")

	// Had it gone on by itself, the backup would be older than the world.
	plan := sh.Run("status", enrollID, "--json").Expect(0).Report().PlanHash
	w.MAAS.SetFaults(1, maas.Faults{CommissioningHangs: true})
	approver := sh.Start("approve", enrollID, "--plan", plan).Until(commissions)
	sh.Run("backup", "later.tar.gz").Expect(0)
	approver.Signal(syscall.SIGKILL).Wait()
	command.Signal(syscall.SIGKILL).Wait()
	require.NoError(t, os.RemoveAll(state))
	w.MAAS.SetFaults(1, maas.Faults{})

	restore := func(archive, dir string) *harness.Shell {
		sh.StartProgram("sh", "-c", `mkdir -m 700 "$2" && tar -xzf "$1" -C "$2"`, "sh", archive, dir).Wait().Expect(0)
		return sh.With("SLIPWAY_STATE_DIR", filepath.Join(sh.Dir, dir))
	}
	earlier := restore(file, "earlier")
	assert.True(t, earlier.Run("status", enrollID, "--json").Expect(0).Report().Waiting.Approval)
	assert.FileExists(t, filepath.Join(sh.Dir, "earlier", "secrets", "BMC"))

	later := restore("later.tar.gz", "later")
	later.Run(enrollCommand(t, "--yes", "--require-approval")...).Expect(0, "already open as run "+enrollID)
	assertEnrolled(w, 1)
	assert.Len(t, w.MAAS.Machines(), 1)
	assert.Equal(t, []string{enrollID + " done"}, found(later, "--resource", "node01"))
}

func TestUpkeepABackupHoldsALinkedKeyAndNamesWhatItLacks(t *testing.T) {
	t.Parallel()
	sh := harness.NewShell(t)
	sh.Run("list").Expect(0)
	script := func(text string) { sh.StartProgram("sh", "-ec", text).Wait().Expect(0) }
	script("mkdir vault; mv state/age.key vault; ln -s ../vault/age.key state; mkdir state/snapshots")
	sh.Run("backup", "-").Expect(api.ExitInvalid, "standard output")
	assert.NotContains(t, sh.Run("backup", "b").Expect(0).Stderr, "warning")
	script("mkdir restored; tar -xzf b -C restored; test ! -L restored/age.key; cmp restored/age.key vault/age.key")

	script("ln -s ../vault state/secrets")
	sh.With("SLIPWAY_AGE_KEY_FILE", "vault/age.key").Run("backup", "c").Expect(0, "vault/age.key lies outside", "state/secrets lies outside")
}

func TestUpkeepBadNumbersAreInvalidButATakenPortIsNot(t *testing.T) {
	t.Parallel()
	sh := harness.NewShell(t)
	sh.Run("list", "--limit", "-1").Expect(api.ExitInvalid, "--limit")
	sh.Run("serve", "--port", "70000", "--ui-port", "0").Expect(api.ExitInvalid, "--port")
	taken, err := engine.Listen(t.Context(), 0)
	require.NoError(t, err)
	defer func() { _ = taken.Close() }()
	sh.Run("serve", "--port", "0", "--ui-port", "0", "--metrics-address", taken.Addr().String()).Expect(api.ExitNoOutcome, "--metrics-address")
}

func TestUpkeepANewerStateDirectoryIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	sh := harness.NewShell(t)
	sh.Run("list").Expect(0)
	sh.File("state/state.json", `{"format": 2, "more": true}`)
	look := func() string {
		return sh.StartProgram("sh", "-c", "cd state && ls -lA && cksum *").Wait().Expect(0).Stdout
	}
	before := look()
	for _, command := range []string{"list", "serve --port 0 --ui-port 0", "backup b", "key rotate", "key retire", "seal", "env", "resume x"} {
		sh.Run(strings.Fields(command)...).Expect(api.ExitInvalid, "has format 2")
	}
	assert.Equal(t, before, look())
}

func TestUpkeepKeysRotateUnderOpenRuns(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	startServe(sh)
	seal := func() string {
		command := sh.Command("seal")
		command.Stdin = strings.NewReader(rack.BMCPassword)
		return sh.Launch(command).Wait().Expect(0).Stdout
	}
	second := func(sealed string, more ...string) harness.Result {
		server := w.Rack.Server(2)
		file := sh.File("second.yaml", "power_type: ipmi\npower_parameters: {power_address: "+server.BMC.Address+", power_user: admin, power_pass: "+strings.TrimSpace(sealed)+"}")
		return sh.Run(append([]string{"machine", "enroll", "node02", "--pxe-mac-address", server.PXEMAC(), "-f", file, "--yes"}, more...)...)
	}
	old, oldKey := seal(), sh.Run("seal", "--recipient").Expect(0).Stdout
	sh.Run(enrollCommand(t, "--yes", "--require-approval", "--detach")...).Expect(0)

	newKey := sh.Run("key", "rotate").Expect(0).Stdout
	assert.NotEqual(t, oldKey, newKey)
	assert.Equal(t, newKey, sh.Run("seal", "--recipient").Expect(0).Stdout)
	sh.Run("key", "retire").Expect(api.ExitBusy, enrollID)

	// serve began with the old key alone.
	second(seal(), "--detach").Expect(0)
	untilOutcome(sh, "enroll-machine/node02", api.Done)
	sh.Run("resume", enrollID, "--yes").Expect(0)
	assertEnrolled(w, 1)

	second(old, "--dry-run").Expect(0)
	sh.Run("key", "retire").Expect(0, "Deleted 1 old key")
	assert.Equal(t, api.SecretUnavailable, second(old, "--dry-run", "--json").Report().Error.Type)
	second(seal(), "--dry-run").Expect(0)
	w.ScanForSecrets()

	require.NoError(t, os.Remove(filepath.Join(sh.Env["SLIPWAY_STATE_DIR"], statedir.SealingKey)))
	sh.Run("key", "rotate").Expect(api.ExitInvalid, "restore it from a backup")
}

func TestUpkeepRotatesTheKeyFileOfAnOutsideCluster(t *testing.T) {
	t.Parallel()
	sh := harness.NewShell(t).With("TEMPORAL_ADDRESS", "127.0.0.1:1")
	sh.Run("key", "rotate").Expect(api.ExitInvalid, "SLIPWAY_AGE_KEY_FILE")
	sh.Run("backup", "b").Expect(api.ExitInvalid, "not in a state directory")

	old, err := age.GenerateX25519Identity()
	require.NoError(t, err)
	path := filepath.Join(sh.Dir, sh.File("keys.txt", "# from age-keygen\r\n"+old.String()))
	require.NoError(t, os.Chmod(path, 0o640))
	require.NoError(t, os.Symlink(path, filepath.Join(sh.Dir, "link")))
	printed := sh.With("SLIPWAY_AGE_KEY_FILE", "link").Run("key", "rotate").Expect(0, "every worker").Stdout

	file, err := os.Open(path)
	require.NoError(t, err)
	defer func() { _ = file.Close() }()
	keys, err := age.ParseIdentities(file)
	require.NoError(t, err)
	require.Len(t, keys, 2)
	assert.Equal(t, printed, keys[0].(*age.X25519Identity).Recipient().String()+"\n")
	assert.Equal(t, old, keys[1])
	info, err := file.Stat()
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o640), info.Mode().Perm(), "the workers' group can still read it")
}

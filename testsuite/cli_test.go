package testsuite_test

import (
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/starter/view"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

const (
	enrollID    = "enroll-machine/node01"
	commissions = "waiting for node01 to finish commissioning"
)

func example(t testing.TB, name string) string {
	path, err := filepath.Abs(filepath.Join("..", "examples", name))
	require.NoError(t, err)
	return path
}

func enrollCommand(t testing.TB, more ...string) []string {
	return append([]string{"machine", "enroll", "-f", example(t, "enroll.yaml")}, more...)
}

// hangEnrollment starts the example, and returns once it waits for a commissioning that will not end by itself.
func hangEnrollment(w *harness.World, sh *harness.Shell) *harness.Process {
	w.MAAS.SetFaults(1, maas.Faults{CommissioningHangs: true})
	return sh.Start(enrollCommand(w.T, "--yes", "--json")...).Until(commissions)
}

func listed(t *testing.T, sh *harness.Shell) []view.Run {
	var listing view.Listing
	require.NoError(t, json.Unmarshal([]byte(sh.Run("list", "--json", "--all").Expect(0).Stdout), &listing))
	return listing.Runs
}

func TestCLIDemo(t *testing.T) {
	t.Parallel()
	// The demo must ignore the shell's own settings.
	result := harness.NewShell(t).With("TEMPORAL_ADDRESS", "127.0.0.1:1", "MAAS_API_URL", "nonsense").Run("demo", "--phase", "50ms").Expect(0)
	for _, words := range []string{"No rack controllers can access the BMC", "rolled_back", "node01 is Ready", "unchanged"} {
		assert.Contains(t, result.Stdout, words)
	}
}

func TestCLIExitCodesAndJSON(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	run := func(code int, outcome api.Outcome, args ...string) {
		t.Helper()
		result := sh.Run(enrollCommand(t, append(args, "--json")...)...).Expect(code)
		assert.Equal(t, outcome, result.Report().Outcome)
		assert.NotContains(t, result.Stderr, "\x1b", "a pipe gets plain lines")
	}
	run(api.ExitInvalid, api.Invalid) // no terminal and no --yes
	run(api.ExitInvalid, api.Invalid, "--yes", "--no-such-flag")
	run(api.ExitInvalid, api.Invalid, "--yes", "--detach")
	run(api.ExitDrift, api.Planned, "--check")
	run(api.ExitRefused, api.Refused, "--yes", "--zone", "nowhere")
	assert.Empty(t, w.Writes(0))
	run(api.ExitRolledBack, api.RolledBack, "--yes", "--power-address", wrongBMC)
	run(api.ExitOK, api.Done, "--yes")
	run(api.ExitOK, api.Planned, "--check")
	assertEnrolled(w, 1)

	assert.Equal(t, api.Done, sh.Run("status", enrollID, "--json").Expect(0).Report().Outcome)
	sh.Run("status", "enroll-machine/nobody").Expect(api.ExitInvalid, "there is no run")
	sh.Run("machine", "enrol").Expect(api.ExitInvalid)

	require.NoError(t, filepath.WalkDir(sh.Env["SLIPWAY_STATE_DIR"], func(path string, entry fs.DirEntry, err error) error {
		require.NoError(t, err)
		info, err := entry.Info()
		require.NoError(t, err)
		assert.Zero(t, info.Mode().Perm()&0o077, "%s is open to other users", path)
		data, _ := os.ReadFile(path)
		for _, secret := range w.Secrets {
			assert.False(t, strings.Contains(string(data), secret), "%s holds a secret", path)
		}
		return nil
	}))
}

func TestCLIInputErrorsGiveFileLineAndField(t *testing.T) {
	t.Parallel()
	sh := harness.NewShell(t)
	file := sh.File("node.yaml", "hostname: node01\npxe_mac_address: 52:54:00\npower_type: ipmi\npower_parameters:\n  power_addrs: 10.0.0.1\n")
	sh.Run("machine", "enroll", "-f", file, "--yes", "--timeout", "5").Expect(api.ExitInvalid,
		`node.yaml:2: pxe_mac_address: "52:54:00" is not a MAC address`,
		`node.yaml:4: power_parameters.power_address: is required for power type ipmi`,
		`--timeout: timeout: "5" is not a duration`)
	assert.NoDirExists(t, sh.Env["SLIPWAY_STATE_DIR"])
}

func TestCLIRefusesFlagsThatWouldSilentlyDoNothing(t *testing.T) {
	t.Parallel()
	sh := harness.NewShell(t)
	for _, flag := range []string{"--expect-plan", "--connection", "--erase"} {
		sh.Run("machine", "decommission", "node01", "--yes", flag, "").Expect(api.ExitInvalid, flag+" is empty")
	}
	file := example(t, "enroll.yaml")
	sh.Run("machine", "enroll", "-f", file, "--yes", "--deploy", "").Expect(api.ExitInvalid, "--deploy is empty")
	sh.Run("machine", "enroll", "-f", file, "-f", file, "--yes").Expect(api.ExitInvalid, "-f takes one file")
	sh.Run("machine", "decommission", "node01", "-f", "", "--yes").Expect(api.ExitInvalid, "-f takes one file")
}

func TestCLIPasswordStaysTheTextThatWasTyped(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	for i, password := range []string{"012345", "no"} {
		server := w.Rack.Update(i+1, func(s *rack.Server) { s.BMC.Password = password })
		command := sh.Command("machine", "enroll", "node-"+password, "-f", "-", "--yes", "--pxe-mac-address", strings.ReplaceAll(server.PXEMAC(), ":", "-"))
		command.Stdin = strings.NewReader("power_type: IPMI\npower_parameters:\n  power_address: " + server.BMC.Address + "\n  power_user: admin\n  power_pass: " + password + "\n")
		sh.Launch(command).Wait().Expect(0)
		assert.Equal(t, maas.Ready, row(w, "node-"+password).Status)
	}
}

func TestCLIKilledInMidCommissionFinishesTheSameRun(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	hangEnrollment(w, sh).Signal(syscall.SIGKILL).Wait()

	assert.Contains(t, sh.Run("status", enrollID).Expect(0).Stdout, commissions, "status needs no worker")
	busy := sh.Run(enrollCommand(t, "--yes", "--tag", "other")...).Expect(api.ExitBusy, "held by run "+enrollID)
	assert.Contains(t, busy.Stderr, "slipway resume "+enrollID)

	w.MAAS.SetFaults(1, maas.Faults{})
	sh.Run(enrollCommand(t, "--yes")...).Expect(0, "already open as run "+enrollID, enrollID+": done")
	assertEnrolled(w, 1)
	assert.Len(t, w.MAAS.Machines(), 1)
	assert.Empty(t, w.MAAS.Deleted())
}

func TestCLISignals(t *testing.T) {
	t.Run("Ctrl-C undoes", func(t *testing.T) {
		w := newWorld(t)
		result := hangEnrollment(w, w.Shell()).Signal(os.Interrupt).Wait().Expect(api.ExitRolledBack, "Cancelling", "undone   Add node01")
		harness.Expect(t, result.Report(), api.RolledBack, api.Cancelled)
		assertNoTrace(w, 1)
	})
	t.Run("SIGTERM leaves the run to be cancelled later", func(t *testing.T) {
		w := newWorld(t)
		sh := w.Shell()
		hangEnrollment(w, sh).Signal(syscall.SIGTERM).Wait().Expect(api.ExitNoOutcome, "slipway resume "+enrollID)
		assert.Equal(t, maas.Commissioning, row(w, "node01").Status)
		sh.Run("cancel", enrollID).Expect(api.ExitRolledBack)
		assertNoTrace(w, 1)
	})
	t.Run("a second Ctrl-C leaves the undo to be resumed", func(t *testing.T) {
		w := newWorld(t)
		sh := w.Shell()
		process := hangEnrollment(w, sh)
		w.MAAS.AnswerNext("POST machines/{id}/ abort", maas.Answer{Status: 503, Body: "No rack controllers are connected", RetryAfter: 5})
		process.Signal(os.Interrupt).Until("retrying").Signal(os.Interrupt).Wait().Expect(api.ExitNoOutcome)
		assert.True(t, hasRow(w, 1))
		sh.Run("resume", enrollID).Expect(api.ExitRolledBack)
		assertNoTrace(w, 1)
	})
}

func TestCLIStuckRun(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	w.MAAS.SetFaults(1, maas.Faults{CommissioningFails: true})
	keep := enrollCommand(t, "--yes", "--keep-on-failure")
	sh.Run(keep...).Expect(api.ExitStuck, "left: MAAS has a row for node01", "slipway retry "+enrollID)
	runs := listed(t, sh)
	require.Len(t, runs, 1)
	assert.Equal(t, api.Stuck, runs[0].Outcome)
	assert.NotEmpty(t, runs[0].Leftovers)

	sh.Run("retry", enrollID).Expect(api.ExitStuck)
	assert.Equal(t, 2, row(w, "node01").Commissionings)
	sh.Run("cancel", enrollID).Expect(api.ExitRolledBack)
	assertNoTrace(w, 1)

	sh.Run(keep...).Expect(api.ExitStuck)
	// A run must be possible to end when its MAAS is gone for good.
	assert.Equal(t, api.Abandoned, sh.With("MAAS_API_URL", "").Run("abandon", enrollID, "--json").Expect(api.ExitStuck).Report().Outcome)
	sh.Run("retry", enrollID).Expect(api.ExitRefused, "it has ended")
}

func TestCLITwoShellsNeverCarryOutEachOthersSteps(t *testing.T) {
	production, staging := newWorld(t), harness.New(t)
	productionShell := production.Shell()
	stagingShell := staging.Shell().With("SLIPWAY_STATE_DIR", productionShell.Env["SLIPWAY_STATE_DIR"])
	hangEnrollment(production, productionShell).Signal(syscall.SIGKILL).Wait()
	production.MAAS.SetFaults(1, maas.Faults{})
	calls := len(production.Tap.Calls())

	stagingShell.Run("resume", enrollID).Expect(api.ExitInvalid, production.Env["MAAS_API_URL"], staging.Env["MAAS_API_URL"])
	assert.Empty(t, staging.Tap.Calls())
	report := stagingShell.Run(enrollCommand(t, "--yes", "--json")...).Expect(0).Report()
	assert.NotEqual(t, enrollID, report.ID)
	assertEnrolled(staging, 1)
	assert.Empty(t, production.Writes(calls))
	assert.NotEmpty(t, row(production, "node01").Description, "the production run has not moved")

	calls = len(staging.Tap.Calls())
	productionShell.Run("resume", enrollID).Expect(0)
	assertEnrolled(production, 1)
	assert.Len(t, staging.Tap.Calls(), calls)
}

func TestCLIApprovalFromAnotherShell(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	waiting := sh.Start(enrollCommand(t, "--yes", "--require-approval")...).Until("To go ahead")
	hash := sh.Run("status", enrollID, "--json").Expect(0).Report().PlanHash
	sh.Run("approve", enrollID).Expect(api.ExitInvalid, "--plan")
	sh.Run("approve", enrollID, "--plan", "0123").Expect(api.ExitRefused, hash)
	assert.Empty(t, w.Writes(0))
	sh.Run("approve", enrollID, "--plan", hash).Expect(0)
	waiting.Wait().Expect(0)
	assertEnrolled(w, 1)
}

// atTerminal runs the example on a pseudo-terminal, answers the prompt, and returns all that was shown.
func atTerminal(t *testing.T, sh *harness.Shell, answer string, code int) string {
	terminal, tty, err := pty.Open()
	require.NoError(t, err)
	defer func() { _ = terminal.Close() }()
	command := sh.Command(enrollCommand(t)...)
	command.Stdin, command.Stdout, command.Stderr = tty, tty, tty
	process := sh.Launch(command)
	require.NoError(t, tty.Close())
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		_, _ = io.Copy(&process.Stderr, terminal)
	}()
	process.Until("Go ahead?")
	_, err = terminal.WriteString(answer + "\n")
	require.NoError(t, err)
	process.Wait().Expect(code)
	<-closed
	return process.Stderr.String()
}

func TestCLIAtATerminal(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	const green, bold = "\x1b[32m", "\x1b[1m"
	declined := atTerminal(t, sh.With("NO_COLOR", "1"), "", api.ExitRefused)
	assert.Contains(t, declined, "1. Add node01 to MAAS")
	assert.NotContains(t, declined, bold)
	assert.Empty(t, w.Writes(0))

	assert.Contains(t, atTerminal(t, sh, "y", api.ExitOK), green+"  ✓ Commission node01")
	assertEnrolled(w, 1)
}

func TestCLIDoctor(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	assert.Contains(t, sh.Run("doctor").Expect(0).Stdout, "as administrator admin")

	config := sh.File("config.yaml", "connections:\n  lab:\n    maas: {url: "+w.Env["MAAS_API_URL"]+"/api/2.0/, api_key: {secret: lab-key}}\n")
	result := sh.With("SLIPWAY_CONFIG", config, "SLIPWAY_SECRET_LAB_KEY", w.MAAS.UserKey()).Run("doctor").Expect(api.ExitRefused)
	assert.Contains(t, result.Stdout, "FAIL maas/lab "+w.Env["MAAS_API_URL"]+": the API key belongs to user")
}

func TestCLISandboxCommand(t *testing.T) {
	t.Parallel()
	sh := harness.NewShell(t)
	box := sh.Start("sandbox", "--dir", "my sandbox's", "--phase", "20ms", "--machines", "300").Until("ready")
	exports, err := os.ReadFile(filepath.Join(sh.Dir, "my sandbox's", "env"))
	require.NoError(t, err)
	inside := sh.Source(string(exports))
	sealing := inside.Command("seal")
	sealing.Stdin = strings.NewReader(rack.BMCPassword + "\n")
	file := sh.File("node.json", `{"hostname": "n300", "pxe_mac_address": "52:54:00:00:01:2C", "power_type": "ipmi", "power_parameters":
		{"power_address": "198.18.1.44", "power_user": "admin", "power_pass": `+inside.Launch(sealing).Wait().Expect(0).Stdout+`}}`)

	inside.Run("sandbox", "kill-bmc", "300").Expect(0)
	inside.Run("machine", "enroll", "-f", file, "--yes").Expect(api.ExitRolledBack)
	inside.Run("sandbox", "mend", "52:54:00:00:01:2c").Expect(0)
	inside.Run("machine", "enroll", "-f", file, "--yes").Expect(0)
	inside.Run("sandbox", "power-off", "nobody").Expect(api.ExitInvalid, "no server")
	box.Signal(syscall.SIGTERM).Wait().Expect(0)
}

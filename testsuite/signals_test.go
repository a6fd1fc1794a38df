package testsuite_test

import (
	"bufio"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/nomad"
)

// Ctrl-C reaches `tee` too, which closes the pipe first.
func TestCtrlCUndoesWhateverBecameOfTheOutput(t *testing.T) {
	w := newWorld(t, nomad.System)
	n := sandboxNomad(w)
	n.Behave("my-volume", nomad.Behaviour{HoldUnmount: true})
	tee, pipe, err := os.Pipe()
	require.NoError(t, err)
	shell := w.Shell()
	command := shell.Command("volume", "delete", "--job", "web", "--yes")
	command.Stdout, command.Stderr = pipe, pipe
	process := shell.Launch(command)
	require.NoError(t, pipe.Close())
	for lines := bufio.NewScanner(tee); !strings.Contains(lines.Text(), "is held by job web on"); {
		require.True(t, lines.Scan())
	}
	require.NoError(t, tee.Close())

	process.Signal(os.Interrupt).Wait().Expect(api.ExitRolledBack)
	assert.False(t, *n.Job("web").Stop)
	assertVolumesKept(n, "my-volume")
}

func TestNohupProtectsARun(t *testing.T) {
	w := newWorld(t, nomad.System)
	n := sandboxNomad(w)
	n.Behave("my-volume", nomad.Behaviour{HoldUnmount: true})
	shell := w.Shell()
	process := shell.StartProgram("nohup", shell.Command("volume", "delete", "--job", "web", "--yes").Args...)
	process.Until("is held by job web on").Signal(syscall.SIGHUP)
	n.Behave("my-volume", nomad.Behaviour{})
	process.Wait().Expect(api.ExitOK)
	assertVolumesDeleted(n, "my-volume")
}

func TestOutputThatIsLostIsNeverExit0(t *testing.T) {
	w := newWorld(t, nomad.System)
	shell := w.Shell()
	for _, args := range [][]string{{"volume", "delete", "--job", "web", "--dry-run", "--json"}, {"schema", api.EnrollMachine}, {"--help"}} {
		reader, pipe, err := os.Pipe()
		require.NoError(t, err)
		require.NoError(t, reader.Close())
		command := shell.Command(args...)
		command.Stdout = pipe
		shell.Launch(command).Wait().Expect(api.ExitNoOutcome, "could not be written")
		require.NoError(t, pipe.Close())
	}
}

package checks

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

const (
	checkTimeout = 5 * time.Minute
	taskTimeout  = time.Hour
	// keptOutput is how much of the end of a program's output goes into an error.
	keptOutput = 1000
)

// ending is how one execution of a program went.
type ending struct {
	// failure completes "the program ...". It is empty after exit 0.
	failure string
	code    int
	said    string
}

// execute runs a program once, with the facts on its standard input.
func execute[Facts api.MachineFacts | api.MaintenanceFacts](ctx context.Context, kind string, check Check, usual time.Duration, facts Facts) (ending, error) {
	stdin, err := json.Marshal(facts)
	if err != nil {
		return ending{}, err
	}
	// A file and not a pipe, whose closing would kill a task that outlives its worker.
	output, err := os.CreateTemp("", "slipway-output-")
	if err != nil {
		return ending{}, errCannotRun(kind, check, err)
	}
	defer func() { _ = output.Close() }()
	_ = os.Remove(output.Name()) // it lasts while it is open

	limit := cmp.Or(time.Duration(check.Timeout), usual)
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	command := exec.CommandContext(ctx, check.Command[0], check.Command[1:]...)
	command.Stdin, command.Stdout, command.Stderr = bytes.NewReader(append(stdin, '\n')), output, output
	command.Env = environment(ctx)
	// A group of its own, so that what a script has started ends with it.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	command.WaitDelay = time.Second
	err = command.Run()

	switch exit, exited := errors.AsType[*exec.ExitError](err); {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return ending{}, nil
	case ctx.Err() != nil:
		return ending{failure: "gave no verdict within " + limit.String(), said: lastWords(ctx, output)}, nil
	case !exited:
		return ending{}, errCannotRun(kind, check, err)
	default:
		return ending{"failed (" + exit.String() + ")", exit.ExitCode(), lastWords(ctx, output)}, nil
	}
}

// environment is the worker's without slipway's own keys and secrets. The credentials
// of the systems stay, since a check may need them, and are hidden from its output.
func environment(ctx context.Context) []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, value, _ := strings.Cut(variable, "=")
		own := strings.HasPrefix(name, "SLIPWAY_")
		for _, word := range []string{"SECRET_", "TOKEN", "API_KEY", "DIGEST_KEY", "PASSWORD", "HTTP_AUTH", "MNEMONIC"} {
			if strings.Contains(name, word) {
				task.Hide(ctx, value)
			}
		}
		return own
	})
}

// lastWords reads more than it keeps, so that a secret is recognised before the cut.
func lastWords(ctx context.Context, output *os.File) string {
	data := make([]byte, 64*keptOutput)
	size, _ := output.Seek(0, io.SeekEnd)
	n, _ := output.ReadAt(data, max(size-int64(len(data)), 0)) // it ends early, and any other failure leaves nothing to quote
	words := strings.Join(strings.Fields(task.Redact(ctx, string(data[:n]))), " ")
	words = strings.ToValidUTF8(words[max(len(words)-keptOutput, 0):], "")
	return cmp.Or(text.Clip(words, keptOutput), "it printed nothing")
}

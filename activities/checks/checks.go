// Package checks runs the programs that a worker's config names, which must pass before a machine is erased.
package checks

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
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

// System is the name of the connection that every worker has to its own checks.
const System = "checks"

const (
	defaultTimeout = 5 * time.Minute
	// keptOutput is how much of the end of a program's output goes into an error.
	keptOutput = 1000
	// tryAgain is sysexits' EX_TEMPFAIL.
	tryAgain = 75
)

// Tasks are this package's activities.
var Tasks = task.NewSet[*Client](System)

// The activities. A check is asked for by name, so no command ever comes from a history.
var (
	// List names the worker's checks.
	List = task.Read(Tasks, "ListEraseChecks", "List the worker's before_erase checks", (*Client).list)
	// Pass runs a check, again for as long as it says "not yet".
	Pass = task.Wait(Tasks, "PassEraseCheck", (*Client).pass)
)

// Check is one program.
type Check struct {
	Name    string       `json:"name" jsonschema:"How plans and errors call the check."`
	Command []string     `json:"command" jsonschema:"The program and its arguments. No shell reads them."`
	Timeout api.Duration `json:"timeout,omitempty" jsonschema:"How long one execution may take; 5m if not given."`
}

// Validate lists what is wrong with the checks under a field of the config file.
func Validate(field string, all []Check) (problems api.Problems) {
	for i, check := range all {
		at := fmt.Sprintf("%s[%d]", field, i)
		if check.Name == "" {
			problems.Addf(at+".name", "is required")
		} else if slices.ContainsFunc(all[:i], func(other Check) bool { return other.Name == check.Name }) {
			problems.Addf(at+".name", "%q is given twice; rename one", check.Name)
		}
		if len(check.Command) == 0 || check.Command[0] == "" {
			problems.Addf(at+".command", "is required: a program and its arguments, such as [/usr/local/bin/no-replicas, --strict]")
		}
	}
	return problems
}

// Client holds a worker's checks.
type Client struct {
	Checks []Check
}

// Pin is empty: the checks are those of whichever worker does the work.
func (c *Client) Pin() string { return "" }

// Check finds each program.
func (c *Client) Check(ctx context.Context) (string, error) {
	names, err := c.list(ctx, task.None{})
	return strings.Join(names, ", "), err
}

func (c *Client) list(context.Context, task.None) (names []string, err error) {
	for _, check := range c.Checks {
		if _, err := exec.LookPath(check.Command[0]); err != nil {
			return nil, errCannotRun(check, err)
		}
		names = append(names, check.Name)
	}
	return names, nil
}

func errCannotRun(check Check, err error) error {
	return api.Errorf(api.InvalidSettings, "the before_erase check %s cannot be run: %v", check.Name, err).WithHint("correct its command in the worker's config file")
}

// Request is the input of Pass.
type Request struct {
	Name  string           `json:"name"`
	Facts api.MachineFacts `json:"facts"`
}

func (c *Client) pass(ctx context.Context, in Request) (task.None, error) {
	i := slices.IndexFunc(c.Checks, func(check Check) bool { return check.Name == in.Name })
	if i < 0 {
		return task.None{}, api.Errorf(api.InvalidSettings, "the plan has the before_erase check %s, but this worker's config does not", in.Name).
			WithHint("give every worker the same config file")
	}
	return task.None{}, task.Poll(ctx, func() (string, error) { return c.Checks[i].run(ctx, in.Facts) })
}

// run returns why the check does not pass yet, or "" if it does.
func (check Check) run(ctx context.Context, facts api.MachineFacts) (string, error) {
	stdin, err := json.Marshal(facts)
	if err != nil {
		return "", err
	}
	limit := cmp.Or(time.Duration(check.Timeout), defaultTimeout)
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var output tail
	command := exec.CommandContext(ctx, check.Command[0], check.Command[1:]...)
	command.Stdin, command.Stdout, command.Stderr = bytes.NewReader(append(stdin, '\n')), &output, &output
	command.Env = environment(ctx)
	// A group of its own, so that what a script has started ends with it.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	command.WaitDelay = time.Second

	err = command.Run()
	said := output.lastWords(ctx)
	exit, exited := errors.AsType[*exec.ExitError](err)
	failed := func(how string) error {
		return api.Errorf(api.CheckFailed, "the before_erase check %s %s for %s: %s", check.Name, how, facts.Hostname, said).
			WithHint("the disks stay as they are until it passes")
	}
	switch {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return "", nil
	case ctx.Err() != nil:
		return "", failed("gave no verdict within " + limit.String())
	case !exited:
		return "", errCannotRun(check, err)
	case exit.ExitCode() == tryAgain && facts.Stage == api.StagePlan:
		// The drain may be what it is waiting for.
		task.Warn(ctx, "the before_erase check %s does not pass yet, so the run will wait for it: %s", check.Name, said)
		return "", nil
	case exit.ExitCode() == tryAgain:
		return said, nil
	default:
		return "", failed("failed (" + exit.String() + ")")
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

// tail keeps the end of what is written to it, with room for a secret to be recognised before the cut.
type tail struct{ data []byte }

func (t *tail) Write(p []byte) (int, error) {
	t.data = append(t.data, p...)
	t.data = t.data[max(len(t.data)-64*keptOutput, 0):]
	return len(p), nil
}

func (t *tail) lastWords(ctx context.Context) string {
	words := strings.Join(strings.Fields(task.Redact(ctx, string(t.data))), " ")
	words = strings.ToValidUTF8(words[max(len(words)-keptOutput, 0):], "")
	return cmp.Or(text.Clip(words, keptOutput), "it printed nothing")
}

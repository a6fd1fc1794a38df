// Package checks runs the programs that a worker's config names: checks before an erase, tasks, and health checks.
package checks

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// System is the name of the connection that every worker has to its own checks.
const System = "checks"

// tryAgain is sysexits' EX_TEMPFAIL.
const tryAgain = 75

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
	Name    string       `json:"name" jsonschema:"How inputs, plans and errors call the program."`
	Command []string     `json:"command" jsonschema:"The program and its arguments. No shell reads them."`
	Timeout api.Duration `json:"timeout,omitempty" jsonschema:"How long one execution may take; 5m if not given, or 1h for a task."`
}

// Validate lists what is wrong with the programs, by their fields in the config file.
func (c *Client) Validate() api.Problems {
	return slices.Concat(validate("before_erase", c.BeforeErase), validate("tasks", c.Tasks), validate("health_checks", c.HealthChecks))
}

func validate(field string, all []Check) (problems api.Problems) {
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

// Client holds a worker's programs.
type Client struct {
	BeforeErase, Tasks, HealthChecks []Check
}

// Pin is empty: the checks are those of whichever worker does the work.
func (c *Client) Pin() string { return "" }

// The kinds of program, as messages call them.
const (
	eraseCheck  = "before_erase check"
	nodeTask    = "task"
	healthCheck = "health check"
)

// Check finds each program.
func (c *Client) Check(context.Context) (string, error) {
	erase, eraseErr := locate(eraseCheck, c.BeforeErase)
	tasks, taskErr := locate(nodeTask, c.Tasks)
	health, healthErr := locate(healthCheck, c.HealthChecks)
	return strings.Join(slices.Concat(erase, tasks, health), ", "), cmp.Or(eraseErr, taskErr, healthErr)
}

func (c *Client) list(context.Context, task.None) ([]string, error) {
	return locate(eraseCheck, c.BeforeErase)
}

// locate makes sure that the programs are there, and names them.
func locate(kind string, all []Check) (names []string, err error) {
	for _, check := range all {
		if _, err := exec.LookPath(check.Command[0]); err != nil {
			return nil, errCannotRun(kind, check, err)
		}
		names = append(names, check.Name)
	}
	return names, nil
}

func errCannotRun(kind string, check Check, err error) error {
	return api.Errorf(api.InvalidSettings, "the %s %s cannot be run: %v", kind, check.Name, err).WithHint("correct its command in the worker's config file")
}

// planned finds a program that a plan has named.
func planned(kind string, all []Check, name string) (Check, error) {
	i := slices.IndexFunc(all, func(check Check) bool { return check.Name == name })
	if i < 0 {
		return Check{}, api.Errorf(api.InvalidSettings, "the plan has the %s %s, but this worker's config does not", kind, name).
			WithHint("give every worker the same config file")
	}
	return all[i], nil
}

// Request is the input of Pass.
type Request struct {
	Name  string           `json:"name"`
	Facts api.MachineFacts `json:"facts"`
}

func (c *Client) pass(ctx context.Context, in Request) (task.None, error) {
	check, err := planned(eraseCheck, c.BeforeErase, in.Name)
	if err != nil {
		return task.None{}, err
	}
	return task.None{}, task.Poll(ctx, func() (string, error) { return check.judgeErase(ctx, in.Facts) })
}

// judgeErase returns why the check does not pass yet, or "" if it does.
func (check Check) judgeErase(ctx context.Context, facts api.MachineFacts) (string, error) {
	switch ended, err := execute(ctx, eraseCheck, check, checkTimeout, facts); {
	case err != nil || ended.failure == "":
		return "", err
	case ended.code == tryAgain && facts.Stage == api.StagePlan:
		// The drain may be what it is waiting for.
		task.Warn(ctx, "the before_erase check %s does not pass yet, so the run will wait for it: %s", check.Name, ended.said)
		return "", nil
	case ended.code == tryAgain:
		return ended.said, nil
	default:
		return "", api.Errorf(api.CheckFailed, "the before_erase check %s %s for %s: %s", check.Name, ended.failure, facts.Hostname, ended.said).
			WithHint("the disks stay as they are until it passes")
	}
}

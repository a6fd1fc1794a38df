package checks

import (
	"cmp"
	"context"
	"time"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// The activities of a node's maintenance.
var (
	// PlanPrograms takes the name of a task, or "", and makes sure that it and the health checks can be run.
	PlanPrograms = task.Read(Tasks, "PlanPrograms", "List the worker's tasks and health checks", (*Client).planPrograms)
	// RunTask runs a task once. It is a wait because a task takes long.
	RunTask = task.Wait(Tasks, "RunTask", (*Client).runTask)
	// AwaitHealthy runs a health check until it passes.
	AwaitHealthy = task.Wait(Tasks, "AwaitHealthCheck", (*Client).awaitHealthy)
)

// Programs is the result of PlanPrograms.
type Programs struct {
	TaskTimeout  time.Duration `json:"task_timeout,omitempty"`
	HealthChecks []string      `json:"health_checks,omitempty"`
}

// NodeRequest is the input of RunTask and AwaitHealthy.
type NodeRequest struct {
	Name  string               `json:"name"`
	Facts api.MaintenanceFacts `json:"facts"`
}

func (c *Client) planPrograms(_ context.Context, name string) (found Programs, err error) {
	if found.HealthChecks, err = locate(healthCheck, c.HealthChecks); err != nil || name == "" {
		return found, err
	}
	var known []string
	for _, program := range c.Tasks {
		if program.Name == name {
			found.TaskTimeout = cmp.Or(time.Duration(program.Timeout), taskTimeout)
			_, err = locate(nodeTask, []Check{program})
			return found, err
		}
		known = append(known, program.Name)
	}
	return found, api.Errorf(api.InvalidInput, "task: the worker's config has no task %q; %s", name, text.Suggest(name, known)).
		WithHint("a task is a name under `tasks` in the config file, never a command")
}

func (c *Client) runTask(ctx context.Context, in NodeRequest) (task.None, error) {
	if task.Attempt(ctx) > 1 {
		return task.None{}, api.Errorf(api.TaskFailed, "the worker was lost during the task %s for %s, which may have finished, failed, or still be running", in.Name, in.Facts.Name).
			WithHint("find out which. `retry` runs the task again; if it has done its work, abandon the run and use `slipway node return %s`", text.Shell(in.Facts.Name))
	}
	program, err := planned(nodeTask, c.Tasks, in.Name)
	if err != nil {
		return task.None{}, err
	}
	// Only its own timeout ends it: firmware that is half written is worse than a worker that stops late.
	ended, err := execute(context.WithoutCancel(ctx), nodeTask, program, taskTimeout, in.Facts)
	if err == nil && ended.failure != "" {
		err = api.Errorf(api.TaskFailed, "the task %s %s for %s: %s", in.Name, ended.failure, in.Facts.Name, ended.said).WithHint("`retry` runs the task again")
	}
	return task.None{}, err
}

func (c *Client) awaitHealthy(ctx context.Context, in NodeRequest) (task.None, error) {
	program, err := planned(healthCheck, c.HealthChecks, in.Name)
	if err != nil {
		return task.None{}, err
	}
	return task.None{}, task.Poll(ctx, func() (string, error) {
		ended, err := execute(ctx, healthCheck, program, checkTimeout, in.Facts)
		if ended.failure == "" {
			return "", err
		}
		return "it " + ended.failure + ": " + ended.said, nil
	})
}

package starter

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	enumspb "go.temporal.io/api/enums/v1"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/starter/view"
	"github.com/slipway-dev/slipway/worker"
	"github.com/slipway-dev/slipway/worker/session"
)

const checkLimit = 15 * time.Second

func (a *app) doctor() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use: "doctor", Short: "Check that Temporal and each connection are reachable and allowed", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			settings, err := session.LoadSettings(a.Getenv)
			if err != nil {
				return err
			}
			checks := []view.Check{a.checkTemporal(command.Context())}
			checks = append(checks, checkConnections(command.Context(), settings)...)
			if a.json {
				a.out.JSON(view.Checks{Checks: checks})
			} else {
				a.out.Checks(checks)
			}
			if i := slices.IndexFunc(checks, func(c view.Check) bool { return !c.OK }); i >= 0 {
				return exit(checks[i].Error.Outcome().ExitCode())
			}
			return nil
		},
	})
}

func (a *app) checkTemporal(ctx context.Context) view.Check {
	check := view.Check{Name: "temporal"}
	err := a.connected(ctx, session.Options{}, func(ctx context.Context, c *connection) error {
		if c.Engine != nil {
			check.Target, check.Found = string(c.Dir), "the embedded engine"
			return nil
		}
		check.Target, check.Found = c.Settings.Outside.Address, "namespace "+c.Namespace
		queue, err := c.Client.DescribeTaskQueue(ctx, api.TaskQueue, enumspb.TASK_QUEUE_TYPE_WORKFLOW)
		if err == nil && len(queue.GetPollers()) == 0 {
			return api.Errorf(api.SystemUnavailable, "no worker polls task queue %s", api.TaskQueue).WithHint("start `slipway serve`")
		}
		return err
	})
	check.OK, check.Error = err == nil, api.AsError(err)
	return check
}

func checkConnections(ctx context.Context, settings *worker.Settings) []view.Check {
	connections := settings.Connections()
	defer connections.Close()
	vault, err := settings.Vault()
	if err != nil {
		return []view.Check{{Name: "keys", Error: api.AsError(err)}}
	}
	var checks []view.Check
	for _, key := range slices.Sorted(maps.Keys(connections.Broken)) {
		checks = append(checks, view.Check{Name: key, Error: api.AsError(connections.Broken[key])})
	}
	for _, key := range slices.Sorted(maps.Keys(connections.Open)) {
		limited, cancel := context.WithTimeout(task.Standalone(ctx, &task.Env{Timing: settings.Timing, Vault: vault}), checkLimit)
		found, err := connections.Open[key].Check(limited)
		cancel()
		check := view.Check{Name: key, Target: connections.Open[key].Pin(), OK: err == nil, Error: task.Report(limited, err)}
		if check.OK {
			check.Found = found
		}
		checks = append(checks, check)
	}
	// A shell that only starts runs on an outside cluster needs no connection of its own.
	if len(checks) == 0 && settings.Outside == nil {
		checks = append(checks, view.Check{Name: "connections", Error: api.Errorf(api.InvalidSettings, "none is set up").
			WithHint("set %s; to rehearse without hardware, see `slipway sandbox`", worker.ConnectionVariables())})
	}
	return checks
}

// Command go enrolls a machine through a running slipway worker, with only package api and the Temporal SDK.
//
//	eval "$(slipway env)"
//	go run ./examples/go node02 52:54:00:00:00:02 198.18.0.2
//
// The worker reads the BMC's password from its own SLIPWAY_SECRET_BMC.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/temporal"

	"github.com/slipway-dev/slipway/api"
)

func main() {
	if len(os.Args) != 4 {
		fmt.Fprintln(os.Stderr, "give a hostname, a PXE MAC and a BMC address")
		os.Exit(api.ExitInvalid)
	}
	report, err := enroll(context.Background(), &api.EnrollInput{
		Hostname: os.Args[1], PXEMACAddress: api.MAC(os.Args[2]), PowerType: api.PowerIPMI,
		PowerParameters: api.PowerParameters{Address: os.Args[3], User: "admin", Pass: api.Secret{Name: "BMC"}},
	})
	switch {
	case err != nil:
		fmt.Fprintln(os.Stderr, err)
	case report.Error != nil:
		fmt.Printf("%s: %s: %q\n", report.Outcome, report.Error.Type, report.Error.Message)
	default:
		fmt.Printf("%s: %s is %s\n", report.Outcome, report.Output.SystemID, report.Output.Status)
	}
	os.Exit(report.Outcome.ExitCode())
}

// enroll waits for the run to close. A stuck one stays open until a person retries or abandons it.
func enroll(ctx context.Context, in *api.EnrollInput) (report api.ReportOf[api.EnrollOutput], err error) {
	options, err := envconfig.LoadDefaultClientOptions()
	if err != nil {
		return report, err
	}
	options.Logger = slog.New(slog.DiscardHandler)
	c, err := client.DialContext(ctx, options)
	if err != nil {
		return report, err
	}
	defer c.Close()

	run, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: api.RunID(in), TaskQueue: api.TaskQueue,
		// Without this, the SDK would hand back another request's open run as if it were this one.
		WorkflowExecutionErrorWhenAlreadyStarted: true,
	}, in.Workflow(), in)
	if err != nil {
		return report, err
	}
	// A run that did not end well has its report in the error.
	err = run.Get(ctx, &report)
	if failed, ok := errors.AsType[*temporal.ApplicationError](err); ok && failed.HasDetails() {
		err = failed.Details(&report)
	} else if cancelled, ok := errors.AsType[*temporal.CanceledError](err); ok && cancelled.HasDetails() {
		err = cancelled.Details(&report)
	}
	return report, err
}

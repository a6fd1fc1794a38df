// Command go enrolls a machine through a running slipway worker, with package client.
//
//	eval "$(slipway env)"
//	go run ./examples/go node02 52:54:00:00:00:02 198.18.0.2
//
// The worker reads the BMC's password from its own SLIPWAY_SECRET_BMC.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"

	temporal "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/client"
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
	var machine api.EnrollOutput
	switch {
	case err != nil:
		fmt.Fprintln(os.Stderr, err)
	case report.Error != nil:
		fmt.Printf("%s: %s: %q\n", report.Outcome, report.Error.Type, report.Error.Message)
	case json.Unmarshal(report.Output, &machine) == nil:
		fmt.Printf("%s: %s is %s\n", report.Outcome, machine.SystemID, machine.Status)
	}
	os.Exit(report.Outcome.ExitCode())
}

// enroll returns once the run has ended or is stuck. If it is killed and run again, it finds the same run.
func enroll(ctx context.Context, in *api.EnrollInput) (api.Report, error) {
	options, err := envconfig.LoadDefaultClientOptions()
	if err != nil {
		return api.Report{}, err
	}
	options.Logger = slog.New(slog.DiscardHandler)
	connection, err := temporal.DialContext(ctx, options)
	if err != nil {
		return api.Report{}, err
	}
	defer connection.Close()

	run, err := client.New(connection, client.Options{}).Start(ctx, in, client.StartOptions{})
	if err != nil {
		return api.Report{}, err
	}
	defer run.Close()
	return run.Wait(ctx)
}

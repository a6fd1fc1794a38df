package starter

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-dev/slipway/worker/metrics"
)

const probeLimit = 5 * time.Second

func (a *app) health() *cobra.Command {
	var address string
	command := &cobra.Command{
		Use: "health", Short: "Exit 0 if `slipway serve` is ready for work, and 1 if not", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if address == "" {
				_, found, err := a.requireServe()
				if err != nil || found.Metrics == "" {
					return fmt.Errorf("there is no `slipway serve` with a metrics address to ask; set %s for both", metricsVariable)
				}
				address = found.Metrics
			}
			if err := probe(command.Context(), address); err != nil {
				return fmt.Errorf("`slipway serve` at %s is not ready: %w", address, err)
			}
			a.out.Note("ok")
			return nil
		},
	}
	command.Flags().StringVar(&address, "metrics-address", a.Getenv(metricsVariable), "the `HOST:PORT` that serve was given")
	return command
}

func probe(ctx context.Context, address string) error {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return err
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+net.JoinHostPort(host, port)+metrics.ReadyPath, nil)
	if err != nil {
		return err
	}
	// A bare transport, which takes no proxy from the environment.
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 200))
		return fmt.Errorf("%s", strings.TrimSpace(string(reason)))
	}
	return nil
}

package metrics

import (
	"context"
	"io"
	"net"
	"net/http"
	"time"
)

// The paths of the endpoints.
const (
	MetricsPath = "/metrics"
	// LivePath answers 200 as long as the process serves.
	LivePath = "/healthz"
	// ReadyPath answers 200 while the worker takes work and Temporal answers, and else 503.
	ReadyPath = "/readyz"
)

const readyLimit = 3 * time.Second

// Serve serves the endpoints until stop is called. ready returns why the worker is not, or "".
func Serve(listener net.Listener, registry *Registry, ready func(context.Context) string) (stop func()) {
	mux := http.NewServeMux()
	mux.Handle("GET "+MetricsPath, registry.Page())
	mux.HandleFunc("GET "+LivePath, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET "+ReadyPath, func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), readyLimit)
		defer cancel()
		if reason := ready(ctx); reason != "" {
			http.Error(w, reason, http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute}
	go func() { _ = server.Serve(listener) }()
	return func() { _ = server.Close() }
}

package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

// ControlVariable holds the URL at which a running sandbox takes faults. Its path is its password.
const ControlVariable = "SLIPWAY_SANDBOX"

// ServeControl lets Inject reach the sandbox from another process.
func (s *Sandbox) ServeControl(ctx context.Context) error {
	secret := "/" + rand.Text()
	mux := http.NewServeMux()
	for _, fault := range Faults {
		mux.HandleFunc("POST "+secret+"/"+fault.Name, func(w http.ResponseWriter, r *http.Request) {
			if err := fault.Apply(s, r.URL.Query().Get("argument")); err != nil {
				http.Error(w, err.Error(), http.StatusBadRequest)
			}
		})
	}
	base, err := s.serveHTTP(ctx, mux)
	s.Env[ControlVariable] = base + secret
	return err
}

// ErrRefused wraps the reason that a sandbox gave for not injecting a fault.
var ErrRefused = errors.New("not injected")

// Inject makes a fault happen in the sandbox with that control URL.
func Inject(ctx context.Context, control, fault, argument string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, control+"/"+fault+"?argument="+url.QueryEscape(argument), nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return fmt.Errorf("the sandbox does not answer; is it still running? %w", errors.Unwrap(err))
	}
	defer func() { _ = response.Body.Close() }()
	if said, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusOK {
		return fmt.Errorf("%w: %s", ErrRefused, strings.TrimSpace(string(said)))
	}
	return nil
}

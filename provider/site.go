package provider

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/worker/inventory"
	"github.com/slipway-dev/slipway/worker/session"
)

// closeLimit is less than the 2 s after which OpenTofu kills a provider that it has hung up on.
const closeLimit = 1500 * time.Millisecond

// site is what the resources of one provider block share. Each part is opened on first use.
type site struct {
	options api.Options
	// interrupted is true after Ctrl-C.
	interrupted atomic.Bool
	fates       fates

	session func() (*session.Session, error)
	opened  atomic.Pointer[session.Session]
	reader  func() (*inventory.Reader, error)
	// refresh is the one look that all the resources of a refresh share.
	refresh func() (*inventory.Look, error)
}

func newSite(getenv func(string) string) *site {
	s := &site{}
	s.session = sync.OnceValues(func() (*session.Session, error) {
		opened, err := session.Open(context.Background(), getenv, session.Options{})
		s.opened.Store(opened)
		return opened, err
	})
	s.reader = sync.OnceValues(func() (*inventory.Reader, error) {
		settings, err := session.LoadSettings(getenv)
		if err != nil {
			return nil, err
		}
		return inventory.NewReader(settings, settings.Connections())
	})
	s.refresh = sync.OnceValues(func() (*inventory.Look, error) { return s.look(context.Background()) })
	return s
}

// look is a new look at the systems.
func (s *site) look(ctx context.Context) (*inventory.Look, error) {
	reader, err := s.reader()
	if err != nil {
		return nil, err
	}
	return reader.Look(ctx, s.options.ConnectionName()), nil
}

// request fills an input from attributes, and gives it the provider's settings.
func (s *site) request(in api.Input, from fields) error {
	err := from.decode(in)
	*in.Common() = s.options
	return err
}

func (s *site) close() {
	opened := s.opened.Load()
	if opened == nil {
		return
	}
	closed := make(chan struct{})
	go func() {
		opened.Close()
		close(closed)
	}()
	select {
	case <-closed:
	case <-time.After(closeLimit):
	}
}

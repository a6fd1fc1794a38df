package session

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/gofrs/flock"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/worker"
	"github.com/slipway-dev/slipway/worker/statedir"
)

// Service is a command that stays up, and that the others of its state directory can find.
type Service string

// The services: `slipway serve` and `slipway ui --listen`.
const (
	Serve     Service = "serve"
	OutsideUI Service = "ui"
)

// Endpoints is what a service tells the other commands.
type Endpoints struct {
	Address string        `json:"address"`
	UI      string        `json:"ui"`
	Token   string        `json:"token"`
	Metrics string        `json:"metrics,omitempty"`
	Pins    api.Pins      `json:"pins"`
	Policy  worker.Policy `json:"policy,omitzero"`
}

func (s Service) file() string { return string(s) + ".json" }

func (s Service) lock(dir statedir.Dir) *flock.Flock { return flock.New(dir.Path(string(s) + ".lock")) }

// Find returns nil unless the service is up. One that was killed leaves its file, but not its lock.
func (s Service) Find(dir statedir.Dir) *Endpoints {
	var found Endpoints
	if dir == "" || dir.ReadJSON(s.file(), &found) != nil {
		return nil
	}
	probe := s.lock(dir)
	defer func() { _ = probe.Close() }()
	if free, err := probe.TryRLock(); free || err != nil {
		return nil
	}
	return &found
}

// Claim makes this process the only such service of a state directory.
func (s Service) Claim(ctx context.Context, dir statedir.Dir) (release func(), err error) {
	lock := s.lock(dir)
	// A second is long enough to get past another command's Find.
	brief, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if locked, _ := lock.TryLockContext(brief, 10*time.Millisecond); !locked {
		return nil, fmt.Errorf("`slipway %s` is already running for %s", s, dir)
	}
	_ = os.Remove(dir.Path(s.file()))
	return func() {
		_ = os.Remove(dir.Path(s.file()))
		_ = lock.Close()
	}, nil
}

// Publish lets Find succeed, once the service is claimed.
func (s Service) Publish(dir statedir.Dir, endpoints *Endpoints) error {
	described, err := json.Marshal(endpoints)
	if err != nil {
		return err
	}
	return dir.Write(s.file(), described)
}

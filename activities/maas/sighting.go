package maas

import (
	"context"
	"sync"

	"github.com/slipway-dev/slipway/api"
)

// Sighting is an enrolled machine as it is now.
type Sighting struct {
	Row
	// PowerDrift says how its power settings differ from those that were asked for.
	PowerDrift []string
}

// Sight reads a machine, or returns nil if MAAS says that it is gone. It compares the power settings, if a type
// is given, as an enrollment does: the account that commissioning makes on a BMC is no difference.
func (c *Client) Sight(ctx context.Context, systemID string, kind api.PowerType, parameters api.PowerParameters) (*Sighting, error) {
	storedPower := sync.OnceValues(func() (powerValues, error) { return c.readPower(ctx, systemID) })
	if kind != "" {
		// Side by side, since in a batch each read waits for others to join it.
		var reading sync.WaitGroup
		defer reading.Wait()
		reading.Go(func() { _, _ = storedPower() })
	}
	m, err := c.read(ctx, systemID)
	if err != nil {
		return nil, err
	}
	if m == nil {
		// MAAS hides other people's machines from a user who is no administrator.
		_, err := c.requireAdmin(ctx)
		return nil, err
	}
	if kind == "" {
		return &Sighting{Row: m.Row}, nil
	}
	var wanted checkedPower
	if wanted.values, err = revealPower(ctx, kind, parameters); err != nil {
		return nil, err
	}
	if wanted.driver, err = c.describePower(ctx, kind); err != nil {
		return nil, err
	}
	stored, err := storedPower()
	if err != nil {
		return nil, err
	}
	var found differences
	found.comparePower(api.EnrollInput{PowerType: kind}, wanted, m.PowerType, stored)
	return &Sighting{Row: m.Row, PowerDrift: found}, nil
}

// IsDeployed reports whether the machine's deployment has finished.
func (s *Sighting) IsDeployed() bool { return s.Status == Deployed }

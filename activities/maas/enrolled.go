package maas

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/slipway-dev/slipway/api"
)

// requireAsEnrolled refuses a request that an enrolled machine does not meet, since enrolling again moves nothing.
func (c *Client) requireAsEnrolled(ctx context.Context, in api.EnrollInput, power checkedPower, row Row) error {
	stored, err := c.readPower(ctx, row.SystemID)
	if err != nil {
		return err
	}
	var found differences
	found.compare("zone", in.Zone, row.Zone.Name)
	found.compare("pool", in.Pool, row.Pool.Name)
	found.compare("domain", in.Domain, row.Domain.Name)
	found.compare("architecture", architecture(in.Architecture, row), row.Architecture)
	found.comparePower(in, power, row.PowerType, stored)
	if len(found) == 0 {
		return nil
	}
	return api.Errorf(api.MachineConflict, "%s is already enrolled, but not as asked: %s", row.Label(), strings.Join(found, "; ")).
		WithHint("enrolling again changes none of this; use `slipway machine update %s` for all but the architecture, or correct the request", row.Hostname)
}

type differences []string

func (d *differences) compare(field, wanted, found string) {
	if wanted != "" && wanted != found {
		*d = append(*d, fmt.Sprintf("%s is %s, not %s", field, cmp.Or(found, "unset"), wanted))
	}
}

func (d *differences) comparePower(in api.EnrollInput, power checkedPower, kind api.PowerType, stored powerValues) {
	wanted := power.values
	// Commissioning makes an account of its own on such a BMC, with its own settings, and may move it from IPMI to Redfish.
	rewritten := (kind == api.PowerIPMI || kind == api.PowerRedfish) && wanted.first("power_user") != stored.first("power_user")
	if !rewritten || in.PowerType != api.PowerIPMI {
		d.compare("power_type", string(in.PowerType), string(kind))
	}
	target, held := power.target(), power.driver.target(stored)
	if target.Overlaps(held) {
		held = target // any part of the unit that differs is named below
	}
	if d.compare("the BMC", target.String(), held.String()); rewritten || in.PowerType != kind || target != held {
		return
	}
	for _, name := range stored.differing(wanted) {
		switch {
		case name == "power_address":
		case isSecret(name) || power.driver.isSecret(name) || name == "certificate":
			*d = append(*d, name+" is another")
		default:
			d.compare(name, cmp.Or(wanted[name].String(), "unset"), stored[name].String())
		}
	}
}

package workflows

import (
	"slices"
	"strings"
	"time"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/evacuation"
	"github.com/slipway-dev/slipway/workflows/machine"
	"github.com/slipway-dev/slipway/workflows/node/find"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Update changes a machine's name, place, tags and power settings, in any status.
var Update = run.Define(run.Spec[*api.UpdateInput, api.UpdateOutput]{
	Systems: []string{maas.System},
	Searches: func(in *api.UpdateInput) []string {
		// A fleet asks with an empty input, and any of its rows may rename.
		if in.Machine != "" && in.NewHostname == "" && in.Domain == "" {
			return nil
		}
		return find.Systems
	},
	Timeout: 30 * time.Minute,
	New:     func(in *api.UpdateInput, out *api.UpdateOutput) run.Operation { return &update{in: in, out: out} },
})

type update struct {
	in      *api.UpdateInput
	out     *api.UpdateOutput
	machine machine.Machine
}

func (u *update) Locks(r *run.Run) ([]run.Lock, error) {
	locks, err := u.machine.Find(r, u.in.Machine, u.in.Expect)
	name := strings.ToLower(u.in.NewHostname)
	switch {
	case name == "":
		return locks, err
	case api.IsType(err, api.NotFound):
		return nil, api.AsError(err).WithHint("if it has been renamed already, call it %s", name)
	default:
		return append(locks, machine.Lock("hostname", name)), err
	}
}

func (u *update) Plan(r *run.Run) ([]run.Step, error) {
	change, err := u.machine.PlanUpdate(r, u.in, u.out)
	if err != nil {
		return nil, err
	}
	if change.Renames() && !u.in.AllowNodeRename {
		if err := evacuation.RequireRenamable(r, &u.machine); err != nil {
			return nil, err
		}
	}
	return slices.Concat(
		change.ChangePower(), // first, since it is the likeliest to fail
		u.machine.Tag(u.in.Tags),
		u.machine.Untag(u.in.RemoveTags),
		change.ChangeSettings(),
	), nil
}

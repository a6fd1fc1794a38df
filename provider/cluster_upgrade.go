package provider

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/internal/topology"
)

// upgradeAttribute leaves out the other kinds of work, and what only they or Nomad use.
var upgradeAttribute = optionsOf[*api.MaintainInput]("How the nodes are upgraded.",
	"node", "system", "reboot", "upgrade", "reinstall", "task", "hold", "window", "maas_machine",
	"deadline", "keep_system_jobs", "allow_only_controller", "allow_unplaced",
	"allow_schematic_change", "allow_volume_loss", "allow_unchecked_erase", "allow_dead")

func (m member) runsOtherThan(version types.String) bool {
	return !version.IsNull() && m.Version != "" && strings.TrimPrefix(m.Version, "v") != strings.TrimPrefix(version.ValueString(), "v")
}

// mayBeInHand is true for a member that is as a roll leaves one while it works on it.
func (m member) mayBeInHand() bool { return !m.isOut() && m.State != string(topology.Ready) }

// strays says which members run another version.
func strays(members map[string]member, version types.String) (lines []string) {
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if m := members[key]; m.runsOtherThan(version) {
			lines = append(lines, fmt.Sprintf("%s runs Talos %s", key, m.Version))
		}
	}
	return lines
}

// roll is the rolling upgrade to a cluster's talos_version, or nil if it has none.
func (r clusterResource) roll(c *cluster) (*api.FleetInput, error) {
	if c.TalosVersion.IsNull() {
		return nil, nil
	}
	row := &api.MaintainInput{Node: "each", Upgrade: c.TalosVersion.ValueString()}
	// An image would do for the workflow, but a refresh could not compare it.
	if strings.Contains(row.Upgrade, "/") || len(row.Validate()) > 0 {
		return nil, api.Errorf(api.InvalidInput, "talos_version: %q is not a whole version, such as v1.13.10", row.Upgrade)
	}
	if err := (fields{"node": types.StringValue(row.Node), "upgrade": c.TalosVersion}).with(c.Upgrade).decode(row); err != nil {
		return nil, err
	}
	row.Node = ""
	// Again, since each node's own version says whether it is done, and an earlier roll's word may be out of date.
	in := &api.FleetInput{Name: "upgrade " + c.Name.ValueString(), Select: &api.Selection{All: true}, Again: true, Options: r.site.options}
	in.Add(row)
	return in, nil
}

// upgrade is the roll that a change needs, or nil. open is true if an earlier apply has begun it.
func (r clusterResource) upgrade(ctx context.Context, c clusterChange) (in *api.FleetInput, open bool, err error) {
	if in, err = r.roll(c.config); in == nil {
		return nil, false, err
	}
	if open, err = r.site.isOpen(ctx, in); err != nil {
		return nil, false, err
	}
	if !open && c.config.TalosVersion.Equal(c.version) && len(strays(c.members, c.version)) == 0 {
		return nil, false, nil
	}
	return in, open, nil
}

// upgradeDrift also finds a roll that was cut off in its last node, which has the version by then. A well cluster needs no engine for that.
func (r clusterResource) upgradeDrift(ctx context.Context, state *cluster, members map[string]member) ([]string, error) {
	drift := strays(members, state.TalosVersion)
	if len(drift) > 0 || !slices.ContainsFunc(slices.Collect(maps.Values(members)), member.mayBeInHand) {
		return drift, nil
	}
	in, err := r.roll(state)
	if in == nil {
		return nil, err
	}
	if open, err := r.site.isOpen(ctx, in); !open {
		return nil, err
	}
	return []string{"run " + api.RunID(in) + " has not ended"}, nil
}

// requireVersion fails an apply in which a node has joined with another version, since the plan has shown no upgrade of it.
func requireVersion(members map[string]member, version types.String) error {
	others := strays(members, version)
	if len(others) == 0 {
		return nil
	}
	return api.Errorf(api.ChangedMeanwhile, "talos_version is %s, but %s", version.ValueString(), text.Few(others, 5)).
		WithHint("apply again to upgrade it; a node joins with the version of the installer image in its config")
}

var errUpgradeWithNodes = api.Errorf(api.InvalidInput, "talos_version: an upgrade is planned for the nodes that the cluster has now, and this apply would add or remove some").
	WithHint("apply the change of nodes first, with talos_version left out")

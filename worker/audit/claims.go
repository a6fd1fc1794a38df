package audit

import (
	"context"

	"github.com/slipway-dev/slipway/activities/nomad"
	"github.com/slipway-dev/slipway/worker/inventory"
	"github.com/slipway-dev/slipway/workflows/node/nomadnode"
	"github.com/slipway-dev/slipway/workflows/run"
)

// staleClaims never offers `nomad system gc`, which also purges dead jobs and down nodes, and so skips their detach.
func (a Auditor) staleClaims(ctx context.Context, site *inventory.Site) (found []suspect) {
	for _, cluster := range site.Clusters {
		if cluster.System != nomad.System {
			continue
		}
		var claims []nomad.StaleClaim
		if failure := a.Reader.Ask(ctx, func(ctx context.Context) (err error) {
			claims, err = inventory.Client[*nomad.Client](a.Reader, nomad.System, cluster.Connection).StaleClaims(ctx)
			return err
		}); failure != nil {
			found = append(found, unreachable(inventory.Unreachable{System: nomad.System, Connection: cluster.Connection, Error: failure}))
		}
		for _, claim := range claims {
			fix := vendors{a.Reader.Settings}.nomad(cluster.Connection, "volume", "status", "-namespace", claim.Namespace, claim.Volume)
			if claim.NodeDown {
				fix = slipway(cluster.Connection, "node", "drain", claim.NodeID)
			}
			name := claim.Namespace + "/" + claim.Volume
			locks := run.LocksOn(cluster.Connection, []run.Lock{nomadnode.Lock("volume", name), nomadnode.Lock("node", claim.NodeID)})
			found = append(found, suspect{Finding{StaleClaim, name, cluster.Connection, "volume " + claim.Description, fix}, claim.NodeID, locks})
		}
	}
	return found
}

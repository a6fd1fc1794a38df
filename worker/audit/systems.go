package audit

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/activities/zos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/worker/inventory"
)

func unreachable(u inventory.Unreachable) suspect {
	return suspect{Finding: Finding{
		Kind: Unreachable, Resource: u.Name(), Connection: u.Connection, Fix: checkAgain,
		Message: "it cannot be asked, so nothing in it was audited: " + u.Error.Message,
	}}
}

func unreachableIn(site *inventory.Site) (found []suspect) {
	for _, u := range site.Unreachable {
		found = append(found, unreachable(u))
		if u.System == talos.System && u.Error.Type == api.QuorumLost {
			found = append(found, quorumLost(u.Connection, u.Error))
		}
	}
	return found
}

// otherSystems checks the connections that have no machines or nodes to survey.
func (a Auditor) otherSystems(ctx context.Context) (found []suspect) {
	all := a.Reader.Connections
	for _, key := range slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(all.Open)), maps.Keys(all.Broken)))) {
		system, connection, _ := strings.Cut(key, "/")
		if system != zos.System {
			continue
		}
		failure := api.AsError(all.Broken[key])
		if failure == nil {
			failure = a.Reader.Ask(ctx, func(ctx context.Context) error {
				_, err := all.Open[key].Check(ctx)
				return err
			})
		}
		if failure != nil {
			found = append(found, unreachable(inventory.Unreachable{System: system, Connection: connection, Error: failure}))
		}
	}
	return found
}

package node

import (
	"slices"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/run"
)

// refusals are the errors that a Talos or Kubernetes activity returns only before it has sent anything, or for a request that was turned down.
var refusals = []api.ErrorType{
	api.QuorumLost, api.QuorumAtRisk, api.EtcdAlarm, api.LastControlPlane, api.LeadershipNotMoved, api.IdentityMismatch, api.MachineNotDead,
	api.PermissionDenied, api.RequestRejected, api.ChangedMeanwhile, api.InvalidInput, api.ClusterMismatch, api.SecretUnavailable,
}

// IsRefusal reports whether a change to a node has certainly had no effect.
func IsRefusal(err error) bool { return err != nil && slices.Contains(refusals, api.AsError(err).Type) }

// UntouchedIfRefused lets a run roll back after all, when its first irreversible call was never made.
func UntouchedIfRefused(err error) error {
	if IsRefusal(err) {
		return run.Untouched(err)
	}
	return err
}

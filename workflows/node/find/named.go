package find

import (
	"cmp"
	"strings"

	"github.com/slipway-dev/slipway/activities/kube"
	"github.com/slipway-dev/slipway/activities/nomad"
	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/node"
	"github.com/slipway-dev/slipway/workflows/node/kubenode"
	"github.com/slipway-dev/slipway/workflows/node/nomadnode"
	"github.com/slipway-dev/slipway/workflows/node/talosnode"
	"github.com/slipway-dev/slipway/workflows/run"
)

// SystemsOf lists those that a node of a scheduler, or of either, is reached through.
func SystemsOf(scheduler api.Scheduler) []string {
	switch scheduler {
	case api.Nomad:
		return []string{nomad.System}
	case api.Kubernetes:
		return []string{kube.System, talos.System}
	default:
		return []string{nomad.System, kube.System, talos.System}
	}
}

// Schedulers lists those of the handle's connection that a run is to look in: the one that is wanted, or else all.
func Schedulers(r *run.Run, wanted api.Scheduler) (found []api.Scheduler, _ error) {
	for _, scheduler := range []api.Scheduler{api.Nomad, api.Kubernetes} {
		if cmp.Or(wanted, scheduler) == scheduler && r.Pin(SystemsOf(scheduler)[0]) != "" {
			found = append(found, scheduler)
		}
	}
	if len(found) == 0 {
		return nil, api.Errorf(api.InvalidSettings, "connection %q has no %s", r.Connection(), cmp.Or(wanted, "nomad or kubernetes")).
			WithHint("set NOMAD_ADDR or KUBECONFIG; a Talos cluster needs TALOSCONFIG too")
	}
	return found, nil
}

// Named finds a node in the clusters of the handle's connection. It refuses a name that two of them have.
func Named(r *run.Run, name string, system api.Scheduler) (node.Serviceable, error) {
	schedulers, err := Schedulers(r, system)
	if err != nil {
		return nil, err
	}
	var found []node.Serviceable
	var absent []*api.Error
	for _, scheduler := range schedulers {
		switch n, err := locate(r, name, scheduler); {
		case err == nil:
			found = append(found, n)
		case api.IsType(err, api.NotFound):
			absent = append(absent, api.AsError(err))
		case api.IsType(err, api.SystemUnavailable) && len(schedulers) > 1:
			return nil, api.AsError(err).WithHint("if %s is not a node of %s, say where it is with --system", name, scheduler)
		default:
			return nil, err
		}
	}
	switch len(found) {
	case 0:
		return nil, Nowhere(absent...)
	case 1:
		return found[0], nil
	default:
		return nil, api.Errorf(api.AmbiguousNode, "both Nomad and Kubernetes have a node %s", name).WithHint("say which with --system nomad or --system kubernetes")
	}
}

func locate(r *run.Run, name string, scheduler api.Scheduler) (node.Serviceable, error) {
	if scheduler == api.Nomad {
		return nomadnode.Locate(r, name)
	}
	found, err := kubenode.Named(r, name)
	if found.Plain {
		return found, err
	}
	return talosnode.Serve(found), err
}

// Nowhere joins the NotFound errors of several schedulers. It keeps a hint that has names to offer.
func Nowhere(absent ...*api.Error) *api.Error {
	joined := *absent[0]
	for _, other := range absent[1:] {
		joined.Message += ", and " + other.Message
		if !strings.Contains(joined.Hint, "nearest") {
			joined.Hint = other.Hint
		}
	}
	return &joined
}

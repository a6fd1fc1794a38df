package find

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/slipway-dev/slipway/activities/kube"
	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/activities/nomad"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/identity"
	"github.com/slipway-dev/slipway/internal/topology"
	"github.com/slipway-dev/slipway/workflows/machine"
	"github.com/slipway-dev/slipway/workflows/run"
)

// target is a cluster that a machine can join.
type target struct {
	system     api.Scheduler
	connection string
}

func (t target) String() string {
	name := map[api.Scheduler]string{api.Nomad: "Nomad", api.Kubernetes: "Kubernetes"}[t.system]
	if t.connection == api.DefaultConnection {
		return name
	}
	return name + " of connection " + t.connection
}

// joinTarget picks the one cluster that fits what the input says.
func joinTarget(r *run.Run, wanted api.Join, own string) (target, error) {
	var all []target
	var names []string
	for _, s := range []struct {
		scheduler api.Scheduler
		system    string
	}{{api.Nomad, nomad.System}, {api.Kubernetes, kube.System}} {
		for _, connection := range r.Connections(s.system) {
			t := target{s.scheduler, connection}
			all, names = append(all, t), append(names, t.String())
		}
	}
	fitting := slices.DeleteFunc(all, func(t target) bool {
		return wanted.System != "" && t.system != wanted.System || wanted.Connection != "" && t.connection != wanted.Connection
	})
	if onOwn := slices.DeleteFunc(slices.Clone(fitting), func(t target) bool { return t.connection != own }); len(onOwn) > 0 {
		fitting = onOwn
	}
	have := cmp.Or(strings.Join(names, ", "), "none")
	switch len(fitting) {
	case 1:
		return fitting[0], nil
	case 0:
		return target{}, api.Errorf(api.InvalidSettings, "join: the settings have no such cluster; they have %s", have).
			WithHint("set NOMAD_ADDR or KUBECONFIG, or name a connection of the config file in join.connection")
	default:
		return target{}, api.Errorf(api.InvalidInput, "join: the settings have several clusters: %s", have).
			WithHint("say which with --join nomad or --join kubernetes (join.system), and --join-connection (join.connection)")
	}
}

// Join is the wait for a machine to become a node.
type Join struct {
	machine *machine.Machine
	wanted  *api.Join
	target  target
	out     **api.JoinedNode
	// done is true if the plan has found the node.
	done bool
}

// PlanJoin makes sure that the cluster can be asked, and can tell the machine from others. wanted may be nil.
// deploys is false if the run leaves the machine's system as it is, so that it may have joined already.
func PlanJoin(r *run.Run, m *machine.Machine, wanted *api.Join, deploys bool, out **api.JoinedNode) (j *Join, err error) {
	j = &Join{machine: m, wanted: wanted, out: out}
	if wanted == nil {
		return j, nil
	}
	if j.target, err = joinTarget(r, *wanted, r.Connection()); err != nil {
		return nil, err
	}
	marks, err := j.identify(r)
	if err != nil {
		return nil, err
	}
	var joined topology.Joined
	if on := r.On(j.target.connection); j.target.system == api.Nomad {
		joined, err = run.Do(on, nomad.FindJoined, nomad.Joiner{Machine: marks})
	} else {
		joined, err = run.Do(on, kube.FindJoined, marks)
	}
	j.done = joined.Name != "" && !deploys
	if j.done {
		j.note(r, joined)
	}
	return j, err
}

// identify has only the name of a machine that is not commissioned yet.
func (j *Join) identify(r *run.Run) (identity.Marks, error) {
	if !j.machine.Commissioned() {
		return identity.Marks{Name: j.machine.Name()}, nil
	}
	marks, err := run.Do(r, maas.Identify, j.machine.SystemID)
	if err == nil && j.target.system == api.Kubernetes && !identity.HasUUID(marks) {
		return marks, api.Errorf(api.NodeUnproven, "MAAS knows no hardware UUID of %s, and Kubernetes knows no MAC, so no Node could be proved to be it", j.machine.Name()).
			WithHint("set a UUID in its firmware and commission it again, or leave join out")
	}
	return marks, err
}

// RequireProvable is the guard that a machine which was new to the plan needs before it is deployed.
func (j *Join) RequireProvable(r *run.Run) (err error) {
	if j.wanted != nil {
		_, err = j.identify(r)
	}
	return err
}

// Await ends once the machine is a ready node. The machine's user data has to make it one.
func (j *Join) Await() []run.Step {
	if j.wanted == nil || j.done {
		return nil
	}
	what := j.machine.Name() + " to join " + j.target.String()
	limit := cmp.Or(time.Duration(j.wanted.Timeout), api.DefaultJoinTimeout)
	return []run.Step{{
		Name: "await-join", Summary: "Wait for " + what,
		Resolve: func(r *run.Run) error {
			marks, err := j.identify(r)
			if err != nil {
				return err
			}
			var joined topology.Joined
			if on := r.On(j.target.connection); j.target.system == api.Nomad {
				joined, err = run.Wait(on, nomad.AwaitJoined, what, nomad.Joiner{Machine: marks}, run.Within(limit))
			} else {
				joined, err = run.Wait(on, kube.AwaitJoined, what, marks, run.Within(limit))
			}
			if api.IsType(err, api.TimedOut) {
				// The machine is deployed, which is nothing to undo, so a person decides.
				return run.Hold(api.Errorf(api.NotJoined, "%s", api.AsError(err).Message).
					WithHint("its user data has to install and start the agent; see cloud-init's log on the machine. `retry` waits again"))
			}
			if err == nil {
				j.note(r, joined)
			}
			return err
		},
	}}
}

func (j *Join) note(r *run.Run, joined topology.Joined) {
	*j.out = &api.JoinedNode{System: j.target.system, Connection: j.target.connection, Name: joined.Name, ID: joined.ID, Proof: joined.Proof}
	if joined.OutOfService {
		r.Warn("node %s is ready, but cordoned or ineligible, so it takes no new work", joined.Name)
	}
}

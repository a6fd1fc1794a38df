package talosnode

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/slipway-dev/slipway/activities/kube"
	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/node"
	"github.com/slipway-dev/slipway/workflows/node/kubenode"
	"github.com/slipway-dev/slipway/workflows/run"
)

// joinLimit is how long Talos itself tries to join etcd.
const joinLimit = 30 * time.Minute

// Joiner is one machine on its way in.
type Joiner struct {
	Result  *api.ClusterNode
	request talos.ApplyRequest
	timeout api.Duration
	// joined is the machine once it has its configuration.
	joined talos.Machine
	// neighbours are what answered at the static addresses of its config.
	neighbours []talos.Machine
	// sent is true once the config may have gone out.
	sent bool
}

// Join configures the machine, unless an earlier run has, and waits until it is a working node.
func (j *Joiner) Join() []run.Step {
	switch {
	case j.Result.State == api.ClusterNodeJoined:
		return nil
	case j.request.State == talos.Maintenance:
		return []run.Step{j.apply(), j.awaitReady()}
	default:
		return []run.Step{
			{Name: "await-join", Summary: "Wait for " + j.Result.Name + " to join", Forward: true, Lock: j.lock(), Do: j.awaitJoined},
			j.awaitReady(),
		}
	}
}

func roleWord(controlPlane bool) string {
	if controlPlane {
		return "control plane"
	}
	return "worker"
}

func (j *Joiner) lock() run.Lock {
	if j.Result.ControlPlane {
		return EtcdLock
	}
	return run.Lock{}
}

func (j *Joiner) apply() run.Step {
	var details run.Details
	details.Add("hardware UUID", j.request.UUID)
	details.Add("static addresses", strings.Join(j.request.Static, ", "))
	verb := "Install Talos on "
	if setup, wants := j.request.Setup, j.request.Intent.Wants; setup != nil && wants != nil {
		details.Add("will run", setup.WillRun(*wants))
		if setup.Installed() {
			verb = "Configure "
		}
	}
	return run.Step{
		Name: "join", Summary: verb + j.Result.Address + " as the " + roleWord(j.Result.ControlPlane) + " " + j.Result.Name, Details: details,
		// The machine becomes a node, and if it is new, wipes the disk that the config names.
		Irreversible: true, Lock: j.lock(), Guard: j.admitAgain,
		Do: func(r *run.Run) error {
			sure := r.Certainty()
			_, err := run.Do(r, talos.Apply, j.request)
			unsent := api.IsType(err, api.MachineUnreachable) || node.IsRefusal(err) && sure()
			j.sent = j.sent || !unsent || !r.Since(run.SecondEdition)
			if err != nil {
				return node.UntouchedIfRefused(err)
			}
			j.request.Applied = true
			return j.awaitJoined(r)
		},
	}
}

func (j *Joiner) admitAgain(r *run.Run) error {
	machines, err := run.Do(r, talos.Inspect, talos.InspectRequest{Addresses: [][]string{{j.request.Address}}, Via: j.request.Via, Required: true})
	if err != nil || j.sent && machines[0].State != talos.Maintenance {
		// On a retry, this very machine may be installing, or have taken the name.
		return err
	}
	if machines[0].State != talos.Maintenance {
		return api.Errorf(api.MachineUnreachable, "%s has left maintenance mode: %s", j.Result.Name, machines[0].Describe())
	}
	c, err := Require(r, talos.SurveyRequest{Via: j.request.Via, Probe: j.Result.ControlPlane, Required: true})
	if err != nil {
		return err
	}
	// A learner is checked for only here, under the lock: earlier, it could be another run's joiner.
	if i := slices.IndexFunc(c.Etcd.Members, func(m talos.Member) bool { return m.Learner }); i >= 0 && j.Result.ControlPlane {
		return api.Errorf(api.QuorumAtRisk, "etcd takes one learner at a time, and %s is one", c.Etcd.Members[i]).WithHint("wait for its promotion, or remove it")
	}
	return j.admit(c)
}

func (j *Joiner) limit() run.Limit { return run.Within(cmp.Or(time.Duration(j.timeout), joinLimit)) }

func (j *Joiner) awaitJoined(r *run.Run) error {
	what := j.Result.Name + " to boot into the cluster"
	if j.Result.ControlPlane {
		what = j.Result.Name + " to become a healthy etcd voter"
	}
	joined, err := run.Wait(r, talos.AwaitJoined, what, j.request.Target, j.limit())
	if err == nil {
		j.joined, j.Result.Name, j.Result.Address = joined, joined.Name(), joined.Address
	}
	return err
}

func (j *Joiner) awaitReady() run.Step {
	return run.Step{Name: "await-ready", Summary: "Wait until " + j.Result.Name + " is a Ready Node", Do: func(r *run.Run) (err error) {
		if j.joined.Unregistered {
			r.Warn("%s is configured to register no Node", j.Result.Name)
		} else {
			target := kube.Target{Node: kube.Node{Name: j.joined.Nodename, MachineID: j.joined.MachineID}, Via: j.request.Via}
			err = kubenode.New(target, nil).AwaitReady(r, j.limit())
		}
		if err == nil {
			target := talos.Target{Machine: j.joined, Via: j.request.Via, Static: j.request.Static}
			_, err = run.Wait(r, talos.AwaitReady, "Talos to call "+j.Result.Name+" ready", target, j.limit())
		}
		if err == nil {
			j.Result.State = api.ClusterNodeJoined
		}
		return err
	}}
}

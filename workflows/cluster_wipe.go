package workflows

import (
	"cmp"
	"time"

	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/run"
)

const (
	defaultWipeTimeout = 20 * time.Minute
	// resetTries bounds how often a reset is sent to a machine that takes it and does nothing.
	resetTries = 3
	resetStep  = "reset"
)

// talosWipe is the reset of one machine, and its proof.
type talosWipe struct {
	target talos.Target
	result *api.ClusterNode
	limit  api.Duration
	// leaveAgain takes a machine that has rejoined out of etcd. Without it, a member is reset as it is.
	leaveAgain func(*run.Run) error
	// resetBoot is the boot that the last reset went to.
	resetBoot string
	// failed is true when the machine may have come back unwiped, so that a retry resets it again.
	failed bool
}

// requireWipeable refuses a machine whose reset could not be carried out and confirmed.
func requireWipeable(m talos.Machine) error {
	switch _, provable := m.Compare(m.Hardware); {
	case m.Forwarded:
		return api.Errorf(api.MachineUnreachable, "%s answers only through a control plane (%s), but a wipe can be confirmed only on the machine itself", m.Name(), m.Why).
			WithHint("open port 50000 of %s to slipway, or add it to the connection's address map", m.Address)
	case !m.Settled():
		return api.Errorf(api.MachineBusy, "%s is %s", m.Name(), m.Stage).WithHint("run this again when it has finished")
	case !provable:
		return api.Errorf(api.WipeNotConfirmed, "%s has no hardware UUID and no physical NIC, so no wipe of it could be confirmed", m.Name()).
			WithHint("if it is a container, which Talos does not wipe, stop it and use allow_dead")
	default:
		return nil
	}
}

// steps resets the machine and confirms the wipe. guard, if not nil, runs before the identity is checked.
func (w *talosWipe) steps(guard func(*run.Run) error) []run.Step {
	name := w.result.Name
	var details lines
	details.add("address", w.target.Address)
	details.add("hardware UUID", w.target.UUID)
	details.add("Talos node ID", w.target.NodeID)
	return []run.Step{{
		Name: resetStep, Summary: "Wipe STATE and EPHEMERAL on " + name + ", and reboot it", Details: details, Irreversible: true,
		Guard: func(r *run.Run) error {
			if guard != nil {
				if err := guard(r); err != nil {
					return err
				}
			}
			now, err := run.Do(r, talos.Verify, w.target)
			w.resetBoot = cmp.Or(now.BootID, w.resetBoot)
			if api.IsType(err, api.MachineUnreachable) && w.result.Wipe == api.WipeUnconfirmed {
				// On a retry, this step's own reset may have silenced it.
				return nil
			}
			return err
		},
		Do: w.reset,
	}, {
		Name: "confirm-wipe", Summary: "Confirm in maintenance mode that " + name + " is wiped", Do: w.confirm,
	}}
}

func (w *talosWipe) reset(r *run.Run) error {
	before, sure := w.result.Wipe, r.Certainty()
	for try := range resetTries {
		w.result.Wipe = api.WipeUnconfirmed
		sent, err := run.Do(r, talos.Reset, talos.ResetRequest{Target: w.target, EvenIfMember: w.leaveAgain == nil})
		if w.resetBoot = cmp.Or(sent.BootID, w.resetBoot); !sent.Rejoined {
			if try == 0 && isClusterRefusal(err) && sure() {
				w.result.Wipe = before
				return run.Untouched(err)
			}
			return err
		}
		w.result.Wipe = before
		r.Warn("%s joined etcd again before it was wiped, so it was removed again", w.result.Name)
		if err := w.leaveAgain(r); err != nil {
			return err
		}
	}
	return api.Errorf(api.ChangedMeanwhile, "%s keeps rebooting and joining etcd again", w.result.Name).WithHint("retry once it stays up")
}

func (w *talosWipe) confirm(r *run.Run) error {
	limit := run.Within(cmp.Or(time.Duration(w.limit), defaultWipeTimeout))
	for range resetTries {
		if w.failed {
			// A machine that is out of reach may have been wiped, and is only waited for.
			if err := w.reset(r); err != nil && !api.IsType(err, api.MachineUnreachable) {
				return err
			}
		}
		wiped, err := run.Wait(r, talos.AwaitWipe, w.result.Name+" to answer in maintenance mode", talos.WipeRequest{Target: w.target, ResetBoot: w.resetBoot}, limit)
		if w.failed = !wiped; wiped {
			w.result.Wipe = api.WipeConfirmed
		}
		if wiped || err != nil {
			return err
		}
	}
	return api.Errorf(api.WipeNotConfirmed, "%s accepted %d resets and ran none, so it is not wiped", w.result.Name, resetTries).
		WithHint("Talos ignores a reset during an upgrade or another sequence; see `talosctl events`, then retry")
}

func saveSnapshot(r *run.Run, out *api.ClusterOutput, request talos.SnapshotRequest) error {
	saved, err := run.Do(r, talos.Snapshot, request)
	if err == nil {
		out.Snapshots = append(out.Snapshots, saved)
	}
	return err
}

// markRemoved has the last step record that the node is out.
func markRemoved(result *api.ClusterNode, steps []run.Step) []run.Step {
	if last := len(steps) - 1; last >= 0 {
		steps[last] = steps[last].Then(func() { result.State = api.ClusterNodeRemoved })
	}
	return steps
}

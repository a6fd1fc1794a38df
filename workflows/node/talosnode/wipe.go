package talosnode

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/workflows/node"
	"github.com/slipway-dev/slipway/workflows/run"
)

const (
	defaultWipeTimeout = 20 * time.Minute
	// resetTries bounds how often a reset is sent to a machine that takes it and does nothing.
	resetTries = 3
)

// wipe is the reset of one machine, and its proof.
type wipe struct {
	target talos.Target
	result *api.ClusterNode
	limit  api.Duration
	// leaveAgain takes a machine that has rejoined out of etcd. Without it, a member is reset as it is.
	leaveAgain run.Work
	// resetBoot is the boot that the last reset went to.
	resetBoot string
	// failed is true when the machine may have come back unwiped, so that a retry resets it again.
	failed bool
}

// requireWipeable refuses a machine whose reset could not be carried out and confirmed, or would not take it out.
func requireWipeable(r *run.Run, m talos.Machine, options api.ResetOptions) error {
	_, provable := m.Compare(m.Hardware)
	switch {
	case m.Forwarded:
		return api.Errorf(api.MachineUnreachable, "%s answers only through a control plane (%s), but a wipe can be confirmed only on the machine itself", m.Name(), m.Why).
			WithHint("open port 50000 of %s to slipway, or add it to the connection's address map", m.Address)
	case !m.Settled():
		return api.Errorf(api.MachineBusy, "%s is %s", m.Name(), m.Stage).WithHint("run this again when it has finished")
	case !provable:
		return api.Errorf(api.WipeNotConfirmed, "%s has no hardware UUID and no physical NIC, so no wipe of it could be confirmed", m.Name()).
			WithHint("if it is a container, which Talos does not wipe, stop it and use allow_dead")
	case m.Setup == nil:
		return nil
	case !slices.Contains(m.Setup.Partitions, "STATE"):
		return api.Errorf(api.WipeNotConfirmed, "%s shows no STATE partition, so a reset could not wipe its config", m.Name()).
			WithHint("see `talosctl get volumestatuses`; or power it off, and use allow_dead")
	case m.Setup.ConfigSource != "" && options.SelfConfiguring == "":
		return api.Errorf(api.SelfConfiguring, "%s may fetch a config from %s, and would then join again after its reset", m.Name(), m.Setup.ConfigSource).
			WithHint("set self_configuring to power_off, to reset it and leave it off; or to reboot, if it finds no whole config there")
	}
	for _, disk := range m.Setup.Spared {
		r.Warn("a disk of %s is not wiped: %s", m.Name(), disk)
	}
	if powersOff(m, options) {
		r.Warn("%s is powered off after its reset, so nothing confirms its wipe; it may join again when it is powered on, unless %s has no config for it", m.Name(), m.Setup.ConfigSource)
	}
	return nil
}

func powersOff(m talos.Machine, options api.ResetOptions) bool {
	return m.Setup != nil && m.Setup.ConfigSource != "" && options.SelfConfiguring == api.AfterResetPowerOff
}

// judgeWiped says what is known of a machine that was in maintenance mode from the start. same is true if its hardware is the node's.
func judgeWiped(name string, m talos.Machine, same bool) (api.Wipe, error) {
	switch {
	case m.Setup != nil && len(m.Setup.Left) > 0:
		return api.WipeSkipped, talos.ErrNotWiped(name, m.Address, m.Setup.Left)
	case !same || m.Setup != nil && m.Setup.Unseen != "":
		return api.WipeUnconfirmed, nil
	default:
		return api.WipeConfirmed, nil
	}
}

// describe lists in full what the reset gives up.
func (w *wipe) describe() (summary string, details run.Details) {
	details.Add("address", w.target.Address)
	details.Add("hardware UUID", w.target.UUID)
	details.Add("Talos node ID", w.target.NodeID)
	wiped, then := w.target.Labels(), "reboot it"
	if setup := w.target.Setup; setup != nil {
		for _, disk := range setup.DataDisks {
			details.Add("data disk", disk.String())
		}
		for _, disk := range setup.Spared {
			details.Add("not wiped", disk)
		}
		if len(setup.DataDisks) > 0 {
			wiped = append(wiped, text.Count(len(setup.DataDisks), "data disk"))
		}
	}
	if w.target.PowerOff {
		then = "power it off"
	}
	what := wiped[len(wiped)-1]
	if len(wiped) > 1 {
		what = strings.Join(wiped[:len(wiped)-1], ", ") + " and " + what
	}
	return "Wipe " + what + " on " + w.result.Name + ", and " + then, details
}

// steps resets the machine and confirms the wipe. evict, if not nil, first evicts the pods that have arrived since the drain.
func (w *wipe) steps(evict run.Work) []run.Step {
	summary, details := w.describe()
	confirmation := "Confirm in maintenance mode that " + w.result.Name + " is wiped"
	if w.target.PowerOff {
		confirmation = "Check that " + w.result.Name + " stays silent"
	}
	return []run.Step{{
		Name: "reset", Summary: summary, Details: details, Irreversible: true,
		Refresh: evict,
		Resolve: func(r *run.Run) error {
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
		Name: "confirm-wipe", Summary: confirmation, Do: w.confirm,
	}}
}

func (w *wipe) reset(r *run.Run) error {
	before, sure := w.result.Wipe, r.Certainty()
	for try := range resetTries {
		w.result.Wipe = api.WipeUnconfirmed
		sent, err := run.Do(r, talos.Reset, talos.ResetRequest{Target: w.target, EvenIfMember: w.leaveAgain == nil})
		w.resetBoot = cmp.Or(sent.BootID, w.resetBoot)
		if !sent.Rejoined {
			if try == 0 && node.IsRefusal(err) && sure() {
				w.result.Wipe = before
				return run.Untouched(err)
			}
			if api.IsType(err, api.MachineUnreachable) && r.Since(run.SecondEdition) {
				// Nothing was sent, so on a retry its silence is not this step's doing.
				w.result.Wipe = before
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

func (w *wipe) confirm(r *run.Run) error {
	limit := run.Within(cmp.Or(time.Duration(w.limit), defaultWipeTimeout))
	what := w.result.Name + " to answer in maintenance mode"
	if w.target.PowerOff {
		what = w.result.Name + " to power off"
	}
	for range resetTries {
		if w.failed {
			// A machine that is out of reach may have been wiped, and is only waited for.
			if err := w.reset(r); err != nil && !api.IsType(err, api.MachineUnreachable) {
				return err
			}
		}
		wiped, err := run.Wait(r, talos.AwaitWipe, what, talos.WipeRequest{Target: w.target, ResetBoot: w.resetBoot}, limit)
		w.failed = !wiped
		if wiped && !w.target.PowerOff {
			w.noteWiped()
		}
		if wiped || err != nil {
			return err
		}
	}
	return api.Errorf(api.WipeNotConfirmed, "%s accepted %d resets and ran none, so it is not wiped", w.result.Name, resetTries).
		WithHint("Talos ignores a reset during an upgrade or another sequence; see `talosctl events`, then retry")
}

func (w *wipe) noteWiped() {
	w.result.Wipe = api.WipeConfirmed
	if w.target.Setup != nil {
		for _, disk := range w.target.Setup.DataDisks {
			w.result.WipedDisks = append(w.result.WipedDisks, disk.String())
		}
	}
}

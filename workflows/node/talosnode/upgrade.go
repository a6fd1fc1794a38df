package talosnode

import (
	"cmp"
	"strings"
	"time"

	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/run"
)

// installerSettles is how many settle times an installer gets to finish once slipway has lost sight of it.
const installerSettles = 9

// Upgrade is the steps that give a node another Talos.
type Upgrade struct {
	// Needed is false if it runs that already.
	Needed bool
	// Pull comes before the drain, and Snapshot after it.
	Pull, Snapshot []run.Step
	Install        run.Step
}

// installation is an upgrade under way.
type installation struct {
	*Service
	talos.Installation
	limit time.Duration
	// tries counts the times that the installer may have run. begun is true from one of those until a boot has shown its result.
	tries            int
	begun, confirmed bool
}

// PlanUpgrade checks the jump, the kubelet and the extensions.
func (s *Service) PlanUpgrade(r *run.Run, in *api.MaintainInput, limit time.Duration) (upgrade Upgrade, err error) {
	if !s.Answers() {
		return upgrade, api.Errorf(api.MachineUnreachable, "%s cannot be upgraded: %s", s.Name, s.target.Describe()).
			WithHint("bring it back, as with `slipway node maintain %s --reboot`", s.Name)
	}
	plan, err := s.planRestart(r, in.Upgrade)
	// Someone's own image may be new although its version is not.
	namedCustom := plan.Custom && strings.Contains(in.Upgrade, "/") && !r.EarlierWork().Worked
	if err != nil || plan.Arrived(plan.Running) && !namedCustom {
		return upgrade, err
	}
	if plan.Wanted.Schematic != plan.Running.Schematic && !in.AllowSchematicChange {
		return upgrade, api.Errorf(api.UpgradeRefused, "%s runs %s, and the image is %s, so it may lose extensions", s.Name, plan.Running, plan.Wanted).
			WithHint("give only the version, which keeps them; or set allow_schematic_change")
	}
	if err := cmp.Or(talos.CheckJump(plan.Running.Version, plan.Wanted.Version, s.Kubelet, s.voter != nil), s.errPending(plan)); err != nil {
		return upgrade, err
	}
	if talos.IsOlder(plan.Wanted.Version, plan.Running.Version) && !in.AllowDowngrade {
		return upgrade, api.Errorf(api.UpgradeRefused, "%s runs Talos %s, which is newer than %s", s.Name, plan.Running.Version, plan.Wanted.Version).
			WithHint("check the version; to go back, pass --allow-downgrade (allow_downgrade: true)")
	}
	u := &installation{Service: s, Installation: talos.Installation{Restart: talos.Restart{Target: s.target, Upgrade: in.Upgrade}, Plan: plan}, limit: limit}
	upgrade = Upgrade{Needed: true, Install: run.Step{
		Name: "upgrade", Summary: "Upgrade " + s.Name + " to Talos " + plan.Wanted.Version + ", reboot it, and wait until it is back",
		Details: []string{"from: " + plan.Running.String(), "image: " + plan.Image}, Guard: s.requireConfigSaved, Do: u.do,
	}}
	if plan.Stages() {
		// As a guard, since it changes nothing that the node runs, and leaves nothing to undo.
		upgrade.Pull = []run.Step{{
			Name: "pull", Summary: "Have " + s.Name + " fetch the installer", Guard: run.Await(talos.Pull, s.Name+" to fetch the installer", u.Installation),
		}}
	}
	if s.voter == nil {
		return upgrade, nil
	}
	if !s.voter.CanSnapshot {
		return upgrade, talos.ErrNoSnapshotDir
	}
	upgrade.Snapshot = []run.Step{{Name: "snapshot", Summary: "Save an etcd snapshot before " + s.Name + " is upgraded", Do: func(r *run.Run) error {
		saved, err := run.Do(r, talos.Snapshot, talos.SnapshotRequest{Label: "before-upgrade-of-" + s.Name, Via: s.target.Via})
		if err == nil {
			s.out.Snapshots = append(s.out.Snapshots, saved)
		}
		return err
	}}}
	return upgrade, nil
}

// do runs the installer at most once a try, and never twice in one boot.
func (u *installation) do(r *run.Run) error {
	doubted := u.begun && !u.confirmed
	booted, err := u.installAndBoot(r)
	if doubted && !u.begun {
		// A person has asked for this try, and the boot has only now shown that the earlier one installed nothing.
		booted, err = u.installAndBoot(r)
	}
	if err != nil {
		return err
	}
	u.out.Worked = true
	return u.awaitCluster(r, booted, u.limit)
}

func (u *installation) installAndBoot(r *run.Run) (booted talos.Booted, err error) {
	name := u.Service.Name
	if !u.begun {
		u.confirmed, err = run.Wait(r, talos.Install, "the installer on "+name, u.Installation, run.Within(u.limit))
		if u.tries++; api.IsType(err, api.UpgradeFailed) && u.tries == 1 {
			return booted, run.Untouched(err)
		}
		if u.begun = !api.IsType(err, api.UpgradeFailed); err != nil {
			return booted, err
		}
	}
	switch booted, err = u.boot(r); {
	case err != nil || booted.BootID != u.target.BootID && u.Plan.Arrived(booted.Running):
		return booted, err
	case booted.BootID == u.target.BootID:
		err = api.Errorf(api.UpgradeFailed, "%s has not begun its upgrade", name).WithHint("`retry` asks again")
	default:
		err = api.Errorf(api.UpgradeFailed, "%s has come back with %s, and not with %s", name, booted.Running, u.Plan.Wanted).
			WithHint("it stays out of service. Read its log with `talosctl dmesg`; `retry` installs again, "+
				"or abandon the run and put it back as it is with `slipway node return %s`", name)
	}
	u.begun, u.sent, u.target.BootID = false, false, booted.BootID
	return booted, err
}

// boot returns the boot that follows the installer. Before 1.13, Talos starts it by itself, or runs on if it never got the call.
func (u *installation) boot(r *run.Run) (talos.Booted, error) {
	if !u.Plan.Stages() {
		return u.awaitBoot(r, talos.Booting{Target: u.target, NotBoot: u.target.BootID, Settles: installerSettles}, u.limit)
	}
	if !u.confirmed && !u.sent {
		if err := r.Sleep("an installer that was lost from sight to finish", installerSettles*r.Timing().Settle); err != nil {
			return talos.Booted{}, err
		}
	}
	return u.reboot(r, u.limit)
}

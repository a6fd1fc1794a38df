package talosnode

import (
	"cmp"
	"time"

	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/run"
)

// ignoredAfter is how many settle times a machine may run on after it was told to reboot.
const ignoredAfter = 3

// PlanReboot returns the step that reboots a node which answers, and waits until it is back.
func (s *Service) PlanReboot(r *run.Run, limit time.Duration) (run.Step, error) {
	plan, err := s.planRestart(r, "")
	return run.Step{
		Name: "reboot", Summary: "Reboot " + s.Name + ", and wait until it is back", Guard: s.requireConfigSaved,
		Do: func(r *run.Run) error {
			booted, err := s.reboot(r, limit)
			if err != nil {
				return err
			}
			if s.out.Worked = true; booted.Running != plan.Running {
				r.Warn("%s now runs %s, which someone had installed beside its %s", s.Name, booted.Running, plan.Running)
			}
			return s.awaitCluster(r, booted, limit)
		},
	}, cmp.Or(err, s.errPending(plan))
}

func (s *Service) planRestart(r *run.Run, upgrade string) (talos.RestartPlan, error) {
	plan, err := run.Do(r, talos.PlanRestart, talos.Restart{Target: s.target, Upgrade: upgrade})
	s.out.VersionBefore, s.out.Version = plan.Running.Version, plan.Running.Version
	return plan, err
}

func (s *Service) errPending(plan talos.RestartPlan) error {
	if !plan.Pending {
		return nil
	}
	return api.Errorf(api.ConfigPending, "%s has a staged or tried machine config, so a reboot would change what it runs with", s.Name).
		WithHint("settle that with `talosctl apply-config`; to activate a staged config, use hold and reboot the node yourself")
}

func (s *Service) requireConfigSaved(r *run.Run) error {
	if r.StepStarted() {
		return nil
	}
	plan, err := run.Do(r, talos.PlanRestart, talos.Restart{Target: s.target})
	return cmp.Or(err, s.errPending(plan))
}

// reboot returns once Talos is up in another boot. A retry sends the call again only if the first was seen to do nothing.
func (s *Service) reboot(r *run.Run, limit time.Duration) (talos.Booted, error) {
	if !s.sent {
		s.out.BootBefore = s.target.BootID
		if _, err := run.Do(r, talos.Reboot, s.target); err != nil {
			return talos.Booted{}, err
		}
		s.sent = true
	}
	booted, err := s.awaitBoot(r, talos.Booting{Target: s.target, NotBoot: s.target.BootID, Settles: ignoredAfter}, limit)
	if err == nil && booted.BootID == s.target.BootID {
		s.sent = false
		err = api.Errorf(api.NotBack, "%s was told to reboot, and runs on in the same boot", s.Name).WithHint("`retry` tells it again")
	}
	return booted, err
}

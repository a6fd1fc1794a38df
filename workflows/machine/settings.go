package machine

import (
	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/workflows/run"
)

// changeSettings gives the machine those of the settings that it lacks.
func (m *Machine) changeSettings(wanted maas.Wanted) []run.Step {
	changes := m.Diff(wanted)
	if len(changes) == 0 {
		return nil
	}
	var details []string
	for _, change := range changes {
		details = append(details, change.String())
	}
	name, known := m.Name(), m.SystemID != ""
	request := func() maas.SettingChanges { return maas.SettingChanges{SystemID: m.SystemID, Changes: changes} }
	step := run.Step{
		Name: "change-settings", Summary: "Change the settings of " + name + " in MAAS", Details: details,
		Leftover: name + " may have this run's settings in MAAS",
		Do:       func(r *run.Run) error { return m.reportStatus(r, m.setRow(run.Do(r, maas.ChangeSettings, request()))) },
		Undo:     func(r *run.Run) error { return m.reportStatus(r, m.setRow(run.Do(r, maas.RevertSettings, request()))) },
	}
	if !known {
		// MAAS gives a new row the site's defaults, which the plan could not see.
		step.Resolve = func(r *run.Run) error {
			if !r.StepStarted() {
				changes = m.Diff(wanted)
			}
			return nil
		}
	}
	return []run.Step{step}
}

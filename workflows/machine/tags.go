package machine

import (
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Tag gives the machine those of the tags that it lacks.
func (m *Machine) Tag(tags []string) []run.Step {
	missing := slices.Compact(slices.Sorted(slices.Values(tags)))
	missing = slices.DeleteFunc(missing, func(tag string) bool { return slices.Contains(m.Tags, tag) })
	if len(missing) == 0 {
		return nil
	}
	list := strings.Join(missing, ", ")
	tagging := func() maas.Tagging { return maas.Tagging{SystemID: m.SystemID, Tags: missing} }
	return []run.Step{{
		Name: "tag", Summary: "Tag " + m.Name() + " with " + list,
		Leftover: m.Name() + " may have the tags " + list,
		Do:       run.CallWith(maas.Tag, tagging),
		Undo: func(r *run.Run) error {
			r.Warn("any of the tags %s that MAAS did not have stay defined, since another machine may use them", list)
			return run.CallWith(maas.Untag, tagging)(r)
		},
	}}
}

// Untag takes off the machine those of the tags that it has.
func (m *Machine) Untag(tags []string) []run.Step {
	present := slices.DeleteFunc(slices.Sorted(slices.Values(m.Tags)), func(tag string) bool { return !slices.Contains(tags, tag) })
	if len(present) == 0 {
		return nil
	}
	list, tagging := strings.Join(present, ", "), maas.Tagging{SystemID: m.SystemID, Tags: present}
	return []run.Step{{
		Name: "untag", Summary: "Take the tags " + list + " off " + m.Name(),
		Leftover: m.Name() + " may lack the tags " + list,
		Do:       run.Call(maas.Untag, tagging),
		Undo:     run.Call(maas.Tag, tagging),
	}}
}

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

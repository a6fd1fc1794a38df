package layout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/api"
)

// matchDisks returns the keys of the disks that a selector picks.
func (r *resolver) matchDisks(field string, m api.DiskMatch) ([]string, error) {
	disks := where(r.found.Disks(), func(d Device) bool {
		return (m.Serial == "" || strings.EqualFold(m.Serial, strings.TrimSpace(d.Serial))) &&
			(m.IDPath == "" || m.IDPath == d.IDPath) &&
			(m.Model == "" || strings.EqualFold(m.Model, strings.TrimSpace(d.Model))) &&
			d.Size >= int64(m.MinSize) && (m.MaxSize == 0 || d.Size <= int64(m.MaxSize)) &&
			len(without(m.Tags, d.Tags)) == 0 && (m.Boot == nil || *m.Boot == d.Boot)
	})
	if bySize := func(a, b Device) int { return cmp.Compare(a.Size, b.Size) }; len(disks) > 0 && (m.Smallest || m.Largest) {
		extreme := slices.MinFunc(disks, bySize)
		if m.Largest {
			extreme = slices.MaxFunc(disks, bySize)
		}
		disks = where(disks, func(d Device) bool { return d.Size == extreme.Size })
	}
	switch {
	case len(disks) == 0:
		return nil, api.Errorf(api.HardwareMismatch, "%s: no disk matches. %s", field, r.found.describeDisks())
	case len(disks) > 1 && !m.All:
		return nil, api.Errorf(api.HardwareMismatch, "%s: %d disks match, where one is needed. %s", field, len(disks), r.found.describeDisks()).
			WithHint("narrow the match, or set all: true to mean every one of them")
	}
	var keys []string
	for _, d := range disks {
		if keys = append(keys, d.Key); !d.HasIdentity() {
			r.warnings = append(r.warnings, fmt.Sprintf("%s is %s, whose serial is empty or repeated, so a re-commission cannot find it again", field, d.Name))
		}
	}
	return keys, nil
}

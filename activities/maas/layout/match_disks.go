package layout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/api"
)

// matchDisks returns the keys of the disks that a selector picks from those that are not taken.
func (r *resolver) matchDisks(field string, m api.DiskMatch, taken []string) ([]string, error) {
	disks := where(r.found.Disks(), func(d Device) bool {
		return (m.Serial == "" || strings.EqualFold(m.Serial, strings.TrimSpace(d.Serial))) &&
			(m.IDPath == "" || m.IDPath == d.IDPath) &&
			(m.Model == "" || strings.EqualFold(m.Model, strings.TrimSpace(d.Model))) &&
			d.Size >= int64(m.MinSize) && (m.MaxSize == 0 || d.Size <= int64(m.MaxSize)) &&
			len(without(m.Tags, d.Tags)) == 0 && (m.Boot == nil || *m.Boot == d.Boot) && !slices.Contains(taken, d.Key)
	})
	rank := func(d Device) int64 {
		switch {
		case m.Smallest:
			return d.Size
		case m.Largest:
			return -d.Size
		default:
			return 0
		}
	}
	// A disk's key is its serial, the one order that a re-commission keeps.
	slices.SortFunc(disks, func(a, b Device) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Key, b.Key)) })
	needed := max(m.Count, 1)
	var tied []Device // with the last that is needed
	if len(disks) >= needed {
		last := rank(disks[needed-1])
		disks = where(disks, func(d Device) bool { return rank(d) <= last })
		tied = where(disks, func(d Device) bool { return rank(d) == last })
	}
	switch {
	case len(disks) == 0:
		return nil, api.Errorf(api.HardwareMismatch, "%s: no disk matches%s. %s", field, besides(taken), r.found.describeDisks())
	case len(disks) < needed:
		return nil, api.Errorf(api.HardwareMismatch, "%s: needs %d disks that match, but finds %d%s. %s", field, needed, len(disks), besides(taken), r.found.describeDisks())
	case m.Count > 0 && len(disks) > needed && slices.ContainsFunc(tied, func(d Device) bool { return !d.HasIdentity() }):
		return nil, api.Errorf(api.HardwareMismatch, "%s: %d disks match, and with an empty or repeated serial they have no order that a re-commission keeps. %s", field, len(disks), r.found.describeDisks()).
			WithHint("narrow the match by size, model or boot, or set count: %d", len(disks))
	case m.Count > 0:
		disks = disks[:needed]
	case len(disks) > 1 && !m.All && !m.Rest:
		return nil, api.Errorf(api.HardwareMismatch, "%s: %d disks match, where one is needed. %s", field, len(disks), r.found.describeDisks()).
			WithHint("narrow the match, or set count: 1 for the first by serial, or all: true for every one of them")
	}
	var keys []string
	for _, d := range disks {
		if keys = append(keys, d.Key); !d.HasIdentity() {
			r.warnings = append(r.warnings, fmt.Sprintf("%s is %s, whose serial is empty or repeated, so a re-commission cannot find it again", field, d.Name))
		}
	}
	return keys, nil
}

// errOverlap refuses two entries that both fill a disk, with the edit that parts them.
func (r *resolver) errOverlap(disks []api.Disk, earlier, later int, key string) error {
	err := api.Errorf(api.HardwareMismatch, "layout.disks[%d] and layout.disks[%d] both match %s. %s", earlier, later, key, r.found.describeDisks())
	for _, i := range []int{later, earlier} {
		if disks[i].Match.All {
			return err.WithHint("in layout.disks[%d].match, replace all: true with rest: true, to mean the disks that no other entry picks", i)
		}
	}
	return err.WithHint("narrow one match, or add rest: true to layout.disks[%d].match, to pick from the disks that no other entry does", later)
}

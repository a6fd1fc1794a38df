package api

import (
	"fmt"
	"regexp"
	"strings"
)

// Layout is a machine's network and storage configuration. It names hardware
// by what a re-commission cannot change. What it leaves out is left as it is.
type Layout struct {
	Interfaces []NIC    `json:"interfaces,omitempty" jsonschema:"Physical network cards."`
	Bonds      []Bond   `json:"bonds,omitempty"`
	VLANs      []VLAN   `json:"vlans,omitempty"`
	Bridges    []Bridge `json:"bridges,omitempty"`

	StorageLayout *StorageLayout `json:"storage_layout,omitempty" jsonschema:"One of MAAS's named layouts. It replaces what is on every disk; disks then adds to it."`
	Disks         []Disk         `json:"disks,omitempty" jsonschema:"Physical disks."`
	RAIDs         []RAID         `json:"raids,omitempty"`
	VolumeGroups  []VolumeGroup  `json:"volume_groups,omitempty"`
}

// HasNetwork reports whether the layout says anything about the network.
func (l *Layout) HasNetwork() bool {
	return l != nil && len(l.Interfaces)+len(l.Bonds)+len(l.VLANs)+len(l.Bridges) > 0
}

// HasStorage reports whether the layout says anything about storage.
func (l *Layout) HasStorage() bool {
	return l != nil && (l.StorageLayout != nil || len(l.Disks)+len(l.RAIDs)+len(l.VolumeGroups) > 0)
}

func (l *Layout) validate(problems *Problems) {
	if l == nil {
		return
	}
	if !l.HasNetwork() && !l.HasStorage() {
		problems.Addf("layout", "is empty; list interfaces or disks in it, or remove it")
	}
	l.validateNetwork(problems)
	l.validateStorage(problems)
}

// item is the path of an entry in one of a layout's lists.
func item(list string, i int) string { return fmt.Sprintf("layout.%s[%d]", list, i) }

var deviceName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.+-]*$`)

// names checks that devices have usable names, and no two the same.
type names map[string]bool

func (taken names) claim(field, name string, problems *Problems) {
	switch {
	case name == "":
		problems.Addf(field, "is required")
	case !deviceName.MatchString(name):
		problems.Addf(field, "%q must start with a letter, and hold only letters, digits, dots, hyphens and underscores", name)
	case taken[name]:
		problems.Addf(field, "%q is used twice; rename one", name)
	}
	taken[name] = true
}

// claimInterface adds Linux's limits on the name of a network interface.
func (taken names) claimInterface(field, name string, problems *Problems) {
	const longest = 15
	if len(name) > longest || strings.Contains(name, "+") {
		problems.Addf(field, "%q must be at most %d letters, digits, dots, hyphens and underscores", name, longest)
		return
	}
	taken.claim(field, name, problems)
}

package maas

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/sandbox/rack"
)

// The parameters of the wipe script.
const (
	secureErase = "secure_erase"
	quickErase  = "quick_erase"
)

// wiper is one run of MAAS's wipe script. Its output is the only sign that a
// disk was left out, failed, or got a weaker method.
type wiper struct {
	strings.Builder
	secure, quick, frozen bool
}

// wipe erases a server's disks, and reports whether the script exited with 0.
func (s *Server) wipe(n *node, server rack.Server, switches map[string]bool, f Faults) (output string, ok bool) {
	w := &wiper{frozen: f.NoSecureErase}
	// The runner passes the flag of every parameter that is there, even a false one.
	_, w.secure = switches[secureErase]
	_, w.quick = switches[quickErase]

	drives := n.drivesByName(server)
	names := where(slices.SortedFunc(maps.Keys(drives), kernelOrder), func(name string) bool { return !server.Disks[drives[name]].ReadOnly })
	fmt.Fprintf(&w.Builder, "%s to be wiped.\n", strings.Join(names, ", "))
	if w.quick {
		w.WriteString("No bcache detected, skipping\n")
	}
	var used rack.Erasure
	for _, name := range names {
		i := drives[name]
		how := w.wipeDisk(name, f.EraseFails || f.DiskUnwritable && i == 1)
		if how != rack.NotErased {
			s.rack.Update(server.Index, func(v *rack.Server) { v.Disks[i].HasData, v.Disks[i].Erased = false, how })
		} else if !w.quick || f.EraseFails {
			return w.String() + "OSError: [Errno 5] Input/output error\n", false
		}
		used = cmp.Or(used, how)
	}
	n.erases = append(n.erases, used)
	return w.String() + "All disks have been successfully wiped.\n", true
}

func (w *wiper) wipeDisk(name string, unwritable bool) rack.Erasure {
	say := func(lines ...string) {
		for _, line := range lines {
			fmt.Fprintf(&w.Builder, "%s: %s\n", name, line)
		}
	}
	switch {
	case !w.secure:
	case w.frozen:
		say("not using secure erase; drive is currently frozen.")
	case unwritable:
		say("failed to be securely erased: [Errno 5] Input/output error")
	default:
		say("successfully securely erased.")
		return rack.SecureErase
	}
	switch {
	case w.quick && unwritable:
		say("starting quick wipe.", "wipefs failed (1)", "OS error while wiping beginning/end of disk (Input/output error)", "failed to be quickly wiped.")
		return rack.NotErased
	case w.quick:
		say("starting quick wipe.", "successfully quickly wiped.")
		return rack.QuickErase
	case unwritable:
		say("started zeroing.")
		return rack.NotErased
	default:
		say("started zeroing.", "successfully zeroed.")
		return rack.FullErase
	}
}

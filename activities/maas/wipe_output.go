package maas

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/api"
)

// The lines of MAAS's wipe script. It passes, and ends by calling all disks wiped, whatever they say.
var (
	// wipeList leaves out a disk that is read-only or was not found.
	wipeList   = regexp.MustCompile(`(?m)^(.*) to be wiped\.\r?$`)
	wipeFailed = regexp.MustCompile(`(?m)^(\S+): (failed to be quickly wiped|wipefs failed|OS error while wiping)`)
	// wipeDone is in order of strength, weakest first.
	wipeDone = []struct {
		erase api.Erase
		line  *regexp.Regexp
	}{
		{api.EraseQuick, regexp.MustCompile(`(?m)^(\S+): successfully quickly wiped`)},
		{api.EraseFull, regexp.MustCompile(`(?m)^(\S+): successfully zeroed`)},
		{api.EraseSecure, regexp.MustCompile(`(?m)^(\S+): successfully securely erased`)},
		{api.EraseSecure, regexp.MustCompile(`(?m)^Secure erase was successful on NVMe drive (\w+)`)},
	}
)

// wipesOf returns what the script said of each device that it took up.
func wipesOf(output string) (wipes []api.DeviceWipe) {
	list := wipeList.FindStringSubmatch(output)
	if list == nil {
		return nil
	}
	for name := range strings.FieldsSeq(strings.ReplaceAll(list[1], ",", " ")) {
		wipes = append(wipes, wipeOf(output, name))
	}
	return wipes
}

func wipeOf(output, name string) api.DeviceWipe {
	about := func(line *regexp.Regexp) []string {
		for _, match := range line.FindAllStringSubmatch(output, -1) {
			if match[1] == name {
				return match
			}
		}
		return nil
	}
	if failure := about(wipeFailed); failure != nil {
		return api.DeviceWipe{Name: name, Result: api.DiskFailed, Note: failure[2]}
	}
	for _, done := range wipeDone {
		if about(done.line) != nil {
			return api.DeviceWipe{Name: name, Result: api.DiskErased, Method: done.erase}
		}
	}
	return api.DeviceWipe{Name: name, Result: api.DiskUnconfirmed, Note: "the wipe script does not say that it was erased"}
}

// readWipe returns the weakest method that any disk got, and says of each disk that is not accounted for why not.
func readWipe(output string, disks []api.DiskReceipt) (weakest api.Erase, left []string) {
	label := func(name string) string {
		if i := slices.IndexFunc(disks, func(d api.DiskReceipt) bool { return d.Name == name }); i >= 0 && disks[i].Serial != "" {
			return fmt.Sprintf("%s (serial %s when it was commissioned)", name, disks[i].Serial)
		}
		return name
	}
	var listed []string
	var methods []api.Erase
	for _, wipe := range wipesOf(output) {
		listed, methods = append(listed, wipe.Name), append(methods, wipe.Method)
		if wipe.Result != api.DiskErased {
			left = append(left, label(wipe.Name)+": "+wipe.Note)
		}
	}
	for _, name := range unlisted(disks, listed) {
		left = append(left, label(name)+": the wipe script did not find it, or found it read-only")
	}
	for _, done := range wipeDone {
		if slices.Contains(methods, done.erase) {
			return done.erase, left
		}
	}
	return api.EraseNone, left
}

// unlisted names the disks that the script did not take up. Names can shift from
// one boot to the next, so an unknown one stands in for a missing one on the same bus.
func unlisted(disks []api.DiskReceipt, listed []string) (missing []string) {
	strangers := slices.DeleteFunc(slices.Clone(listed), func(name string) bool {
		return slices.ContainsFunc(disks, func(d api.DiskReceipt) bool { return d.Name == name })
	})
	bus := func(name string) string { return name[:min(len(name), 2)] }
	for _, disk := range disks {
		if slices.Contains(listed, disk.Name) {
			continue
		}
		if i := slices.IndexFunc(strangers, func(name string) bool { return bus(name) == bus(disk.Name) }); i >= 0 {
			strangers = slices.Delete(strangers, i, i+1)
		} else {
			missing = append(missing, disk.Name)
		}
	}
	return missing
}

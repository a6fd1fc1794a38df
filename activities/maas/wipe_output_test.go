package maas

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-dev/slipway/api"
)

func TestEveryDiskMustBeAccountedFor(t *testing.T) {
	disks := []api.DiskReceipt{{Name: "sda", Serial: "A"}, {Name: "nvme0n1", Serial: "N"}}
	const list, secure = "sda, nvme0n1 to be wiped.\n", "sda: successfully securely erased.\n"
	const nvme = "Secure erase was successful on NVMe drive nvme0n1\n"
	for name, c := range map[string]struct {
		output  string
		weakest api.Erase
		left    string
	}{
		"both secure, beside a RAID":     {list + "raid md0: filesystem successfully quickly wiped.\n" + secure + nvme, api.EraseSecure, ""},
		"one falls back on zeros":        {list + secure + "nvme0n1: successfully zeroed (using write-zeroes).\n", api.EraseFull, ""},
		"one falls back on quick":        {list + "sda: failed to be securely erased: frozen\nsda: successfully quickly wiped.\n" + nvme, api.EraseQuick, ""},
		"a name has shifted":             {"sdb, nvme0n1 to be wiped.\nsdb: successfully zeroed.\n" + nvme, api.EraseFull, ""},
		"one fails":                      {list + "sda: failed to be quickly wiped.\n" + nvme, api.EraseSecure, "sda (serial A"},
		"one fails, and is called wiped": {list + "sda: OS error while wiping beginning/end of disk (EIO)\nsda: successfully quickly wiped.\n" + nvme, api.EraseSecure, "OS error"},
		"one is not spoken of again":     {list + secure, api.EraseSecure, "nvme0n1 (serial N"},
		"a stick hides a missing drive":  {"sda, sdb to be wiped.\n" + secure + "sdb: successfully zeroed.\n", api.EraseFull, "nvme0n1 (serial N"},
		"no output":                      {"", api.EraseNone, "sda (serial A"},
	} {
		t.Run(name, func(t *testing.T) {
			weakest, left := readWipe(c.output+"All disks have been successfully wiped.\n", disks)
			assert.Equal(t, c.weakest, weakest)
			assert.Equal(t, c.left == "", len(left) == 0, left)
			assert.Contains(t, strings.Join(left, "; "), c.left)
		})
	}
}

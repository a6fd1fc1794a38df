package identity

import (
	"encoding/hex"
	"slices"
	"strings"
)

// Key is one mark, in the spelling that all its spellings share.
type Key struct{ kind, value string }

// Keys are for an index: Compare finds neither proof nor doubt between two machines that have no key in common.
func Keys(m Marks) []Key {
	keys := []Key{{"name", shortName(m.Name)}}
	if HasUUID(m) {
		keys = append(keys, Key{"uuid", canonicalUUID(m.UUID)})
	}
	for _, mac := range m.MACs {
		if mac = canonicalMAC(mac); mac != "" {
			keys = append(keys, Key{"mac", mac})
		}
	}
	for _, address := range m.Addresses {
		if address = canonicalAddress(address); address != "" {
			keys = append(keys, Key{"address", address})
		}
	}
	return keys
}

// canonicalUUID is the lesser of the two byte orders that SameUUID allows.
func canonicalUUID(uuid string) string {
	raw, err := hex.DecodeString(strings.ReplaceAll(uuid, "-", ""))
	if err != nil || len(raw) != 16 {
		return strings.ToLower(uuid)
	}
	asGiven := string(raw)
	swapByteOrder(raw)
	return min(asGiven, string(raw))
}

func swapByteOrder(uuid []byte) {
	slices.Reverse(uuid[:4])
	slices.Reverse(uuid[4:6])
	slices.Reverse(uuid[6:8])
}

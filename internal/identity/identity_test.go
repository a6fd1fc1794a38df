package identity_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-dev/slipway/internal/identity"
)

func TestCompare(t *testing.T) {
	const uuid, otherUUID = "00112233-4455-6677-8899-aabbccddeeff", "99999999-4455-6677-8899-aabbccddeeff"
	machine := identity.Marks{Name: "node01", UUID: uuid, MACs: []string{"52:54:00:00:00:01"}, Addresses: []string{"192.0.2.7", "2001:db8::7", "127.0.0.1", "fe80::1"}}
	address, otherMAC := []string{"192.0.2.7"}, []string{"52:54:00:00:00:02"}
	for name, c := range map[string]struct {
		node         identity.Marks
		proof, doubt bool
	}{
		"a UUID in upper case":            {identity.Marks{UUID: "00112233-4455-6677-8899-AABBCCDDEEFF"}, true, false},
		"a UUID in the other byte order":  {identity.Marks{UUID: "33221100-5544-7766-8899-aabbccddeeff"}, true, false},
		"a UUID that firmware repeats":    {identity.Marks{UUID: uuid, MACs: otherMAC}, false, false},
		"a MAC, whatever the UUID":        {identity.Marks{UUID: otherUUID, MACs: []string{"52-54-00-00-00-01"}}, true, false},
		"an address":                      {identity.Marks{Addresses: address}, true, false},
		"an address, spelt otherwise":     {identity.Marks{Addresses: []string{"2001:DB8:0::7"}}, true, false},
		"an address beside filler":        {identity.Marks{UUID: "00000000-0000-0000-0000-000000000000", MACs: []string{""}, Addresses: address}, true, false},
		"an address on other hardware":    {identity.Marks{UUID: otherUUID, Addresses: address}, false, false},
		"an address behind another MAC":   {identity.Marks{MACs: otherMAC, Addresses: address}, false, true},
		"addresses that every host has":   {identity.Marks{Addresses: []string{"127.0.0.1", "fe80::1", ""}}, false, false},
		"a name":                          {identity.Marks{Name: "Node01.example"}, false, true},
		"a name and address, but no UUID": {identity.Marks{Name: "node01", UUID: otherUUID, Addresses: address}, false, true},
		"nothing":                         {identity.Marks{Name: "node010"}, false, false},
	} {
		match := identity.Compare(machine, c.node)
		assert.Equal(t, []bool{c.proof, c.doubt}, []bool{match.Proof != "", match.Doubt != ""}, "%s: %+v", name, match)
		assert.Equal(t, c.proof, identity.Compare(c.node, machine).Proof != "", "%s, the other way round", name)
	}
	assert.Zero(t, identity.Compare(identity.Marks{}, identity.Marks{}))
}

func TestAPlaceholderUUIDNeitherProvesNorContradicts(t *testing.T) {
	for _, uuid := range []string{"03000200-0400-0500-0006-000700080009", "00020003-0004-0005-0006-000700080009", "FEFEFEFE-FEFE-FEFE-FEFE-FEFEFEFEFEFE"} {
		board := identity.Marks{UUID: uuid}
		assert.Zero(t, identity.Compare(board, board), uuid)
		assert.Zero(t, identity.Compare(board, identity.Marks{UUID: "00112233-4455-6677-8899-aabbccddeeff"}), uuid)
	}
}

package talos_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/slipway-dev/slipway/activities/talos"
	"github.com/slipway-dev/slipway/api"
)

func hasMajority(members []talos.Member) bool {
	margin := 0
	for _, m := range members {
		if m.Healthy {
			margin++
		} else if !m.Learner {
			margin--
		}
	}
	return margin > 0
}

func without(members []talos.Member, id string) []talos.Member {
	return slices.DeleteFunc(slices.Clone(members), func(m talos.Member) bool { return m.ID == id })
}

// someOrderIsSafe tries every order of removal for one that has a majority throughout.
func someOrderIsSafe(members []talos.Member, ids []string) bool {
	return hasMajority(members) && (len(ids) == 0 || slices.ContainsFunc(ids, func(id string) bool {
		return someOrderIsSafe(without(members, id), slices.DeleteFunc(slices.Clone(ids), func(other string) bool { return other == id }))
	}))
}

func TestRemoveAllowsExactlyTheSafeRequests(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var e talos.Etcd
		var unhealthy, healthy []string
		for i := range rapid.IntRange(1, 7).Draw(t, "size") {
			state := rapid.SampledFrom([]string{"healthy", "healthy", "healthy", "dead", "learner"}).Draw(t, "state")
			m := talos.Member{ID: fmt.Sprint(i), Name: fmt.Sprint("cp-", i), Healthy: state == "healthy", Learner: state == "learner"}
			e.Members = append(e.Members, m)
			if leaves := rapid.Bool().Draw(t, "leaves"); leaves && m.Healthy {
				healthy = append(healthy, m.ID)
			} else if leaves {
				unhealthy = append(unhealthy, m.ID)
			}
		}
		ids := slices.Concat(unhealthy, healthy)
		rest, err := e.Remove(ids...)
		require.Equal(t, someOrderIsSafe(e.Members, ids), err == nil, "%v", err)
		if err != nil {
			require.Equal(t, !hasMajority(e.Members), api.IsType(err, api.QuorumLost))
			return
		}

		// The workflow's order, the unhealthy first, passes the check before each single removal too.
		for _, id := range ids {
			e, err = e.Remove(id)
			require.NoError(t, err)
			require.True(t, hasMajority(e.Members))
		}
		require.Equal(t, rest, e)

		oneMoreFails := slices.Clone(rest.Members)
		oneMoreFails[slices.IndexFunc(oneMoreFails, func(m talos.Member) bool { return m.Healthy })].Healthy = false
		require.Equal(t, !hasMajority(oneMoreFails), rest.NoToleranceWarning() != "")
	})
}

func TestMemberOfNeedsMoreThanANameOrAnAddress(t *testing.T) {
	e := talos.Etcd{Members: []talos.Member{
		{ID: "a", Name: "CP_1", Addresses: []string{"10.0.0.1"}},
		{ID: "b", Name: "cp-2", Addresses: []string{"10.9.0.2"}, MachineID: "two"},
		{ID: "c", Addresses: []string{"10.0.0.3"}},
	}}
	for name, c := range map[string]struct {
		machine talos.Machine
		want    string
	}{
		"a dead one by name and address":    {talos.Machine{Nodename: "cp-1.example.com", Address: "10.0.0.1"}, "a"},
		"a live one on a network apart":     {talos.Machine{Nodename: "renamed", Address: "10.0.0.2", MachineID: "two"}, "b"},
		"one that never started by address": {talos.Machine{Nodename: "cp-3", Address: "10.0.0.3"}, "c"},
		"the name alone":                    {talos.Machine{Nodename: "cp-1", Address: "10.0.0.9"}, "doubt"},
		"the address alone":                 {talos.Machine{Nodename: "cp-9", Address: "10.0.0.1"}, "doubt"},
		"another installation's":            {talos.Machine{Nodename: "cp-2", Address: "10.9.0.2", MachineID: "old"}, "doubt"},
		"a name that only starts alike":     {talos.Machine{Nodename: "cp-10", Address: "10.0.0.10"}, "none"},
	} {
		got := "none"
		if member, err := e.MemberOf(c.machine); api.IsType(err, api.IdentityMismatch) {
			got = "doubt"
		} else if member != nil {
			got = member.ID
		}
		assert.Equal(t, c.want, got, name)
	}
}

func TestHardwareDistrustsFirmware(t *testing.T) {
	const blank = "00000000-0000-0000-0000-000000000000"
	for name, c := range map[string]struct {
		a, b        talos.Hardware
		same, known bool
	}{
		"a UUID in another case":      {talos.Hardware{UUID: "AB-12"}, talos.Hardware{UUID: "ab-12"}, true, true},
		"one UUID on two machines":    {talos.Hardware{UUID: "12", MACs: []string{"a"}}, talos.Hardware{UUID: "12", MACs: []string{"b"}}, false, true},
		"no UUID, but a common NIC":   {talos.Hardware{UUID: blank, MACs: []string{"a", "b"}}, talos.Hardware{UUID: blank, MACs: []string{"b"}}, true, true},
		"nothing to tell either by":   {talos.Hardware{UUID: blank}, talos.Hardware{UUID: blank}, false, false},
		"a NIC moved to another host": {talos.Hardware{UUID: "12", MACs: []string{"a"}}, talos.Hardware{UUID: "34", MACs: []string{"a"}}, false, true},
	} {
		same, known := c.a.Compare(c.b)
		assert.Equal(t, []bool{c.same, c.known}, []bool{same, known}, name)
	}
}

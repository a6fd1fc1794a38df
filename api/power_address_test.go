package api_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-dev/slipway/api"
)

func TestPowerTargetsOverlapHoweverTheyAreSpelt(t *testing.T) {
	type p = api.PowerParameters
	for _, c := range []struct {
		a, b    p
		overlap bool
	}{
		{p{Address: "198.18.0.8"}, p{Address: "HTTPS://198.018.000.008:443/"}, true},
		{p{Address: "2001:db8::8"}, p{Address: "[2001:DB8:0::0008]:623"}, true},
		{p{Address: "bmc8.example"}, p{Address: "BMC8.example", NodeID: "1"}, true},
		{p{Address: "qemu+ssh://a@kvm/system", ID: "vm"}, p{Address: "qemu+ssh://b@kvm/system", ID: "vm"}, true},
		{p{Address: "lxd:8443", InstanceName: "vm"}, p{Address: "https://lxd:8443", InstanceName: "vm", Project: "default"}, true},
		{p{Address: "198.18.0.8"}, p{Address: "198.18.0.80"}, false},
		{p{Address: "198.18.0.8:6230"}, p{Address: "198.18.0.8:6231"}, false},
		{p{Address: "198.18.0.8", NodeID: "1"}, p{Address: "198.18.0.8", NodeID: "2"}, false},
		{p{}, p{}, false},
	} {
		assert.Equal(t, c.overlap, c.a.Target().Overlaps(c.b.Target()), "%v and %v", c.a.Target(), c.b.Target())
	}
}

func TestMachinesMayShareAWebhook(t *testing.T) {
	hook := api.PowerParameters{OnURI: "http://198.18.0.14/on"}
	assert.False(t, hook.Target().Overlaps(hook.Target()))
}

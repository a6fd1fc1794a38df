package api_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-dev/slipway/api"
)

func TestPowerTargetsOverlapHoweverTheyAreSpelt(t *testing.T) {
	at := api.NewPowerTarget
	for _, c := range []struct {
		a, b    api.PowerTarget
		overlap bool
	}{
		{at("198.18.0.8"), at("HTTPS://198.018.000.008:443/"), true},
		{at("2001:db8::8"), at("[2001:DB8:0::0008]:623"), true},
		{at("bmc8.example"), at("BMC8.example", "1"), true},
		{at("qemu+ssh://a@kvm/system", "vm"), at("qemu+ssh://b@kvm/system", "vm"), true},
		{at("lxd:8443", "default", "vm"), at("https://lxd:8443", "default", "vm"), true},
		{at("pve", "109"), at("https://pve:8006/", "109"), true},
		{at("esx", "vm", ""), at("esx", "vm", "4231"), true},
		{at("hmc", "p9", "1"), at("hmc", "p9", "2"), false},
		{at("pve", "a/b"), at("pve", "a"), false},
		{at("198.18.0.8"), at("198.18.0.80"), false},
		{at("198.18.0.8:6230"), at("198.18.0.8:6231"), false},
		{at("198.18.0.8", "1"), at("198.18.0.8", "2"), false},
		{at(""), at(""), false},
	} {
		assert.Equal(t, c.overlap, c.a.Overlaps(c.b), "%v and %v", c.a, c.b)
	}
}

func TestMachinesMayShareAWebhook(t *testing.T) {
	hook := api.PowerParameters{OnURI: "http://198.18.0.14/on"}
	assert.False(t, hook.Target().Overlaps(hook.Target()))
}

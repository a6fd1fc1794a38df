package talos

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWantsOfEachStyleOfConfig(t *testing.T) {
	documents, _, err := parseConfig(`machine:
  install: {disk: /dev/sda, diskSelector: {size: 4GB}}
  network:
    interfaces:
      - {interface: eth0, cidr: 192.0.2.1/24, vlans: [{addresses: ["2001:DB8::1/64", "fe80::1/64"]}]}
      - {interface: lo, addresses: [192.0.2.53/32]}
      - {interface: eth1, ignore: true, addresses: [192.0.2.9/24]}
---
{kind: BondConfig, name: bond0, addresses: [{address: 192.0.2.2/24}]}
---
{kind: DummyLinkConfig, name: anycast, addresses: [{address: 192.0.2.53/32}]}
---
{kind: UnattendedInstallConfig, installer: {image: "factory.talos.dev/metal-installer/` + plainSchematic + `:v1.14.0"}}
`)
	require.NoError(t, err)
	assert.Equal(t, &Wants{Release: &Release{Version: "v1.14.0"}, Addresses: []string{"192.0.2.1", "2001:db8::1", "192.0.2.2"}}, wantsOf(documents))
}

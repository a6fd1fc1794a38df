package talos_test

import (
	"crypto/tls"
	"testing"
	"time"

	machineapi "github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/client"
	clientconfig "github.com/siderolabs/talos/pkg/machinery/client/config"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/slipway-dev/slipway/sandbox"
	"github.com/slipway-dev/slipway/sandbox/kube"
	"github.com/slipway-dev/slipway/sandbox/talos"
)

// These tests make the mistakes that slipway must not, to show that the simulator punishes them.

type site struct {
	*sandbox.Sandbox
	t *testing.T
}

func newSite(t *testing.T) site {
	t.Parallel()
	box, err := sandbox.Start(t.Context(), sandbox.Options{Dir: t.TempDir(), Phase: 20 * time.Millisecond, Systems: []string{"talos"}})
	require.NoError(t, err)
	t.Cleanup(box.Close)
	return site{box, t}
}

func (s site) dial(name, role string) *client.Client {
	config, err := clientconfig.FromBytes(s.Talos.Talosconfig(role, name))
	require.NoError(s.t, err)
	options := []client.OptionFunc{client.WithConfig(config)}
	if role == "" {
		options = append(options, client.WithTLSConfig(&tls.Config{InsecureSkipVerify: true}))
	}
	c, err := client.New(s.t.Context(), options...)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = c.Close() })
	return c
}

func (s site) until(holds func() bool) {
	s.t.Helper()
	require.Eventually(s.t, holds, time.Minute, 2*time.Millisecond)
}

func wipeState(graceful bool) *machineapi.ResetRequest {
	return &machineapi.ResetRequest{
		Graceful: graceful, Reboot: true,
		SystemPartitionsToWipe: []*machineapi.ResetPartitionSpec{{Label: "STATE", Wipe: true}, {Label: "EPHEMERAL", Wipe: true}},
	}
}

func TestRolesAndForwarding(t *testing.T) {
	s := newSite(t)
	assert.Equal(t, codes.PermissionDenied, client.StatusCode(s.dial("w-1", "os:operator").ResetGeneric(t.Context(), wipeState(false))))
	_, err := s.dial("w-1", "os:reader").Version(client.WithNode(t.Context(), "198.19.250.1"))
	assert.ErrorContains(t, err, "no request forwarding")
	_, err = s.dial("cp-1", "os:reader").EtcdStatus(client.WithNode(t.Context(), "198.19.250.11"))
	assert.Equal(t, codes.Unimplemented, client.StatusCode(err))
	_, err = s.dial("w-1", "").Version(t.Context())
	assert.Equal(t, codes.Unavailable, client.StatusCode(err), "a configured machine wants a client certificate")

	s.Talos.Wipe("w-1")
	_, err = s.dial("w-1", "os:admin").Version(t.Context())
	assert.ErrorContains(t, err, "certificate signed by unknown authority")
	assert.Equal(t, codes.PermissionDenied, client.StatusCode(s.dial("w-1", "").ResetGeneric(t.Context(), wipeState(false))))
}

func TestAnEmptyResetErasesTheDiskAndStaysInEtcd(t *testing.T) {
	s := newSite(t)
	require.NoError(t, s.dial("cp-3", "os:admin").ResetGeneric(t.Context(), &machineapi.ResetRequest{}))
	s.until(func() bool { return !s.Talos.Machine("cp-3").On })
	server, _ := s.Rack.ByName("cp-3")
	assert.Equal(t, []bool{false, true}, []bool{server.Disks[0].HasData, server.Disks[1].HasData})
	assert.Len(t, s.Etcd.List(), 3)
}

func TestAGracefulResetOverridesABudget(t *testing.T) {
	s := newSite(t)
	s.Kube.Put(kube.Budget("web", 3))
	require.NoError(t, s.dial("w-1", "os:admin").ResetGeneric(t.Context(), wipeState(true)))
	s.until(func() bool { return s.Talos.Machine("w-1").Maintenance })
	assert.Empty(t, s.Kube.Evictions())
}

func TestAMemberThatLeftRejoinsAtItsNextBoot(t *testing.T) {
	s := newSite(t)
	old, c := s.Etcd.List()[2], s.dial("cp-3", "os:admin")
	require.NoError(t, c.EtcdLeaveCluster(t.Context(), &machineapi.EtcdLeaveClusterRequest{}))
	assert.ErrorContains(t, c.EtcdLeaveCluster(t.Context(), &machineapi.EtcdLeaveClusterRequest{}), "failed to get local etcd member ID")
	s.Talos.Reboot("cp-3")
	s.until(func() bool { return s.Talos.Machine("cp-3").Running })
	assert.Equal(t, old.Name, s.Etcd.List()[2].Name)
	assert.NotEqual(t, old.ID, s.Etcd.List()[2].ID)
}

func TestEtcdMissesAMemberThatHasJustHung(t *testing.T) {
	s := newSite(t)
	remove := &machineapi.EtcdRemoveMemberByIDRequest{MemberId: s.Etcd.List()[2].ID}
	s.Talos.PowerOff("cp-2")
	assert.ErrorContains(t, s.dial("cp-1", "os:admin").EtcdRemoveMemberByID(t.Context(), remove), "unhealthy cluster")
	s.Talos.PowerOn("cp-2")
	s.until(func() bool { return s.Talos.Machine("cp-2").Running })
	s.Talos.FreezeEtcd("cp-2", true)
	s.until(func() bool { return s.dial("cp-1", "os:admin").EtcdRemoveMemberByID(t.Context(), remove) == nil })
	assert.Equal(t, []string{"removing cp-3 lost quorum"}, s.Etcd.Mishaps())
}

func TestAJoinerEvictsTheMemberWithItsHostname(t *testing.T) {
	s := newSite(t)
	s.Talos.Wipe("w-1")
	_, err := s.dial("w-1", "").ApplyConfiguration(t.Context(), &machineapi.ApplyConfigurationRequest{Data: s.Talos.MachineConfig(talos.ControlPlane, "cp-3")})
	require.NoError(t, err)
	s.until(func() bool { return s.Talos.Machine("w-1").Running })
	assert.False(t, s.Etcd.Serves(s.Talos.Machine("cp-3").Etcd))
}

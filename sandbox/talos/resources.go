package talos

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	cosiapi "github.com/cosi-project/runtime/api/v1alpha1"
	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/resource/protobuf"
	machinetype "github.com/siderolabs/talos/pkg/machinery/config/machine"
	"github.com/siderolabs/talos/pkg/machinery/nethelpers"
	"github.com/siderolabs/talos/pkg/machinery/resources/block"
	"github.com/siderolabs/talos/pkg/machinery/resources/cluster"
	"github.com/siderolabs/talos/pkg/machinery/resources/config"
	"github.com/siderolabs/talos/pkg/machinery/resources/hardware"
	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"
	"github.com/siderolabs/talos/pkg/machinery/resources/network"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// definitions are the types of resource that a machine serves.
var definitions = func() (all []resource.Resource) {
	for _, kind := range []meta.ResourceDefinitionProvider{
		&meta.ResourceDefinition{}, &hardware.SystemInformation{}, &runtime.MachineStatus{}, &config.MachineType{}, &k8s.Nodename{},
		&network.HostnameStatus{}, &network.LinkStatus{}, &network.NodeAddress{}, &cluster.Identity{}, &cluster.Info{}, &cluster.Member{},
		&network.OperatorSpec{}, &runtime.Version{}, &runtime.ExtensionStatus{}, &block.Disk{}, &block.DiscoveredVolume{}, &block.SystemDisk{}, &block.VolumeStatus{},
		&runtime.SecurityState{}, &config.MachineConfig{},
	} {
		definition, err := meta.NewResourceDefinition(kind.ResourceDefinition())
		if err != nil {
			panic("talos: " + err.Error())
		}
		all = append(all, definition)
	}
	return all
}()

// resources is the COSI state service, for reading. Each call sees the machine as it is then.
type resources struct {
	cosiapi.UnimplementedStateServer
}

// Get returns one resource.
func (resources) Get(ctx context.Context, request *cosiapi.GetRequest) (*cosiapi.GetResponse, error) {
	found, err := lookUp(ctx, request.GetNamespace(), request.GetType())
	if err != nil {
		return nil, err
	}
	for _, r := range found {
		if r.GetMetadata().GetId() == request.GetId() {
			return &cosiapi.GetResponse{Resource: r}, nil
		}
	}
	return nil, status.Errorf(codes.NotFound, "resource %s(%s/%s@undefined) doesn't exist", request.GetType(), request.GetNamespace(), request.GetId())
}

// List returns the resources of one type.
func (resources) List(request *cosiapi.ListRequest, stream cosiapi.State_ListServer) error {
	found, err := lookUp(stream.Context(), request.GetNamespace(), request.GetType())
	for i := 0; err == nil && i < len(found); i++ {
		err = stream.Send(&cosiapi.ListResponse{Resource: found[i]})
	}
	return err
}

func lookUp(ctx context.Context, namespace, kind string) ([]*cosiapi.Resource, error) {
	m := target(ctx)
	unlock := m.cluster.lock()
	if kind == config.MachineConfigType {
		defer unlock()
		return m.configResources(), nil
	}
	all := slices.Concat(definitions, m.hardwareResources(), m.imageResources(), m.blockResources(), m.clusterResources())
	tooNew := kind == runtime.VersionType && m.between(0, 9)
	unlock()
	if tooNew || !slices.ContainsFunc(definitions, func(d resource.Resource) bool { return d.Metadata().ID() == strings.ToLower(kind) }) {
		return nil, status.Errorf(codes.PermissionDenied, "resource type %q is not supported", kind)
	}
	var found []*cosiapi.Resource
	for _, r := range all {
		if r.Metadata().Namespace() != namespace || r.Metadata().Type() != kind {
			continue
		}
		r = r.DeepCopy()
		r.Metadata().SetVersion(resource.VersionUndefined.Next())
		wrapped, err := protobuf.FromResource(r)
		if err != nil {
			return nil, err
		}
		encoded, err := wrapped.Marshal()
		if err != nil {
			return nil, err
		}
		found = append(found, encoded)
	}
	return found, nil
}

// hardwareResources are those that maintenance mode has too.
func (m *machine) hardwareResources() []resource.Resource {
	system := hardware.NewSystemInformation(hardware.SystemInformationID)
	system.TypedSpec().UUID = m.uuid()

	state := runtime.NewMachineStatus()
	state.TypedSpec().Stage = m.stage
	if unmet := &state.TypedSpec().Status.UnmetConditions; m.install != nil && m.kubelet == "" {
		*unmet = append(*unmet, runtime.UnmetCondition{Name: "services", Reason: "service(s) not running: kubelet"})
	} else if m.isControlPlane() && m.etcdService() != serviceRunning {
		*unmet = append(*unmet, runtime.UnmetCondition{Name: "services", Reason: "service(s) not running: etcd"})
	}
	state.TypedSpec().Status.Ready = len(state.TypedSpec().Status.UnmetConditions) == 0

	hostname := network.NewHostnameStatus(network.NamespaceName, network.HostnameID)
	if hostname.TypedSpec().Hostname = m.server.Name; m.install != nil {
		hostname.TypedSpec().Hostname = m.install.hostname
	}
	addresses := network.NewNodeAddress(network.NamespaceName, network.NodeAddressCurrentID)
	for _, address := range m.ips() {
		addresses.TypedSpec().Addresses = append(addresses.TypedSpec().Addresses, netip.PrefixFrom(address, 16))
	}
	kind := config.NewMachineType()
	kind.SetMachineType(m.machineType())

	all := []resource.Resource{system, state, hostname, addresses, kind}
	for _, nic := range m.server.NICs {
		mac, _ := net.ParseMAC(nic.MAC) // the rack's are well formed
		link := network.NewLinkStatus(network.NamespaceName, "enx"+strings.ReplaceAll(nic.MAC, ":", ""))
		*link.TypedSpec() = network.LinkStatusSpec{Type: nethelpers.LinkEther, HardwareAddr: nethelpers.HardwareAddr(mac), PermanentAddr: nethelpers.HardwareAddr(mac)}
		all = append(all, link)
	}
	return all
}

func (m *machine) ips() (all []netip.Addr) {
	for _, text := range m.addresses() {
		if address, err := netip.ParseAddr(text); err == nil {
			all = append(all, address)
		}
	}
	return all
}

func (m *machine) machineType() machinetype.Type {
	switch {
	case m.install == nil:
		return machinetype.TypeUnknown
	case m.isControlPlane():
		return machinetype.TypeControlPlane
	default:
		return machinetype.TypeWorker
	}
}

func (m *machine) clusterResources() []resource.Resource {
	if m.install == nil {
		return nil
	}
	c := m.cluster
	identity, info, nodename := cluster.NewIdentity(cluster.NamespaceName, cluster.LocalIdentity), cluster.NewInfo(), k8s.NewNodename(k8s.NamespaceName, k8s.NodenameID)
	identity.TypedSpec().NodeID = m.install.nodeID
	*info.TypedSpec() = cluster.InfoSpec{ClusterID: c.id, ClusterName: c.Name}
	nodename.TypedSpec().Nodename = m.install.nodename()
	all := []resource.Resource{identity, nodename}
	if !m.traits.NoClusterID {
		all = append(all, info)
	}
	if vip, err := netip.ParseAddr(m.traits.VIP); err == nil {
		operator := network.NewOperatorSpec(network.NamespaceName, "vip/eth0")
		*operator.TypedSpec() = network.OperatorSpecSpec{Operator: network.OperatorVIP, VIP: network.VIPOperatorSpec{IP: vip}}
		all = append(all, operator)
	}

	// Discovery keeps a machine that died for a while, and drops one that was reset at once.
	for _, other := range c.machines {
		if c.noDiscovery || !other.inCluster() || other.api == nil && time.Now().After(other.listedUntil) {
			continue
		}
		member := cluster.NewMember(cluster.NamespaceName, other.install.nodename())
		*member.TypedSpec() = cluster.MemberSpec{
			NodeID: other.install.nodeID, Hostname: other.install.hostname, Addresses: other.ips(),
			MachineType: other.machineType(), OperatingSystem: "Talos (" + other.version() + ")",
		}
		all = append(all, member)
	}
	return all
}

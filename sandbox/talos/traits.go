package talos

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	cosiapi "github.com/cosi-project/runtime/api/v1alpha1"
	"github.com/cosi-project/runtime/pkg/resource"
	configpb "github.com/siderolabs/talos/pkg/machinery/api/resource/config"
	"github.com/siderolabs/talos/pkg/machinery/resources/config"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	"google.golang.org/protobuf/proto"
)

// Traits are the ways in which sound machines differ. The zero value is bare metal with Talos 1.13.9 on its first disk.
type Traits struct {
	// Version is a tag such as v1.12.6.
	Version string
	// Schematic is the image's ID at the Image Factory.
	Schematic string
	// Platform is metal unless given. UserData has it hand the machine a configuration.
	Platform string
	UserData bool
	// KernelArgs are added to the command line. One that names a configuration is a source of it.
	KernelArgs string
	// EmbeddedConfig puts a configuration into the image.
	EmbeddedConfig bool
	// NotInstalled is a machine that runs from the network, with no META partition.
	NotInstalled bool
	// OwnPartitions are volumes beside STATE and EPHEMERAL on the system disk, such as 1.14's ETCD or a user's u-data.
	OwnPartitions []string
	// ISCSI attaches a volume from the network, as Longhorn does.
	ISCSI bool
	// DisksReordered swaps the names of the second and third disk, as a reboot may.
	DisksReordered bool
	// NoClusterID is 1.14 without a DiscoveryIdentityConfig, which publishes no cluster.Info.
	NoClusterID bool
	// StagedConfig is one that the next boot would activate. NewDocuments gives the config one that only Talos 1.14 knows.
	StagedConfig, NewDocuments bool
	// SecondAddress is known to discovery but not to the kubelet, and no firewall covers it. VIP is a shared address that the machine holds.
	SecondAddress, VIP string
}

// SetTraits replaces a machine's traits.
func (c *Cluster) SetTraits(name string, traits Traits) {
	defer c.lock()()
	m := c.named(name)
	if m.traits = traits; m.install != nil {
		m.provision()
	}
	m.restartAPI()
}

func (m *machine) version() string { return cmp.Or(m.traits.Version, version) }

// between reports whether the machine runs a release from 1.first to 1.last.
func (m *machine) between(first, last int) bool {
	minor, _ := strconv.Atoi(strings.Split(m.version(), ".")[1]) // a tag is well formed
	return first <= minor && minor <= last
}

func (m *machine) cmdline() string {
	return "talos.platform=" + cmp.Or(m.traits.Platform, "metal") + " console=tty0 " + m.traits.KernelArgs + "\n"
}

// fetchesConfig reports whether the machine finds a configuration when STATE has none.
func (m *machine) fetchesConfig() bool {
	return m.faults.Reconfigures || m.traits.UserData || m.traits.EmbeddedConfig || slices.ContainsFunc(strings.Fields(m.traits.KernelArgs), func(arg string) bool {
		return strings.HasPrefix(arg, "talos.config") && arg != "talos.config=none"
	})
}

// addresses lists all that the machine has, its own first.
func (m *machine) addresses() []string {
	return slices.DeleteFunc([]string{m.address, m.traits.VIP, m.traits.SecondAddress}, func(address string) bool { return address == "" })
}

// installImage runs the installer, which Talos does only on a machine without a META partition.
func (m *machine) installImage(image string) {
	if !m.traits.NotInstalled {
		return
	}
	m.traits.NotInstalled = false
	if repository, tag, ok := strings.Cut(image, ":"); ok {
		m.traits.Version = tag
		_, m.traits.Schematic, _ = strings.Cut(repository, "installer/")
	}
}

func (m *machine) imageResources() []resource.Resource {
	release := runtime.NewVersion()
	*release.TypedSpec() = runtime.VersionSpec{Name: "Talos", Version: m.version()}
	all := []resource.Resource{release, runtime.NewSecurityStateSpec(runtime.NamespaceName)}
	extension := func(id, name, version string) {
		status := runtime.NewExtensionStatus(runtime.NamespaceName, id)
		status.TypedSpec().Metadata.Name, status.TypedSpec().Metadata.Version = name, version
		all = append(all, status)
	}
	if m.traits.Schematic != "" {
		extension("0", "schematic", m.traits.Schematic)
	}
	if m.traits.EmbeddedConfig {
		extension("1", "embedded-config", "1.0.0")
	}
	return all
}

// configResources are the active config and the saved one, as bytes, since they may hold documents that the library does not know.
func (m *machine) configResources() (all []*cosiapi.Resource) {
	if m.install == nil {
		return nil
	}
	for _, id := range []string{config.ActiveID, config.PersistentID} {
		text := m.cluster.MachineConfig(m.install.role, m.install.hostname)
		if m.traits.NewDocuments {
			text = append(text, "---\napiVersion: v1alpha1\nkind: DiscoveryIdentityConfig\nclusterID: "+m.cluster.id+"\n"...)
		}
		if id == config.PersistentID && m.traits.StagedConfig {
			text = append(text, "---\napiVersion: v1alpha1\nkind: TimeSyncConfig\nenabled: false\n"...)
		}
		spec, _ := proto.Marshal(&configpb.MachineConfigSpec{YamlMarshalled: text}) // bytes always encode
		all = append(all, &cosiapi.Resource{
			Metadata: &cosiapi.Metadata{Namespace: config.NamespaceName, Type: config.MachineConfigType, Id: id, Version: "1", Phase: "running"},
			Spec:     &cosiapi.Spec{ProtoSpec: spec, YamlSpec: string(text)},
		})
	}
	return all
}

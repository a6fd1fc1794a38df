package talos

import (
	"net/netip"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Wants is what a machine config asks of the hardware.
type Wants struct {
	// Release is nil if it names no image, and Disk is empty if it names no device.
	Release *Release `json:"release,omitempty"`
	Disk    string   `json:"disk,omitempty"`
	// Addresses are its static ones.
	Addresses []string `json:"addresses,omitempty"`
}

// install is machine.install.
type install struct {
	Image    string         `yaml:"image"`
	Disk     string         `yaml:"disk"`
	Selector map[string]any `yaml:"diskSelector"`
}

// link is an entry of machine.network.interfaces, or one of its VLANs.
type link struct {
	Interface string   `yaml:"interface"`
	Ignore    bool     `yaml:"ignore"`
	Dummy     bool     `yaml:"dummy"`
	CIDR      string   `yaml:"cidr"`
	Addresses []string `yaml:"addresses"`
	VLANs     []link   `yaml:"vlans"`
}

// linkKinds are the documents that put an address on a network. Nodes may share the address of a dummy link or the loopback.
var linkKinds = []string{"LinkConfig", "BondConfig", "BridgeConfig", "VLANConfig", "WireguardConfig"}

func wantsOf(documents []document) *Wants {
	w := &Wants{}
	for _, d := range documents {
		switch {
		case d.Kind == "" && d.Machine != nil:
			if install := d.Machine.Install; install.Image != "" {
				w.Release = releaseOf(install.Image)
			}
			if len(d.Machine.Install.Selector) == 0 {
				w.Disk = d.Machine.Install.Disk
			}
			w.addLinks(d.Machine.Network.Interfaces)
		case d.Kind == "UnattendedInstallConfig":
			w.Release = releaseOf(d.Installer.Image)
		case slices.Contains(linkKinds, d.Kind) && d.Name != "lo":
			w.addListed(d.Addresses)
		}
	}
	return w
}

func (w *Wants) addLinks(links []link) {
	for _, l := range links {
		if l.Ignore || l.Dummy || l.Interface == "lo" {
			continue
		}
		for _, address := range append(l.Addresses, l.CIDR) {
			w.addAddress(address)
		}
		w.addLinks(l.VLANs)
	}
}

func (w *Wants) addListed(list yaml.Node) {
	var entries []struct {
		Address string `yaml:"address"`
	}
	_ = list.Decode(&entries) // the machine turns down a list of another shape
	for _, entry := range entries {
		w.addAddress(entry.Address)
	}
}

func (w *Wants) addAddress(cidr string) {
	text, _, _ := strings.Cut(cidr, "/")
	if address, err := netip.ParseAddr(text); err == nil && address.IsGlobalUnicast() && !slices.Contains(w.Addresses, address.String()) {
		w.Addresses = append(w.Addresses, address.String())
	}
}

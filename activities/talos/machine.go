package talos

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/cosi-project/runtime/pkg/controller/generic"
	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"
	"github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/siderolabs/talos/pkg/machinery/resources/cluster"
	"github.com/siderolabs/talos/pkg/machinery/resources/config"
	"github.com/siderolabs/talos/pkg/machinery/resources/hardware"
	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"
	"github.com/siderolabs/talos/pkg/machinery/resources/network"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"

	"github.com/slipway-dev/slipway/internal/identity"
)

// State is how an address answers.
type State string

// The states of an address.
const (
	// Silent says nothing about the machine: it may be off, rebooting or cut off.
	Silent State = "silent"
	// Configured is a machine that proves with its certificate that it is in this cluster.
	Configured State = "configured"
	// Maintenance is a machine without a configuration.
	Maintenance State = "maintenance"
	// Foreign is something that answers as neither.
	Foreign State = "foreign"
)

// The stages of a machine that matter here.
const (
	stageBooting   = "booting"
	stageRunning   = "running"
	stageResetting = "resetting"
)

// Hardware is what a wipe does not change.
type Hardware struct {
	UUID string   `json:"uuid,omitempty"`
	MACs []string `json:"macs,omitempty"`
}

// Compare says whether two readings are of one machine, and whether they have
// anything to tell by. Firmware may omit a UUID or repeat it, so the MACs count too.
func (h Hardware) Compare(other Hardware) (same, known bool) {
	usable := func(uuid string) bool { return strings.Trim(strings.ToLower(uuid), "0f-") != "" }
	byUUID, byMAC := usable(h.UUID) && usable(other.UUID), len(h.MACs) > 0 && len(other.MACs) > 0
	known = byUUID || byMAC
	return known && (!byUUID || strings.EqualFold(h.UUID, other.UUID)) && (!byMAC || overlap(h.MACs, other.MACs)), known
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(s string) bool { return slices.Contains(b, s) })
}

// Machine is what answers at an address. A plan keeps it, to check each later reading against.
type Machine struct {
	Address string `json:"address"`
	State   State  `json:"state"`
	// Why explains Silent and Foreign, and why a Forwarded machine cannot be dialled.
	Why string `json:"why,omitempty"`
	// Forwarded is true when the machine answers only through a control plane.
	Forwarded bool `json:"forwarded,omitempty"`

	Hardware
	Addresses []string `json:"addresses,omitempty"`
	Hostname  string   `json:"hostname,omitempty"`
	Stage     string   `json:"stage,omitempty"`
	// Unmet lists what keeps the machine from being ready.
	Unmet []string `json:"unmet,omitempty"`

	// Setup is read only for a plan.
	Setup *Setup `json:"setup,omitempty"`

	// The rest is known only of a Configured machine.
	ClusterID    string `json:"cluster_id,omitempty"`
	Nodename     string `json:"nodename,omitempty"`
	Unregistered bool   `json:"unregistered,omitempty"`
	ControlPlane bool   `json:"control_plane,omitempty"`
	// NodeID names one installation, and MachineID is how Kubernetes knows it.
	NodeID      string `json:"node_id,omitempty"`
	MachineID   string `json:"machine_id,omitempty"`
	BootID      string `json:"boot_id,omitempty"`
	EtcdService string `json:"etcd_service,omitempty"`
}

// Name is how messages call the machine.
func (m Machine) Name() string { return cmp.Or(m.Nodename, m.Hostname, m.Address) }

// Settled reports whether the machine is up and in no sequence that will take it down.
func (m Machine) Settled() bool { return m.Stage == stageRunning || m.Stage == stageBooting }

// Describe says in a clause what answers at the address.
func (m Machine) Describe() string {
	switch m.State {
	case Configured:
		return m.Address + " is " + m.Name() + ", which is " + m.Stage
	case Maintenance:
		return m.Address + " is a machine in maintenance mode, with UUID " + cmp.Or(m.UUID, "unknown")
	case Foreign:
		return m.Address + " answers, but neither as a node of this cluster nor in maintenance mode (" + m.Why + ")"
	default:
		return m.Address + " does not answer (" + m.Why + ")"
	}
}

// reader reads resources until its first error. A resource that does not exist is passed over.
type reader struct {
	ctx   context.Context
	talos *client.Client
	err   error
}

func read[T generic.ResourceWithRD](r *reader, id string, use func(T)) {
	if r.err != nil {
		return
	}
	switch found, err := safe.ReaderGetByID[T](r.ctx, r.talos.COSI, id); {
	case err == nil:
		use(found)
	case !state.IsNotFoundError(err):
		r.err = err
	}
}

func readAll[T generic.ResourceWithRD](r *reader, use func(T)) {
	if r.err == nil {
		var found safe.List[T]
		found, r.err = safe.ReaderListAll[T](r.ctx, r.talos.COSI)
		found.ForEach(use)
	}
}

func describeHardware(r *reader) (m Machine) {
	read(r, runtime.MachineStatusID, func(s *runtime.MachineStatus) {
		m.Stage = s.TypedSpec().Stage.String()
		for _, unmet := range s.TypedSpec().Status.UnmetConditions {
			m.Unmet = append(m.Unmet, unmet.Reason)
		}
	})
	read(r, hardware.SystemInformationID, func(s *hardware.SystemInformation) {
		if uuid := s.TypedSpec().UUID; identity.HasUUID(identity.Marks{UUID: uuid}) {
			m.UUID = uuid
		}
	})
	read(r, network.HostnameID, func(s *network.HostnameStatus) { m.Hostname = s.TypedSpec().Hostname })
	read(r, network.NodeAddressCurrentID, func(s *network.NodeAddress) {
		for _, address := range s.TypedSpec().IPs() {
			m.Addresses = append(m.Addresses, address.String())
		}
	})
	readAll(r, func(s *network.LinkStatus) {
		// A bond gives its members one address, and takes it away again at a wipe.
		if link := s.TypedSpec(); link.Physical() {
			m.MACs = append(m.MACs, cmp.Or(link.PermanentAddr.String(), link.HardwareAddr.String()))
		}
	})
	return m
}

func describeUnconfigured(ctx context.Context, talos *client.Client) (Machine, error) {
	r := &reader{ctx: ctx, talos: talos}
	m := describeHardware(r)
	m.State = Maintenance
	if m.Stage != runtime.MachineStageMaintenance.String() {
		m.State, m.Why = Silent, "it has no configuration yet, and is "+m.Stage
	}
	return m, r.err
}

func describeConfigured(ctx context.Context, talos *client.Client) (Machine, error) {
	r := &reader{ctx: ctx, talos: talos}
	m := describeHardware(r)
	m.State = Configured
	read(r, cluster.LocalIdentity, func(s *cluster.Identity) { m.NodeID = s.TypedSpec().NodeID })
	read(r, cluster.InfoID, func(s *cluster.Info) { m.ClusterID = s.TypedSpec().ClusterID })
	read(r, config.MachineTypeID, func(s *config.MachineType) { m.ControlPlane = s.MachineType().IsControlPlane() })
	read(r, k8s.NodenameID, func(s *k8s.Nodename) {
		m.Nodename, m.Unregistered = s.TypedSpec().Nodename, s.TypedSpec().SkipNodeRegistration
	})
	if r.err != nil {
		return m, r.err
	}
	if m.NodeID == "" {
		// Early in a boot, or late in a reset.
		return Machine{State: Silent, Why: "it is " + m.Stage + " and has no identity"}, nil
	}
	var err error
	if m.MachineID, err = readFile(ctx, talos, machineIDFile); err != nil {
		return m, err
	}
	if m.BootID, err = readFile(ctx, talos, "/proc/sys/kernel/random/boot_id"); err != nil || !m.ControlPlane {
		return m, err
	}
	services, err := talos.ServiceInfo(ctx, "etcd")
	for _, service := range services {
		m.EtcdService = service.Service.GetState()
	}
	return m, err
}

const machineIDFile = "/etc/machine-id"

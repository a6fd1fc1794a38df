package talos

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	machineapi "github.com/siderolabs/talos/pkg/machinery/api/machine"
	talosconfig "github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/config/configloader"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/slipway-dev/slipway/sandbox/etcd"
	"github.com/slipway-dev/slipway/sandbox/pki"
)

// metal is the platform, for Talos's own validation of a configuration.
type metal struct{}

func (metal) String() string        { return "metal" }
func (metal) RequiresInstall() bool { return true }
func (metal) InContainer() bool     { return false }

// ApplyConfiguration replies first; the install and the reboot follow.
func (service) ApplyConfiguration(ctx context.Context, request *machineapi.ApplyConfigurationRequest) (*machineapi.ApplyConfigurationResponse, error) {
	m := target(ctx)
	c := m.cluster
	defer c.lock()()
	config, err := configloader.NewFromBytes(request.GetData())
	if err != nil && m.between(9, 12) {
		return nil, fmt.Errorf("failed to parse config: %w", err)
	}
	if err == nil {
		_, err = config.Validate(metal{})
	}
	if err == nil && config.Machine() == nil {
		err = errors.New("the applied machine configuration doesn't contain v1alpha1 config")
	}
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	switch {
	case m.busy:
		return nil, status.Error(codes.FailedPrecondition, "another apply configuration is already in progress")
	case m.install != nil:
		return nil, status.Error(codes.Unimplemented, "the sandbox applies a configuration only in maintenance mode")
	case request.GetDryRun():
		return &machineapi.ApplyConfigurationResponse{Messages: []*machineapi.ApplyConfiguration{{ModeDetails: "Dry run summary:\n" + string(request.GetData())}}}, nil
	}

	ca, role, hostname := &c.ca, Worker, ""
	if issuing := config.Machine().Security().IssuingCA(); issuing == nil || !bytes.Equal(issuing.Crt, c.ca.CertificatePEM()) {
		ca = new(pki.NewCA("talos"))
	}
	if config.Machine().Type().IsControlPlane() {
		role = ControlPlane
	}
	if naming := config.NetworkHostnameConfig(); naming != nil {
		hostname = naming.Hostname()
	}
	m.busy, m.stage = true, runtime.MachineStageInstalling
	m.run("", func(s sequence) {
		// The first pause also lets the reply out.
		if !s.pause(0.5) {
			return
		}
		s.stopAPI()
		// The server's name stands for the one that DHCP gives it.
		s.install = newInstallation(cmp.Or(hostname, s.server.Name), role, ca)
		s.installImage(config.Machine().Install().Image())
		s.address = cmp.Or(staticAddress(config), s.address)
		s.reboot()
	})
	return &machineapi.ApplyConfigurationResponse{Messages: []*machineapi.ApplyConfiguration{{Mode: machineapi.ApplyConfigurationRequest_REBOOT}}}, nil
}

// staticAddress is the first that a configuration gives a link. It ends DHCP, whoever else has it.
func staticAddress(config talosconfig.Config) string {
	for _, link := range config.NetworkCommonLinkConfigs() {
		for _, address := range link.Addresses() {
			return address.Address().Addr().String()
		}
	}
	for _, device := range config.Machine().Network().Devices() {
		for _, address := range device.Addresses() {
			address, _, _ = strings.Cut(address, "/")
			return address
		}
	}
	return ""
}

// startEtcd starts the member from its data. Without data it joins, under a new ID.
func (s sequence) startEtcd() bool {
	e, self := s.cluster.Etcd, s.host()
	hasData, _ := e.State(self)
	var id uint64
	if !hasData {
		s.etcdState = servicePreparing
		joined := s.pause(0.5) && s.keepTrying(func(ctx context.Context, on etcd.Host) (err error) {
			id, err = addSelf(ctx, e, on, self)
			return err
		})
		if !joined {
			return false
		}
	}
	_ = e.Start(self) // a member that was removed exits, and etcdService shows it
	s.etcdState = serviceRunning
	if hasData {
		return true
	}
	for promotable := false; !promotable; promotable = !s.faults.NeverPromoted {
		if !s.pause(0.5) {
			return false
		}
	}
	return s.keepTrying(func(ctx context.Context, on etcd.Host) error { return e.Promote(ctx, on, id) })
}

// addSelf first removes any member that has the joiner's hostname, even a live one.
func addSelf(ctx context.Context, e Etcd, on, self etcd.Host) (uint64, error) {
	members, err := e.Members(ctx, on)
	for _, member := range members {
		if member.Name == self.Name {
			err = e.Remove(ctx, on, member.ID)
		}
	}
	if err != nil {
		return 0, err
	}
	return e.AddLearner(ctx, on, self)
}

// keepTrying sends a request to the other control planes until one takes it, or the machine shuts down.
func (s sequence) keepTrying(request func(ctx context.Context, on etcd.Host) error) bool {
	for !s.busy {
		for _, on := range s.cluster.controlPlanes() {
			if on.Index == s.server.Index {
				continue
			}
			var err error
			alive := s.outside(func() {
				ctx, cancel := context.WithTimeout(s.ctx, 5*time.Second)
				defer cancel()
				err = request(ctx, on)
			})
			if !alive || err == nil {
				return alive
			}
		}
		if !s.pause(0.5) {
			return false
		}
	}
	return false
}

func (c *Cluster) controlPlanes() []etcd.Host {
	var hosts []etcd.Host
	for _, m := range c.machines {
		if m.inCluster() && m.isControlPlane() && m.api != nil {
			hosts = append(hosts, m.host())
		}
	}
	return hosts
}

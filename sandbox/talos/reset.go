package talos

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
	machineapi "github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/resources/block"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"

	"github.com/slipway-dev/slipway/sandbox/rack"
)

// drainPasses stands for the five minutes after which a graceful reset stops honouring budgets.
const drainPasses = 5

// Reset checks the request and replies. Whether anything follows is another matter.
func (service) Reset(ctx context.Context, request *machineapi.ResetRequest) (*machineapi.ResetResponse, error) {
	m, actor := target(ctx), randomUUID()
	defer m.cluster.lock()()
	if err := m.checkReset(request); err != nil {
		return nil, err
	}
	switch {
	case m.busy || m.faults.IgnoredResets > 0:
		m.faults.IgnoredResets = max(m.faults.IgnoredResets-1, 0)
		m.publish("", &machineapi.SequenceEvent{Sequence: "reset", Error: &common.Error{Code: common.Code_LOCKED, Message: "sequence not started: locked"}})
	default:
		m.resets++
		m.busy, m.stage = true, runtime.MachineStageResetting
		m.run(actor, func(s sequence) { s.reset(request) })
	}
	return &machineapi.ResetResponse{Messages: []*machineapi.Reset{{ActorId: actor}}}, nil
}

func (m *machine) checkReset(request *machineapi.ResetRequest) error {
	switch mode := request.GetMode(); {
	case mode == machineapi.ResetRequest_SYSTEM_DISK && len(request.GetUserDisksToWipe()) > 0:
		return fmt.Errorf("reset failed: invalid input, wipe mode %s doesn't support UserDisksToWipe parameter", mode)
	case mode == machineapi.ResetRequest_USER_DISKS && len(request.GetSystemPartitionsToWipe()) > 0:
		return fmt.Errorf("reset failed: invalid input, wipe mode %s doesn't support SystemPartitionsToWipe parameter", mode)
	}
	for _, device := range request.GetUserDisksToWipe() {
		disks := m.disks()
		switch i := slices.IndexFunc(disks, func(d block.DiskSpec) bool { return d.DevPath == device }); {
		case i < 0:
			return fmt.Errorf("reset user disk failed: device %s wasn't found", device)
		case disks[i].Readonly:
			return fmt.Errorf("reset user disk failed: device %s is readonly", device)
		case device == systemDevice:
			return fmt.Errorf("reset user disk failed: device %s is the system disk", device)
		}
	}
	for _, partition := range request.GetSystemPartitionsToWipe() {
		if partition.GetLabel() != "META" && !slices.Contains(m.partitions, partition.GetLabel()) {
			return fmt.Errorf("failed to get volume status with label %q", partition.GetLabel())
		}
	}
	return nil
}

func (s sequence) reset(request *machineapi.ResetRequest) {
	s.publish(s.actor, &machineapi.SequenceEvent{Sequence: "reset", Action: machineapi.SequenceEvent_START})
	if request.GetGraceful() && !s.drain() {
		return
	}
	s.announce("cleanup", "stopAllPods")
	s.stopKubelet()
	// An etcd that is not running is passed over in silence, and its member outlives the wipe.
	if request.GetGraceful() && s.isControlPlane() && s.etcdService() == serviceRunning {
		s.announce("leave", "leaveEtcd")
		var err error
		if !s.outside(func() { err = s.leave(s.ctx) }) {
			return
		}
		if err != nil {
			s.fail(err)
			return
		}
	}
	if !s.pause(0.5) {
		return
	}
	s.announce("stopEverything", "stopAllServices")
	// The last event needs a moment to leave, or `talosctl reset --wait` would hang.
	if !s.outside(func() { time.Sleep(10 * time.Millisecond) }) {
		return
	}
	s.stopServices()
	s.listedUntil = time.Time{}
	if !s.pause(0.5) {
		return
	}
	if failed := s.faults.WipeFails || !s.wipe(request); failed || request.GetReboot() {
		s.reboot()
	} else {
		s.cluster.Rack.PowerOff(s.server.Index)
	}
}

// drain is Talos's own, which gives up on a budget.
func (s sequence) drain() bool {
	if s.kubelet == "" {
		return true
	}
	s.announce("drain", "cordonAndDrainNode")
	for pass := 0; pass < drainPasses && !s.cluster.Kubelets.Drain(s.kubelet); pass++ {
		if !s.pause(1) {
			return false
		}
	}
	return true
}

// fail ends a sequence with a reboot, whatever was asked for.
func (s sequence) fail(err error) {
	s.publish(s.actor, &machineapi.SequenceEvent{Sequence: "reset", Error: &common.Error{Code: common.Code_FATAL, Message: "sequence failed: " + err.Error()}})
	if s.pause(0.5) {
		s.reboot()
	}
}

// wipe erases the whole system disk if no partition is named. The other disks follow only if every partition went.
func (s sequence) wipe(request *machineapi.ResetRequest) (ok bool) {
	named := request.GetSystemPartitionsToWipe()
	whole := len(named) == 0 && request.GetMode() != machineapi.ResetRequest_USER_DISKS
	asked := func(label string) bool {
		return whole || slices.ContainsFunc(named, func(p *machineapi.ResetPartitionSpec) bool { return p.GetLabel() == label && p.GetWipe() })
	}
	wipes := func(label string) bool { return asked(label) && label != s.faults.Unwipeable }
	if own := slices.Contains(s.partitions, "ETCD"); own && wipes("ETCD") || !own && wipes("EPHEMERAL") {
		s.cluster.Etcd.Wipe(s.host())
	}
	if old := s.install; wipes("STATE") {
		if s.install = nil; s.fetchesConfig() {
			s.install = newInstallation(old.hostname, old.role, old.ca)
		}
	}
	s.partitions = slices.DeleteFunc(s.partitions, wipes)
	ok = !slices.ContainsFunc(s.partitions, asked)
	s.cluster.Rack.Update(s.server.Index, func(server *rack.Server) {
		for i := range server.Disks {
			if whole && i == 0 || slices.Contains(request.GetUserDisksToWipe(), s.device(i)) {
				if ok = ok && s.device(i) != s.faults.Unwipeable; ok {
					server.Disks[i].HasData, server.Disks[i].Erased = false, rack.QuickErase
				}
			}
		}
	})
	return ok
}

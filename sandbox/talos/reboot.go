package talos

import (
	"context"

	machineapi "github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
)

// Reboot interrupts a boot, a reset or another reboot. During an upgrade it succeeds and does nothing.
func (service) Reboot(ctx context.Context, _ *machineapi.RebootRequest) (*machineapi.RebootResponse, error) {
	m, actor := target(ctx), randomUUID()
	if !m.ignoresReboot() {
		actor = m.shutDown(runtime.MachineStageRebooting, (*machine).reboot)
	}
	return &machineapi.RebootResponse{Messages: []*machineapi.Reboot{{ActorId: actor}}}, nil
}

func (m *machine) ignoresReboot() bool {
	defer m.cluster.lock()()
	ignored := m.faults.IgnoredReboots > 0
	m.faults.IgnoredReboots = max(m.faults.IgnoredReboots-1, 0)
	return ignored || m.stage == runtime.MachineStageUpgrading
}

// Shutdown switches the server off.
func (service) Shutdown(ctx context.Context, _ *machineapi.ShutdownRequest) (*machineapi.ShutdownResponse, error) {
	actor := target(ctx).shutDown(runtime.MachineStageShuttingDown, func(m *machine) {
		m.stopServices()
		m.cluster.Rack.PowerOff(m.server.Index)
	})
	return &machineapi.ShutdownResponse{Messages: []*machineapi.Shutdown{{ActorId: actor}}}, nil
}

func (m *machine) shutDown(stage runtime.MachineStage, then func(*machine)) (actor string) {
	defer m.cluster.lock()()
	m.endLife()
	m.life, m.endLife = context.WithCancel(context.Background())
	m.busy, m.stage, actor = true, stage, randomUUID()
	m.run(actor, func(s sequence) {
		if s.announce("stopEverything", "stopAllServices"); s.pause(0.5) && s.outlast(&s.faults.UnmountHangs) {
			then(m)
		}
	})
	return actor
}

package talos

import (
	"strconv"
	"time"

	machineapi "github.com/siderolabs/talos/pkg/machinery/api/machine"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
)

func (m *machine) publish(actor string, event proto.Message) {
	value, _ := proto.Marshal(event) // these messages always encode
	m.events = append(m.events, &machineapi.Event{
		Id: strconv.Itoa(len(m.events)), ActorId: actor,
		Data: &anypb.Any{TypeUrl: "talos/runtime/" + string(proto.MessageName(event)), Value: value},
	})
}

func (s sequence) announce(phase, task string) {
	s.publish(s.actor, &machineapi.PhaseEvent{Phase: phase, Action: machineapi.PhaseEvent_START})
	s.publish(s.actor, &machineapi.TaskEvent{Task: task, Action: machineapi.TaskEvent_START})
}

// Events opens with an empty event, and follows the machine until its API ends.
func (service) Events(request *machineapi.EventsRequest, stream machineapi.MachineService_EventsServer) error {
	m := target(stream.Context())
	unlock := m.cluster.lock()
	next := max(len(m.events)-int(request.GetTailEvents()), 0)
	unlock()
	if request.GetTailEvents() < 0 {
		next = 0
	}
	for pending := []*machineapi.Event{{}}; ; next += len(pending) {
		for _, event := range pending {
			if err := stream.Send(proto.CloneOf(event)); err != nil {
				return err
			}
		}
		select {
		case <-stream.Context().Done():
			return stream.Context().Err()
		case <-time.After(2 * time.Millisecond):
		}
		unlock := m.cluster.lock()
		pending = m.events[min(next, len(m.events)):]
		unlock()
	}
}

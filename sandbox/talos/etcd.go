package talos

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
	machineapi "github.com/siderolabs/talos/pkg/machinery/api/machine"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/slipway-dev/slipway/sandbox/etcd"
)

// changeLimit ends a change that hangs. In Talos its caller's deadline does, which the tap takes away.
const changeLimit = 15 * time.Second

// controlPlane returns the etcd of the machine that is to act.
func controlPlane(ctx context.Context, call string) (Etcd, etcd.Host, error) {
	m := target(ctx)
	defer m.cluster.lock()()
	if !m.isControlPlane() {
		return nil, etcd.Host{}, status.Errorf(codes.Unimplemented, "%s is only available on control plane nodes", call)
	}
	return m.cluster.Etcd, m.host(), nil
}

// EtcdMemberList asks any control plane, unless the request says otherwise.
func (service) EtcdMemberList(ctx context.Context, request *machineapi.EtcdMemberListRequest) (*machineapi.EtcdMemberListResponse, error) {
	e, self, err := controlPlane(ctx, "member list")
	if err != nil {
		return nil, err
	}
	members, err := e.Members(ctx, self)
	if c := target(ctx).cluster; !request.GetQueryLocal() {
		unlock := c.lock()
		others := c.controlPlanes()
		unlock()
		for i := 0; err != nil && i < len(others); i++ {
			members, err = e.Members(ctx, others[i])
		}
	}
	list := &machineapi.EtcdMembers{}
	for _, member := range members {
		listed := &machineapi.EtcdMember{
			Id: member.ID, Hostname: member.Name, IsLearner: member.Learner, PeerUrls: []string{"https://" + net.JoinHostPort(member.Address, "2380")},
		}
		if member.Name != "" {
			listed.ClientUrls = []string{"https://" + net.JoinHostPort(member.Address, "2379")}
		}
		list.Members, list.LegacyMembers = append(list.Members, listed), append(list.LegacyMembers, member.Name)
	}
	return &machineapi.EtcdMemberListResponse{Messages: []*machineapi.EtcdMembers{list}}, err
}

// EtcdStatus describes the local member.
func (service) EtcdStatus(ctx context.Context, _ *emptypb.Empty) (*machineapi.EtcdStatusResponse, error) {
	e, self, err := controlPlane(ctx, "etcd status")
	if err != nil {
		return nil, err
	}
	s, err := e.Status(ctx, self)
	if err != nil {
		return nil, fmt.Errorf("failed to query etcd status: %w", err)
	}
	return &machineapi.EtcdStatusResponse{Messages: []*machineapi.EtcdStatus{{MemberStatus: &machineapi.EtcdMemberStatus{
		MemberId: s.ID, Leader: s.Leader, RaftTerm: s.Term, RaftIndex: s.Index, RaftAppliedIndex: s.Index,
		DbSize: s.Size, DbSizeInUse: s.Size, IsLearner: s.Learner, Errors: s.Errors,
	}}}}, nil
}

// EtcdAlarmList goes through the local member and consensus.
func (service) EtcdAlarmList(ctx context.Context, _ *emptypb.Empty) (*machineapi.EtcdAlarmListResponse, error) {
	e, self, err := controlPlane(ctx, "etcd alarm list")
	if err != nil {
		return nil, err
	}
	alarms, err := e.Alarms(ctx, self)
	if err != nil {
		return nil, fmt.Errorf("failed to list etcd alarms: %w", err)
	}
	list := &machineapi.EtcdAlarm{}
	for _, alarm := range alarms {
		kind := machineapi.EtcdMemberAlarm_AlarmType(machineapi.EtcdMemberAlarm_AlarmType_value[alarm.Kind])
		list.MemberAlarms = append(list.MemberAlarms, &machineapi.EtcdMemberAlarm{MemberId: alarm.Member, Alarm: kind})
	}
	return &machineapi.EtcdAlarmListResponse{Messages: []*machineapi.EtcdAlarm{list}}, nil
}

// EtcdForfeitLeadership picks the first other member, without a look at its health.
func (service) EtcdForfeitLeadership(ctx context.Context, _ *machineapi.EtcdForfeitLeadershipRequest) (*machineapi.EtcdForfeitLeadershipResponse, error) {
	e, self, err := controlPlane(ctx, "etcd forfeit leadership")
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, changeLimit)
	defer cancel()
	local, err := e.Status(ctx, self)
	if err != nil {
		return nil, fmt.Errorf("failed to forfeit leadership: failed to get local etcd member ID: %w", err)
	}
	members, err := e.Members(ctx, self)
	others := slices.DeleteFunc(members, func(m etcd.Member) bool { return m.ID == local.ID })
	reply := &machineapi.EtcdForfeitLeadership{}
	switch {
	case err != nil:
	case len(others) == 0:
		err = errors.New("cannot forfeit leadership, only one member")
	case local.Leader == local.ID:
		reply.Member, err = others[0].Name, e.MoveLeader(ctx, self, others[0].ID)
	}
	if err != nil {
		return nil, fmt.Errorf("failed to forfeit leadership: %w", err)
	}
	return &machineapi.EtcdForfeitLeadershipResponse{Messages: []*machineapi.EtcdForfeitLeadership{reply}}, nil
}

// EtcdLeaveCluster cannot be repeated, and leaves a machine that rejoins at its next boot.
func (service) EtcdLeaveCluster(ctx context.Context, _ *machineapi.EtcdLeaveClusterRequest) (*machineapi.EtcdLeaveClusterResponse, error) {
	if _, _, err := controlPlane(ctx, "etcd leave"); err != nil {
		return nil, err
	}
	if err := target(ctx).leave(ctx); err != nil {
		return nil, err
	}
	return &machineapi.EtcdLeaveClusterResponse{Messages: []*machineapi.EtcdLeaveCluster{{}}}, nil
}

// leave is called without the lock.
func (m *machine) leave(ctx context.Context) error {
	c := m.cluster
	unlock := c.lock()
	self := m.host()
	unlock()
	ctx, cancel := context.WithTimeout(ctx, changeLimit)
	defer cancel()
	local, err := c.Etcd.Status(ctx, self)
	if err != nil {
		return fmt.Errorf("failed to leave cluster: failed to get local etcd member ID: %w", err)
	}
	for err = c.Etcd.Remove(ctx, self, local.ID); errors.Is(err, etcd.ErrUnhealthy) && ctx.Err() == nil; err = c.Etcd.Remove(ctx, self, local.ID) {
		time.Sleep(c.Phase / 2)
	}
	if err != nil {
		return fmt.Errorf("failed to leave cluster: failed to remove member %d: %w", local.ID, err)
	}
	defer c.lock()()
	c.Etcd.Stop(self)
	c.Etcd.Wipe(self)
	m.etcdState = serviceFinished
	return nil
}

// EtcdRemoveMemberByID makes one attempt, and leaves the member's machine alone.
func (service) EtcdRemoveMemberByID(ctx context.Context, request *machineapi.EtcdRemoveMemberByIDRequest) (*machineapi.EtcdRemoveMemberByIDResponse, error) {
	e, self, err := controlPlane(ctx, "etcd remove member")
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, changeLimit)
	defer cancel()
	switch err := e.Remove(ctx, self, request.GetMemberId()); {
	case errors.Is(err, etcd.ErrNotFound):
		return nil, status.Error(codes.NotFound, err.Error())
	case err != nil:
		return nil, fmt.Errorf("failed to remove member: %w", err)
	}
	return &machineapi.EtcdRemoveMemberByIDResponse{Messages: []*machineapi.EtcdRemoveMemberByID{{}}}, nil
}

// EtcdSnapshot ends its stream cleanly even if it could not read everything.
func (service) EtcdSnapshot(_ *machineapi.EtcdSnapshotRequest, stream machineapi.MachineService_EtcdSnapshotServer) error {
	e, self, err := controlPlane(stream.Context(), "etcd snapshot")
	if err != nil {
		return err
	}
	snapshot, err := e.Snapshot(stream.Context(), self)
	if err != nil {
		return fmt.Errorf("failed reading etcd snapshot: %w", err)
	}
	m := target(stream.Context())
	unlock := m.cluster.lock()
	if m.faults.ShortSnapshots > 0 {
		// The worst place to stop: the size still looks right.
		m.faults.ShortSnapshots, snapshot = m.faults.ShortSnapshots-1, snapshot[:len(snapshot)-4096]
	}
	unlock()
	for chunk := range slices.Chunk(snapshot, 8<<10) {
		if err := stream.Send(&common.Data{Bytes: chunk}); err != nil {
			return err
		}
	}
	return nil
}

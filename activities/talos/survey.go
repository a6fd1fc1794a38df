package talos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	machineapi "github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/siderolabs/talos/pkg/machinery/resources/cluster"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	"google.golang.org/grpc/codes"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/reach"
	"github.com/slipway-dev/slipway/internal/text"
)

// Survey asks the cluster what it is made of. A cluster that cannot say is no error, but has Trouble.
var Survey = task.Read(Tasks, "TalosSurvey", "Survey the cluster and its etcd", (*Client).survey)

// SurveyRequest is the input of Survey.
type SurveyRequest struct {
	// Via lists control planes to ask, beside the talosconfig's endpoints.
	Via []string `json:"via,omitempty"`
	// Probe has each member's health found out.
	Probe bool `json:"probe,omitempty"`
	// Required makes it an outage, and not Trouble, when no control plane answers.
	Required bool `json:"required,omitempty"`
}

// Cluster is what the control planes know.
type Cluster struct {
	// ID and Name are empty if no machine answered.
	ID   string `json:"id,omitempty"`
	Name string `json:"name,omitempty"`
	// Peers come from discovery, which can be off, and lists the dead for half an hour.
	Peers []Peer `json:"peers,omitempty"`
	Etcd  Etcd   `json:"etcd"`
	// Trouble says why there is no member list.
	Trouble *api.Error `json:"trouble,omitempty"`
	// Listed are the talosconfig's endpoints and nodes.
	Listed []string `json:"listed"`
	// CanSnapshot is true when the worker has somewhere to save a snapshot.
	CanSnapshot bool `json:"can_snapshot,omitempty"`
}

// Peer is a machine that discovery lists.
type Peer struct {
	Nodename     string   `json:"nodename"`
	Addresses    []string `json:"addresses"`
	ControlPlane bool     `json:"control_plane,omitempty"`
}

func (c *Client) survey(ctx context.Context, in SurveyRequest) (Cluster, error) {
	if err := c.requireAdmin(); err != nil {
		return Cluster{}, err
	}
	found, _, errs := reach.First(ctx, hedgeDelay(ctx), c.controlPlanes(in.Via), func(ctx context.Context, endpoint string) (Cluster, error) {
		return probe(ctx, c, route{endpoint: endpoint}, c.describeCluster)
	})
	found.Listed, found.CanSnapshot = slices.Concat(c.endpoints, c.nodes), task.SnapshotDir(ctx) != ""
	if errs != nil && in.Required {
		return found, c.errOutage(in.Via, errs)
	} else if errs != nil {
		found.Trouble = c.noAnswer(in.Via, errs)
		return found, ctx.Err()
	}
	// The endpoints may be a single machine, and that one on its way out.
	via := slices.Clone(in.Via)
	for _, peer := range found.Peers {
		for _, address := range peer.Addresses {
			if peer.ControlPlane && !slices.Contains(via, address) {
				via = append(via, address)
			}
		}
	}
	var err error
	if found.Etcd, _, err = c.members(ctx, via); in.Probe && err == nil {
		found.Etcd, _, err = c.health(ctx, via)
	}
	if api.IsType(err, api.QuorumLost) && task.Attempt(ctx) == 1 || api.IsType(err, api.SystemUnavailable) && in.Required {
		// The cause may be only an election, or an outage.
		return found, err
	}
	found.Trouble = task.Report(ctx, err)
	return found, ctx.Err()
}

func (c *Client) describeCluster(ctx context.Context, talos *client.Client) (found Cluster, err error) {
	r := &reader{ctx: ctx, talos: talos}
	read(r, cluster.InfoID, func(s *cluster.Info) { found.ID, found.Name = s.TypedSpec().ClusterID, s.TypedSpec().ClusterName })
	readAll(r, func(s *cluster.Member) {
		peer := Peer{Nodename: s.Metadata().ID(), ControlPlane: s.TypedSpec().MachineType.IsControlPlane()}
		for _, address := range s.TypedSpec().Addresses {
			peer.Addresses = append(peer.Addresses, address.String())
		}
		found.Peers = append(found.Peers, peer)
	})
	if found.Name == "" {
		// From 1.14, a cluster without an ID publishes no name either. `talosctl gen config` gives the context that name.
		read(r, runtime.MachineStatusID, func(s *runtime.MachineStatus) {
			if s.TypedSpec().Stage == runtime.MachineStageRunning {
				found.Name = c.context
			}
		})
	}
	if r.err == nil && found.Name == "" {
		r.err = errors.New("it does not name its cluster")
	}
	return found, r.err
}

func (c *Client) answers(via []string, errs []error) string {
	var said []string
	for i, endpoint := range c.controlPlanes(via) {
		said = append(said, fmt.Sprintf("%s (%s)", endpoint, words(errs[i])))
	}
	return text.Few(said, 4)
}

func (c *Client) noAnswer(via []string, errs []error) *api.Error {
	return api.Errorf(api.SystemUnavailable, "no control plane answers as this talosconfig's: %s", c.answers(via, errs)).
		WithHint("check the talosconfig's endpoints, and that port %d is open", apiPort)
}

func (c *Client) errOutage(via []string, errs []error) error {
	return task.Outage(task.Again(c.noAnswer(via, errs)))
}

// outage is an error if no control plane answers. A machine's silence then says nothing about the machine.
func (c *Client) outage(ctx context.Context, via []string) error {
	_, _, errs := reach.First(ctx, hedgeDelay(ctx), c.controlPlanes(via), func(ctx context.Context, endpoint string) (*machineapi.VersionResponse, error) {
		return probe(ctx, c, route{endpoint: endpoint}, func(ctx context.Context, talos *client.Client) (*machineapi.VersionResponse, error) {
			return talos.Version(ctx)
		})
	})
	if errs != nil {
		return c.errOutage(via, errs)
	}
	return nil
}

// members lists etcd's members, and returns the control plane that did. Its errors are all worth another try.
func (c *Client) members(ctx context.Context, via []string) (Etcd, string, error) {
	reply, from, errs := reach.First(ctx, hedgeDelay(ctx), c.controlPlanes(via), func(ctx context.Context, endpoint string) (*machineapi.EtcdMemberListResponse, error) {
		return probe(ctx, c, route{endpoint: endpoint}, func(ctx context.Context, talos *client.Client) (*machineapi.EtcdMemberListResponse, error) {
			return talos.EtcdMemberList(ctx, &machineapi.EtcdMemberListRequest{QueryLocal: true})
		})
	})
	if slices.ContainsFunc(errs, func(err error) bool { return client.StatusCode(err) == codes.Unknown && !errors.Is(err, errUnmapped) }) {
		return Etcd{}, "", task.Again(api.Errorf(api.QuorumLost, "no control plane has an etcd with a leader: %s", c.answers(via, errs)).WithHint(recoverHint))
	} else if errs != nil {
		return Etcd{}, "", c.errOutage(via, errs)
	}
	var e Etcd
	for _, message := range reply.GetMessages() {
		for _, listed := range message.GetMembers() {
			member := Member{ID: memberID(listed.GetId()), Name: listed.GetHostname(), Learner: listed.GetIsLearner()}
			for _, peerURL := range listed.GetPeerUrls() {
				if parsed, err := url.Parse(peerURL); err == nil {
					member.Addresses = append(member.Addresses, reach.Canonical(parsed.Hostname()))
				}
			}
			e.Members = append(e.Members, member)
		}
	}
	slices.SortFunc(e.Members, func(a, b Member) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	return e, from, nil
}

func memberID(id uint64) string { return fmt.Sprintf("%016x", id) }

// health lists the members and probes each. The list shows dead members as
// live, Talos's health check lags, and etcd's own misses one that has just hung.
func (c *Client) health(ctx context.Context, via []string) (Etcd, string, error) {
	e, from, err := c.members(ctx, via)
	alarms := make([][]*machineapi.EtcdMemberAlarm, len(e.Members))
	each(len(e.Members), func(i int) {
		member := &e.Members[i]
		read := member.probe
		var routes []route
		for _, address := range member.Addresses {
			// etcd may have a network of its own, which only the control planes are on.
			routes = append(routes, route{endpoint: address}, route{endpoint: from, node: address})
		}
		found, _, errs := reach.First(ctx, hedgeDelay(ctx), routes, func(ctx context.Context, to route) (probed, error) {
			return probe(ctx, c, to, read)
		})
		if len(errs) > 0 {
			member.Why = words(errs[0])
		} else if len(routes) > 0 {
			*member, alarms[i] = found.Member, found.alarms
		}
	})
	for _, alarm := range slices.Concat(alarms...) {
		raised := alarm.GetAlarm().String()
		if i := slices.IndexFunc(e.Members, func(m Member) bool { return m.ID == memberID(alarm.GetMemberId()) }); i >= 0 {
			raised += " on " + e.Members[i].String()
		}
		if alarm.GetAlarm() != machineapi.EtcdMemberAlarm_NONE && !slices.Contains(e.Alarms, raised) {
			e.Alarms = append(e.Alarms, raised)
		}
	}
	return e, from, cmp.Or(err, ctx.Err())
}

type probed struct {
	Member
	alarms []*machineapi.EtcdMemberAlarm
}

func (m Member) probe(ctx context.Context, talos *client.Client) (probed, error) {
	found := probed{Member: m}
	status, err := localStatus(ctx, talos)
	found.applied = status.GetRaftAppliedIndex()
	if err != nil {
		return found, err
	}
	if id := memberID(status.GetMemberId()); id != m.ID {
		return found, fmt.Errorf("its address is now that of member %s", id)
	}
	if found.MachineID, err = readFile(ctx, talos, machineIDFile); err != nil {
		return found, err
	}
	switch {
	case m.Learner:
		found.Why = "it is a learner"
	case status.GetLeader() == 0:
		found.Why = cmp.Or(strings.Join(status.GetErrors(), ", "), "it has no leader")
	default:
		// A status comes from the member's memory. The alarm list goes through consensus.
		reply, err := talos.EtcdAlarmList(ctx)
		if err != nil {
			return found, err
		}
		for _, message := range reply.GetMessages() {
			found.alarms = append(found.alarms, message.GetMemberAlarms()...)
		}
		found.Healthy, found.Leader = true, status.GetLeader() == status.GetMemberId()
	}
	return found, nil
}

func localStatus(ctx context.Context, talos *client.Client) (*machineapi.EtcdMemberStatus, error) {
	reply, err := talos.EtcdStatus(ctx)
	if err != nil {
		return nil, err
	}
	if len(reply.GetMessages()) == 0 {
		return nil, errors.New("etcd's status is empty")
	}
	return reply.GetMessages()[0].GetMemberStatus(), nil
}

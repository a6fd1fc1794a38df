package nomad

import (
	"strings"

	"github.com/hashicorp/nomad/api"
	"github.com/hashicorp/nomad/api/contexts"
)

// These endpoints are for the nomad command, with which users look at a rehearsal.

func (s *Sim) search(r *request) reply {
	body, ok := decode[api.SearchRequest](r)
	if !ok {
		return malformed
	}
	matches := map[contexts.Context][]string{body.Context: {}}
	add := func(kind contexts.Context, id string, visible bool) {
		if visible && kind == body.Context && strings.HasPrefix(id, body.Prefix) {
			matches[kind] = append(matches[kind], id)
		}
	}
	for _, k := range sortedKeys(s.volumes) {
		add(contexts.Volumes, k.id, r.lists(k) && r.can(k.namespace, listVolumeCapabilities...))
	}
	for _, n := range s.nodes {
		add(contexts.Nodes, n.id, !n.purged && r.readsNodes())
	}
	return answer(api.SearchResponse{Matches: matches})
}

func (s *Sim) listPlugins(r *request) reply {
	if !r.readsPlugins() {
		return denied
	}
	list, listed := []api.CSIPluginListStub{}, map[string]bool{}
	for _, a := range s.allocsWhere(func(a *alloc) bool { return pluginOf(a.group) != nil }) {
		if id := pluginOf(a.group).ID; !listed[id] && strings.HasPrefix(id, r.param("prefix")) {
			p := s.describePlugin(id)
			listed[id] = true
			list = append(list, api.CSIPluginListStub{
				ID: id, ControllerRequired: true, ControllersHealthy: p.ControllersHealthy, ControllersExpected: p.ControllersExpected,
				NodesHealthy: p.NodesHealthy, NodesExpected: p.NodesExpected,
			})
		}
	}
	return answer(list)
}

func (s *Sim) summary(k key) *api.JobSummary {
	out := &api.JobSummary{JobID: k.id, Namespace: k.namespace, Summary: map[string]api.TaskGroupSummary{}}
	for _, a := range s.allocsWhere(func(a *alloc) bool { return a.job == s.jobs[k] }) {
		counts := out.Summary[*a.group.Name]
		*map[string]*int{
			api.AllocClientStatusPending: &counts.Starting, api.AllocClientStatusRunning: &counts.Running, api.AllocClientStatusUnknown: &counts.Unknown,
			api.AllocClientStatusComplete: &counts.Complete, api.AllocClientStatusLost: &counts.Lost,
		}[a.status]++
		out.Summary[*a.group.Name] = counts
	}
	return out
}

func (s *Sim) jobSummary(r *request) reply {
	if !r.can(r.namespace, "read-job") {
		return denied
	}
	return answer(s.summary(r.key()))
}

// The simulator schedules at once, so it keeps no evaluations and no deployments.

func (*Sim) noEvaluations(*request) reply { return answer([]api.Evaluation{}) }

func (*Sim) noDeployment(*request) reply { return answer[*api.Deployment](nil) }

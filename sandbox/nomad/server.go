package nomad

import (
	"slices"

	"github.com/hashicorp/nomad/api"
)

// Settings are what differs from one cluster's servers to another's.
type Settings struct {
	// Version 1.11.2 does not place again, on a node that becomes eligible, a system job that has run there.
	Version string
	// NeedsVaultToken refuses a job with a vault block, as servers before 1.10 do that allow no unauthenticated use of Vault.
	NeedsVaultToken bool
}

// Configure changes the servers' settings.
func (s *Sim) Configure(change func(*Settings)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.settings)
}

func (s *Sim) peers(*request) reply { return answer([]string{s.server + ":4647"}) }

func (s *Sim) members(r *request) reply {
	if !r.readsNodes() {
		return denied
	}
	return answer(api.ServerMembers{ServerName: s.server, Members: []*api.AgentMember{{Name: s.server, Tags: map[string]string{"build": s.settings.Version}}}})
}

var noVaultToken = refuse("1 error occurred:\n\t* Vault used in the job but missing Vault token\n\n")

func (s *Sim) lacksVaultToken(spec *api.Job) bool {
	return s.settings.NeedsVaultToken && slices.ContainsFunc(spec.TaskGroups, func(g *api.TaskGroup) bool {
		return slices.ContainsFunc(g.Tasks, func(t *api.Task) bool { return t.Vault != nil })
	})
}

// makeEligible is where 1.11.2 leaves out evaluations.
func (s *Sim) makeEligible(n *node) {
	if !n.eligible && s.settings.Version == "1.11.2" {
		for _, a := range s.allocsWhere(func(a *alloc) bool { return a.node == n }) {
			n.unevaluated = append(n.unevaluated, a.job)
		}
	}
	n.eligible = true
}

func (s *Sim) evaluateJob(r *request) reply {
	j, found := s.jobs[r.key()]
	switch {
	case !r.can(r.namespace, "submit-job", "evaluate-job"):
		return denied
	case !found:
		return refuse("job not found")
	}
	for _, n := range s.nodes {
		n.unevaluated = slices.DeleteFunc(n.unevaluated, func(other *job) bool { return other == j })
	}
	return answer(api.JobRegisterResponse{EvalID: newID()})
}

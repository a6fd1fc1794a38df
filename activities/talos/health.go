package talos

import (
	"slices"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// DeadVoters are those that a probe did not find healthy.
func (e Etcd) DeadVoters() []Member {
	return slices.DeleteFunc(slices.Clone(e.Members), func(m Member) bool { return m.Learner || m.Healthy })
}

// Margin is how many more voters may fail. It is negative without quorum.
func (e Etcd) Margin() int {
	voters, healthy := e.count()
	return healthy - Quorum(voters)
}

// whole is Sound that also objects to a single dead voter.
func (e Etcd) whole() error {
	if err := e.Sound(); err != nil || len(e.DeadVoters()) == 0 {
		return err
	}
	voters, healthy := e.count()
	return api.Errorf(api.QuorumAtRisk, "etcd has %d of its %s, and needs %d; not healthy: %s", healthy, text.Count(voters, "voter"), Quorum(voters), e.unhealthy()).
		WithHint("bring those control planes back; `slipway audit` says how to remove them")
}

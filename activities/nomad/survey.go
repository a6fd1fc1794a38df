package nomad

import (
	"cmp"
	"context"
	"slices"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// survey is one look at some volumes and at everything that bears on them.
type survey struct {
	jobs []job
	// volumes leaves out those that do not exist.
	volumes    []*nomadapi.CSIVolume
	plugins    plugins
	nodeStatus map[string]string
	// changed blocks on a volume that is claimed, if any is.
	changed blocker
}

// survey reads the volumes after the jobs, so that the claims are the fresher of the two.
func (c *Client) survey(ctx context.Context, namespace string, ids []string) (survey, error) {
	jobs, err := c.jobs(ctx, namespace)
	s := survey{jobs: jobs, plugins: plugins{}, nodeStatus: map[string]string{}}
	if err != nil {
		return s, err
	}
	for _, id := range ids {
		v, changed, err := c.readVolume(ctx, namespace, id)
		if err != nil {
			return s, err
		}
		if v == nil {
			continue
		}
		s.volumes = append(s.volumes, v)
		if len(s.holders(v)) > 0 {
			s.changed = changed
		}
		if err := cmp.Or(c.readPlugin(ctx, s.plugins, v.PluginID), c.readNodeStatus(ctx, s.nodeStatus, v)); err != nil {
			return s, err
		}
	}
	return s, nil
}

func (s survey) holders(v *nomadapi.CSIVolume) []holder { return holdersOf(v, s.nodeStatus) }

func (s survey) job(id string) (job, bool) {
	at := slices.IndexFunc(s.jobs, func(j job) bool { return j.ID == id })
	if at < 0 {
		return job{}, false
	}
	return s.jobs[at], true
}

// users returns the live jobs that claim the volume or merely name it.
func (s survey) users(v *nomadapi.CSIVolume) (users []job) {
	holders := s.holders(v)
	for _, j := range s.jobs {
		claims := slices.ContainsFunc(holders, func(h holder) bool { return h.running() && h.alloc.JobID == j.ID })
		if isLive(j.JobListStub) && (claims || j.names(v.ID)) {
			users = append(users, j)
		}
	}
	return users
}

// describeUsers says for each job where it holds the volume, or that it only names it.
func (s survey) describeUsers(v *nomadapi.CSIVolume, users []job) string {
	holders, words := s.holders(v), make([]string, len(users))
	for i, j := range users {
		words[i] = "job " + j.ID + " (which names it, and may claim it at any time)"
		if at := slices.IndexFunc(holders, func(h holder) bool { return h.alloc != nil && h.alloc.JobID == j.ID }); at >= 0 {
			words[i] = holders[at].who()
		}
	}
	return text.Few(words, 5)
}

// guard is what must hold from the moment that the jobs are stopped until each volume is deleted.
func (s survey) guard(refs []VolumeRef) error {
	for _, v := range s.volumes {
		if !slices.Contains(refs, refOf(v)) {
			return api.Errorf(api.ChangedMeanwhile, "volume %s is no longer the one that was planned: someone else made a new one of that ID", v.ID).
				WithHint("if the new one should be deleted too, start another run, after `abandon` if this one is stuck")
		}
		if users := s.users(v); len(users) > 0 {
			return api.Errorf(api.VolumeInUse, "volume %s is wanted again, by %s", v.ID, s.describeUsers(v, users)).
				WithHint("someone started that job during the run; find out why, then run again")
		}
		if err := checkPlugin(v, s.plugins[v.PluginID], s.holders(v)); err != nil {
			return err
		}
	}
	return nil
}

func (s survey) claims() (claims []claim) {
	for _, v := range s.volumes {
		for _, h := range s.holders(v) {
			claims = append(claims, claim{h, v})
		}
	}
	return claims
}

// held says who holds each volume, or "" if none is held.
func (s survey) held() string {
	var held []string
	for _, v := range s.volumes {
		if holders := s.holders(v); len(holders) > 0 {
			held = append(held, v.ID+" is held by "+text.Few(describe(holders, holder.String), 3))
		}
	}
	return text.Few(held, 3)
}

func describe[T any](items []T, word func(T) string) []string {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = word(item)
	}
	return words
}

package nomad

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// A plan refuses what its run could begin, but not undo.

// undoTime is how long a token must outlast the run's timeout.
const undoTime = 5 * time.Minute

// checkTokenLasts passes outside a plan, where the run's timeout is not given.
func checkTokenLasts(ctx context.Context, r rights) error {
	timeout := task.ScopeOf(ctx).Timeout
	if r.expires == nil || timeout == 0 || time.Until(*r.expires) > timeout+undoTime {
		return nil
	}
	return api.Errorf(api.PermissionDenied, "the Nomad token expires in %s, and the run may need it for its timeout of %s and then for an undo", time.Until(*r.expires).Round(time.Second), timeout).
		WithHint("use a token that lasts longer, or set a timeout that ends %s before the token does", undoTime)
}

// checkRevertible has Nomad judge each job as if it were submitted now, which is what a revert does.
func (c *Client) checkRevertible(ctx context.Context, namespace string, jobs []PlannedJob) error {
	for _, planned := range jobs {
		if !planned.Live {
			continue
		}
		j, err := c.readJob(ctx, namespace, planned.ID)
		if err != nil {
			return err
		}
		if j == nil || j.Dispatched {
			continue
		}
		err = c.write(ctx, namespace, func(w *nomadapi.WriteOptions) error {
			_, _, err := c.api.Jobs().Plan(j, false, w)
			return err
		})
		switch {
		case says(err, "Vault"):
			return api.Errorf(api.RequestRejected, "job %s could be stopped, but not started again by an undo: %s", planned.ID, text.Clip(wordsOf(err), 300)).
				WithHint("move it to a Vault workload identity, or stop it yourself first")
		case err != nil && statusOf(err) != http.StatusForbidden && statusOf(err) != http.StatusInternalServerError:
			return classify("check job "+planned.ID, err)
		}
	}
	return nil
}

// checkSystemJobsReturn asks for the right to evaluate a job only of the version whose undo needs it.
func (c *Client) checkSystemJobsReturn(ctx context.Context, r rights, s nodeSurvey) error {
	var lacking []string
	for _, a := range s.allocs {
		if isSystem(a) && meantToRun(a.DesiredStatus, a.ClientStatus) {
			lacking = append(lacking, r.lacks(a.Namespace, "submit-job", "evaluate-job")...)
		}
	}
	if len(lacking) == 0 {
		return nil
	}
	servers, err := read(ctx, c, "the servers", "", func(q *nomadapi.QueryOptions) (*nomadapi.ServerMembers, *nomadapi.QueryMeta, error) {
		servers, err := c.api.Agent().MembersOpts(q)
		return servers, nil, err
	})
	if servers == nil || !slices.ContainsFunc(servers.Members, func(m *nomadapi.AgentMember) bool {
		version, _, _ := strings.Cut(m.Tags["build"], "+")
		return version == "1.11.2"
	}) {
		return err
	}
	return errLacks("bring the node's system jobs back after an undo, which Nomad 1.11.2 does not do by itself", lacking)
}

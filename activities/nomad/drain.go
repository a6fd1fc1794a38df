package nomad

import (
	"cmp"
	"context"
	"slices"
	"time"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// Phase is a half of a drain. The plugins that unmount and detach are system
// jobs, and one drain would stop them before they had.
type Phase string

// The phases, in order.
const (
	PhaseWork   Phase = "work"
	PhaseSystem Phase = "system"
)

// The keys of a drain's meta.
const (
	metaOwner = "slipway"
	metaPhase = "slipway-phase"
)

// Drain is one phase of this run's drain.
type Drain struct {
	DrainRequest
	Phase Phase `json:"phase"`
	// Work and PluginsStoppedEarly are the plan's.
	Work                Work     `json:"work"`
	PluginsStoppedEarly []string `json:"doomed,omitempty"`
}

// lastDrain returns who started the node's latest drain, if slipway did.
func lastDrain(node *nomadapi.Node) (task.Owner, Phase) {
	if node.LastDrain == nil {
		return task.Owner{}, ""
	}
	owner, _ := task.FindMark(node.LastDrain.Meta[metaOwner])
	return owner, Phase(node.LastDrain.Meta[metaPhase])
}

// checkNoForeignDrain lets a run take over from an earlier one of its installation, whose lock it now has.
func checkNoForeignDrain(node *nomadapi.Node, me task.Owner) error {
	if owner, _ := lastDrain(node); node.DrainStrategy == nil || owner.Run != "" && owner.Installation == me.Installation {
		return nil
	}
	return api.Errorf(api.ForeignDrain, "someone else has been draining node %s since %s", node.Name, node.DrainStrategy.StartedAt.UTC().Format(time.RFC3339)).
		WithHint("let that drain finish, or end it with `nomad node drain -disable -keep-ineligible %s`; then run again", node.ID)
}

// checkOurs fails if this run's drain was cancelled, replaced or reversed.
func checkOurs(node *nomadapi.Node, me task.Owner) error {
	var how string
	switch owner, _ := lastDrain(node); {
	case owner != me:
		how = "replaced this run's drain of node %s"
	case node.LastDrain.Status == nomadapi.DrainStatusCanceled:
		how = "cancelled the drain of node %s"
	case isEligible(node):
		how = "made node %s eligible again"
	default:
		return nil
	}
	return api.Errorf(api.ChangedMeanwhile, "someone else "+how, node.Name).WithHint("find out why, then run again")
}

// startDrain reads first, because sending a drain again restarts its deadline.
func (c *Client) startDrain(ctx context.Context, in Drain) (task.None, error) {
	me := task.ScopeOf(ctx).Owner
	node, _, err := c.needNode(ctx, in.Node)
	if err != nil {
		return task.None{}, err
	}
	owner, phase := lastDrain(node)
	if owner == me || in.Phase == PhaseSystem {
		err = checkOurs(node, me)
	} else {
		err = checkNoForeignDrain(node, me)
	}
	if err != nil || owner == me && (phase == in.Phase || phase == PhaseSystem) {
		return task.None{}, err
	}
	deadline := cmp.Or(time.Duration(in.Options.Deadline), api.DefaultDrainDeadline)
	return task.None{}, c.updateDrain(ctx, "drain", in.Node, nomadapi.DrainOptions{
		DrainSpec: &nomadapi.DrainSpec{Deadline: deadline, IgnoreSystemJobs: in.Phase == PhaseWork},
		Meta:      map[string]string{metaOwner: me.Mark(), metaPhase: string(in.Phase)},
	})
}

func (c *Client) updateDrain(ctx context.Context, verb string, node NodeRef, options nomadapi.DrainOptions) error {
	return classify(verb+" node "+node.Name, c.write(ctx, "", func(w *nomadapi.WriteOptions) error {
		_, err := c.api.Nodes().UpdateDrainOpts(node.ID, &options, w)
		return err
	}))
}

// drainWatch is what a wait for a drain carries from poll to poll.
type drainWatch struct {
	*Client
	Drain
	claims       *claimFinder
	evictions    *evictionFinder
	blockedSince time.Time
	plugins      *pluginWatch
}

// awaitDrain also waits for tasks, claims and attachments, which can outlast a drain that Nomad calls complete.
func (c *Client) awaitDrain(ctx context.Context, in Drain) (task.None, error) {
	w := &drainWatch{Client: c, Drain: in, claims: c.claimFinder(), evictions: c.evictionFinder(in.Work), plugins: c.pluginWatch()}
	return task.None{}, watch(ctx, func() (string, blocker, error) { return w.look(ctx) })
}

func (w *drainWatch) look(ctx context.Context) (string, blocker, error) {
	node, nodeChanged, err := w.needNode(ctx, w.Node)
	if err == nil {
		err = checkOurs(node, task.ScopeOf(ctx).Owner)
	}
	if err != nil {
		return "", nil, err
	}
	allocs, allocsChanged, err := w.nodeAllocations(ctx, w.Node)
	if err != nil {
		return "", nil, err
	}
	blocked, err := w.checkPlaced(ctx, allocs)
	if err != nil {
		return "", nil, err
	}
	held, kept, err := w.checkClaims(ctx, node)
	switch left := w.unfinished(node, allocs); {
	case err != nil:
		return "", nil, err
	case left != "":
		return left, allocsChanged, nil
	case node.DrainStrategy != nil:
		return "Nomad has yet to mark the drain complete", nodeChanged, nil
	case len(held) > 0:
		return text.Few(describe(held, claim.String), 3), w.claims.changed, nil
	case blocked != "":
		return blocked, nil, nil
	}
	attached, err := w.claims.attached(ctx, node, kept)
	return attached, nil, err
}

// unfinished names the allocations that have yet to end in this phase.
func (w *drainWatch) unfinished(node *nomadapi.Node, allocs []*nomadapi.Allocation) string {
	var left []string
	for _, a := range allocs {
		spared := w.Phase == PhaseWork && isSystem(a) && a.DesiredStatus == nomadapi.AllocDesiredStatusRun && !migrating(a)
		if !spared && !isFinal(a.ClientStatus) {
			left = append(left, label(a))
		}
	}
	if len(left) == 0 {
		return ""
	}
	seen := "still on " + node.Name + ": " + text.Few(left, 5)
	switch {
	case node.Status == nomadapi.NodeStatusDisconnected:
		return seen + " (the node is disconnected; it must return or go down first)"
	case node.DrainStrategy != nil:
		return seen + " (stopped by force at " + node.DrainStrategy.ForceDeadline.UTC().Format(time.TimeOnly) + " UTC)"
	}
	return seen
}

// checkPlaced fails the drain once a stopped service has gone without a
// replacement for a while. The plan asks about each job alone, and cannot see them compete.
func (w *drainWatch) checkPlaced(ctx context.Context, allocs []*nomadapi.Allocation) (string, error) {
	if w.Options.AllowUnplaced || w.Phase == PhaseSystem {
		return "", nil
	}
	found, err := w.evictions.among(ctx, allocs)
	if err != nil || len(found.Blocked) == 0 {
		w.blockedSince = time.Time{}
		return "", err
	}
	if w.blockedSince.IsZero() {
		w.blockedSince = time.Now()
	}
	if time.Since(w.blockedSince) > task.TimingOf(ctx).Settle {
		return "", errUnplaced(w.Node.Name, Names(found.Blocked))
	}
	return "no replacement yet for " + text.Few(Names(found.Blocked), 5), nil
}

// checkClaims returns the claims to wait for, and those of system jobs, which stay.
func (w *drainWatch) checkClaims(ctx context.Context, node *nomadapi.Node) (held, kept []claim, err error) {
	claims, err := w.claims.on(ctx, node)
	if err != nil {
		return nil, nil, err
	}
	for _, c := range claims {
		if w.Phase == PhaseWork && c.ofSystemJob() {
			kept = append(kept, c)
		} else {
			held = append(held, c)
		}
	}
	if w.Phase == PhaseWork {
		stoppedEarly := func(c claim) bool { return slices.Contains(w.PluginsStoppedEarly, c.volume.PluginID) }
		err = w.plugins.check(ctx, slices.DeleteFunc(slices.Clone(held), stoppedEarly))
	}
	return held, kept, err
}

// Allocations are allocations on a node.
type Allocations struct {
	Node        NodeRef    `json:"node"`
	Allocations []AllocRef `json:"allocations"`
}

// stopAllocations stops allocations on an ineligible node, where Nomad does not replace them.
func (c *Client) stopAllocations(ctx context.Context, in Allocations) (task.None, error) {
	allocs, _, err := c.nodeAllocations(ctx, in.Node)
	if err != nil {
		return task.None{}, err
	}
	for _, a := range allocs {
		if !meantToRun(a.DesiredStatus, a.ClientStatus) || !slices.ContainsFunc(in.Allocations, func(r AllocRef) bool { return r.ID == a.ID }) {
			continue
		}
		err := c.write(ctx, a.Namespace, func(w *nomadapi.WriteOptions) error {
			_, err := c.api.Raw().Write("/v1/allocation/"+a.ID+"/stop", nil, nil, w)
			return err
		})
		if err != nil {
			return task.None{}, classify("stop allocation "+label(a), err)
		}
	}
	return task.None{}, nil
}

// MakeEligible is the command that puts a node back in service.
func MakeEligible(nodeID string, draining bool) string {
	if draining {
		return "nomad node drain -disable " + nodeID
	}
	return "nomad node eligibility -enable " + nodeID
}

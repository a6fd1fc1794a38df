// Package audit finds what other tools and dead runs have left behind, each with the command that mends it. It only reads.
package audit

import (
	"cmp"
	"context"
	"slices"

	"github.com/slipway-dev/slipway/activities/maas"
	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/worker"
	"github.com/slipway-dev/slipway/worker/inventory"
	"github.com/slipway-dev/slipway/worker/session"
	"github.com/slipway-dev/slipway/workflows/run"
)

// Kind is the stable name of a kind of finding.
type Kind string

// The kinds.
const (
	Unreachable      Kind = "unreachable"
	QuorumAtRisk     Kind = "quorum_at_risk"
	DeadMember       Kind = "dead_member"
	StuckRun         Kind = "stuck_run"
	UnattendedRun    Kind = "unattended_run"
	SharedBMC        Kind = "shared_bmc"
	StaleClaim       Kind = "stale_claim"
	GhostNode        Kind = "ghost_node"
	LeftOutOfService Kind = "left_out_of_service"
	HalfAdded        Kind = "half_added"
)

// Kinds lists them all, the most pressing first.
func Kinds() []Kind {
	return []Kind{Unreachable, QuorumAtRisk, DeadMember, StuckRun, UnattendedRun, SharedBMC, StaleClaim, GhostNode, LeftOutOfService, HalfAdded}
}

// Finding is one thing that is amiss.
type Finding struct {
	Kind     Kind   `json:"kind"`
	Resource string `json:"resource"`
	// Connection is empty for a run.
	Connection string `json:"connection,omitempty"`
	Message    string `json:"message"`
	// Fix is a command for a shell. One that erases or gives up anything shows a plan first, and asks.
	Fix string `json:"fix"`
}

// Report is what `slipway audit --json` prints.
type Report struct {
	Findings []Finding `json:"findings"`
}

// Complete reports whether every system answered, so that a kind without findings has none.
func (r Report) Complete() bool {
	return !slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Kind == Unreachable })
}

// Auditor audits the systems of a reader, and the runs of a session.
type Auditor struct {
	Reader *inventory.Reader
	// Session is nil if Temporal cannot be reached, and NoSession then says why.
	Session   *session.Session
	NoSession error
}

// suspect is a finding unless an open run holds one of its locks, and so is still at work on it or is a finding itself.
type suspect struct {
	Finding
	// id tells apart resources of one name.
	id    string
	locks []run.Lock
}

// identity is what two looks at one suspect have in common.
type identity struct {
	kind                     Kind
	resource, connection, id string
}

func (s suspect) identity() identity { return identity{s.Kind, s.Resource, s.Connection, s.id} }

// Run audits. What it finds it looks at twice, since a run may have ended between the look at a system and that at the locks.
func (a Auditor) Run(ctx context.Context) (Report, error) {
	found := a.look(ctx)
	if slices.ContainsFunc(found, func(s suspect) bool { return s.Kind != Unreachable && s.Kind != StuckRun }) {
		first := map[identity]bool{}
		for _, s := range found {
			first[s.identity()] = true
		}
		found = slices.DeleteFunc(a.look(ctx), func(s suspect) bool { return s.Kind != Unreachable && !first[s.identity()] })
	}
	report, listed := Report{Findings: []Finding{}}, map[identity]bool{}
	for _, s := range found {
		if !listed[s.identity()] {
			listed[s.identity()], report.Findings = true, append(report.Findings, s.Finding)
		}
	}
	slices.SortStableFunc(report.Findings, func(x, y Finding) int {
		return cmp.Or(cmp.Compare(slices.Index(Kinds(), x.Kind), slices.Index(Kinds(), y.Kind)), cmp.Compare(x.Resource, y.Resource))
	})
	return report, ctx.Err()
}

func (a Auditor) look(ctx context.Context) []suspect {
	site := a.Reader.Survey(ctx, (*maas.Client).RecordsWithBMCs)
	nodes := newNodes(site, a.Reader.Settings)
	found := slices.Concat(
		unreachableIn(site), a.otherSystems(ctx),
		halfAdded(site), sharedBMCs(site),
		nodes.etcd(), nodes.ghosts(), nodes.outOfService(), a.staleClaims(ctx, site),
	)
	err := a.NoSession
	if a.Session != nil {
		var ofRuns, unheld []suspect
		if ofRuns, err = a.openRuns(ctx); err == nil {
			unheld, err = a.unheld(ctx, a.Session.Host, found)
		}
		if err == nil {
			return append(unheld, ofRuns...)
		}
	}
	for i := range found {
		if len(found[i].locks) > 0 {
			found[i].Message += "; a run may be at work on it"
		}
	}
	return append(found, unreachable(inventory.Unreachable{System: inventory.Temporal, Error: api.AsError(err)}))
}

// unheld leaves out the suspects that an open run has locked.
func (a Auditor) unheld(ctx context.Context, host *worker.Host, all []suspect) (free []suspect, err error) {
	handle, ids := a.Reader.Handle(ctx), make([][]string, len(all))
	for i, s := range all {
		ids[i] = handle.LockIDs(s.locks)
	}
	var holders map[string]runs.Holder
	if failure := a.Reader.Ask(ctx, func(ctx context.Context) (err error) {
		holders, err = (&runs.Client{Temporal: host.Client}).LockHolders(ctx, slices.Compact(slices.Sorted(slices.Values(slices.Concat(ids...)))))
		return err
	}); failure != nil {
		return nil, failure
	}
	for i, s := range all {
		if !slices.ContainsFunc(ids[i], func(id string) bool { return holders[id].ID != "" }) {
			free = append(free, s)
		}
	}
	return free, nil
}

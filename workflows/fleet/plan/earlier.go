package plan

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
)

//workflowcheck:activity

// The keys under which a fleet keeps in its memo what later fleets need of it.
const (
	// MemoList holds the digest of its rows.
	MemoList = "list"
	// MemoContinues holds the run IDs of the unfinished fleets that it continues.
	MemoContinues = "continues"
)

// earlierFleet is a fleet that has done some of its machines, and not all.
type earlierFleet struct {
	id, runID string
	// done has the goal that it reached for a machine, under each name that it knew the machine by. unfinished has the others' names.
	done       map[string]goal
	unfinished map[string]bool
}

// goal is what a row asked for. Its digest leaves sealed values out, so they are compared apart.
type goal struct {
	digest string
	sealed []api.Secret
	// begun is set for a row that was not finished, although its work was done or may have been.
	begun api.WorkDone
}

func (g goal) isThatOf(ctx context.Context, r *row) bool {
	return g.digest == r.Goal && slices.EqualFunc(g.sealed, sealedIn(r.input), func(a, b api.Secret) bool { return task.SameSecret(ctx, a, b) })
}

func sealedIn(row api.Row) (sealed []api.Secret) {
	for _, field := range input.Secrets(row) {
		if field.Secret.Sealed != "" {
			sealed = append(sealed, *field.Secret)
		}
	}
	return sealed
}

type earlierFleets []earlierFleet

// spare keeps a machine that one of the fleets has done from being done again.
func (fleets earlierFleets) spare(ctx context.Context, r *row) {
	for _, fleet := range fleets {
		for _, name := range namesOf(r.PlannedRow) {
			switch reached, done := fleet.done[name]; {
			case done && reached.begun != api.WorkDone{} && reached.isThatOf(ctx, r):
				// Also if it seems to need nothing: a node that has its new version may never have recovered.
				r.earlier = reached.begun
				return
			case done && r.Outcome == api.Unchanged:
				return
			case done && reached.isThatOf(ctx, r):
				r.leaveAlone("left alone, because fleet %s has done it; --again does it again", fleet.id)
				r.finishedBy = fleet.id
				return
			case done && r.irreversible():
				// Leaving it alone would ignore what is now asked, and the change may be meant only for the machines that failed.
				r.refuse(api.Errorf(api.DoneBefore, "fleet %s has done it, with other options", fleet.id).
					WithHint("take it out of the list, or pass --again (again: true) to do it again"))
				return
			}
		}
	}
}

// warnOfRepeat is for fleets that this one does not continue: its list may be one of theirs, corrected and saved under a new name.
func (fleets earlierFleets) warnOfRepeat(r *row) {
	for _, fleet := range fleets {
		if slices.ContainsFunc(namesOf(r.PlannedRow), func(name string) bool { _, done := fleet.done[name]; return done }) {
			r.Warnings = append(r.Warnings, "the unfinished fleet "+fleet.id+" has done it already, and this list does it again; "+
				"if this is that list corrected, give the file its old name, or take the machine out")
			return
		}
	}
}

func (fleets earlierFleets) runIDs() (ids []string) {
	for _, fleet := range fleets {
		ids = append(ids, fleet.runID)
	}
	return ids
}

func namesOf(r runs.PlannedRow) []string {
	if r.Approved.Target.Node != "" {
		// Unlike MAAS's names, those of nodes may differ only in their domain.
		return []string{strings.ToLower(r.Name), strings.ToLower(r.Approved.Target.Hostname)}
	}
	names := []string{api.MachineKey(r.Name), strings.ToLower(r.Approved.Target.Hostname), r.Approved.Target.SystemID}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

// findEarlierFleets returns the unfinished fleets that this one continues, the latest first: those of a list of the same
// name, and those that left one of its machines undone. A fleet is finished once one that continues it has ended well.
// others are the remaining unfinished fleets that have done one of its machines.
func (p *planner) findEarlierFleets(ctx context.Context, pages [][]*row, digest string) (continued, others earlierFleets, err error) {
	found, err := p.temporal.Search(ctx, runs.Search{Workflow: api.RunFleet, Sites: p.sites()})
	if err != nil {
		return nil, nil, err
	}
	var names []string
	for _, r := range slices.Concat(pages...) {
		names = append(names, api.MachineKey(r.Name), strings.ToLower(r.Name))
	}
	// finished and inherited hold run IDs, and finished also the digests of lists.
	finished, inherited := map[string]bool{}, map[string]bool{}
	for _, run := range found {
		list, continues := listOf(run)
		if outcome := run.Memo.Outcome; outcome == api.Done || outcome == api.Unchanged {
			for _, key := range append(continues, list) {
				finished[key] = true
			}
			continue
		}
		if run.ID() == p.Owner.ID && run.Open || !run.Began("") || finished[run.RunID()] || list != "" && finished[list] {
			continue
		}
		fleet, err := p.readEarlier(ctx, run, names)
		if err != nil {
			return nil, nil, err
		}
		sameList := list == digest || run.Subject() == p.List
		takesOver := slices.ContainsFunc(names, func(name string) bool { return fleet.unfinished[name] })
		if len(fleet.done)+len(fleet.unfinished) > 0 && (sameList || takesOver || inherited[run.RunID()]) {
			continued = append(continued, fleet)
			for _, id := range continues {
				inherited[id] = true
			}
		} else if len(fleet.done) > 0 {
			others = append(others, fleet)
		}
	}
	return continued, others, nil
}

// listOf reads what a fleet has kept in its memo. One of the first edition has its digest only in its plan.
func listOf(run runs.Earlier) (digest string, continues []string) {
	fields := run.Info.GetMemo().GetFields()
	_ = json.Unmarshal(fields[MemoContinues].GetData(), &continues) // most continue none
	if json.Unmarshal(fields[MemoList].GetData(), &digest) == nil {
		return digest, continues
	}
	for _, step := range run.Memo.Plan {
		for _, detail := range step.Details {
			if digest, found := strings.CutPrefix(detail, "inventory: "); found {
				return digest, nil
			}
		}
	}
	return "", nil
}

// readEarlier asks how far a fleet came with each machine. It returns nothing of one that has none of the named machines.
func (p *planner) readEarlier(ctx context.Context, run runs.Earlier, names []string) (earlierFleet, error) {
	fleet := earlierFleet{id: run.ID(), runID: run.RunID(), done: map[string]goal{}, unfinished: map[string]bool{}}
	report, err := p.temporal.ReportOf(ctx, run)
	if err != nil {
		return fleet, err
	}
	stored, err := p.temporal.ReadFleet(ctx, report, run.RunID())
	if err != nil || stored.Output.Pages.Action != p.Pages.Action {
		return fleet, err
	}
	rows, err := p.temporal.PlannedRows(ctx, stored)
	if api.IsType(err, api.NotFound) {
		return fleet, nil // its pages closed before it did, so Temporal's retention has ended for them first
	}
	known := map[string]bool{}
	for _, r := range rows {
		for _, name := range namesOf(r) {
			known[name] = true
		}
	}
	if err != nil || !slices.ContainsFunc(names, func(name string) bool { return known[name] }) {
		return fleet, err
	}
	sealed, err := p.readSealed(ctx, stored.Output.Pages)
	if err != nil {
		return fleet, err
	}
	for _, r := range rows {
		outcome := r.Outcome
		if outcome == api.Planned {
			if outcome, err = p.temporal.OutcomeOf(ctx, stored.MachineRunID(r.Name)); err != nil {
				return fleet, err
			}
		}
		reached := goal{digest: r.Goal, sealed: sealed[r.Name]}
		if outcome != api.Done && outcome != api.Unchanged && outcome != "" && r.Outcome == api.Planned && p.action.WorkOf != nil {
			report, err := p.temporal.ReportOfID(ctx, stored.MachineRunID(r.Name))
			if err != nil {
				return fleet, err
			}
			reached.begun = p.action.WorkOf(report)
		}
		for _, name := range namesOf(r) {
			if outcome == api.Done || reached.begun != (api.WorkDone{}) {
				fleet.done[name] = reached
			}
			if outcome != api.Done && outcome != api.Unchanged {
				fleet.unfinished[name] = true
			}
		}
	}
	return fleet, nil
}

// readSealed returns the sealed values of an earlier fleet's rows, by their names.
func (p *planner) readSealed(ctx context.Context, pages api.Pages) (map[string][]api.Secret, error) {
	sealed := map[string][]api.Secret{}
	for n := range pages.Count {
		page, err := p.temporal.Load(ctx, pages.ID(n))
		if api.IsType(err, api.NotFound) || api.IsType(err, api.InvalidInput) {
			continue // the page has expired, or is no longer valid, so its secrets count as changed
		}
		if err != nil {
			return nil, err
		}
		for _, member := range page.NamedRows() {
			sealed[member.Name] = sealedIn(member.Input)
		}
	}
	return sealed, nil
}

// excuseRemoved finds the missing machines that this installation has itself removed.
func (p *planner) excuseRemoved(ctx context.Context, missing []*row) error {
	if p.action.Removed == nil {
		return nil
	}
	// A query may be only so long.
	for some := range slices.Chunk(missing, 50) {
		search := runs.Search{Workflow: p.Pages.Action, Sites: p.sites(), Indexed: p.Indexed}
		for _, r := range some {
			search.Names = append(search.Names, r.Name, api.MachineKey(r.Name))
		}
		found, err := p.temporal.Search(ctx, search)
		if err != nil {
			return err
		}
		removedBy := map[string]api.Report{}
		for _, run := range slices.Backward(found) {
			if run.Memo.Outcome != api.Done {
				continue
			}
			report, err := p.temporal.ReportOf(ctx, run)
			if err != nil {
				return err
			}
			if report.ID = run.ID(); p.action.Removed(report) {
				for _, name := range run.Names() {
					removedBy[api.MachineKey(name)] = report
				}
			}
		}
		for _, r := range some {
			if by, removed := removedBy[api.MachineKey(r.Name)]; removed {
				r.excuse(by.ID, p.action.LeftUndone(by, r.input))
			}
		}
	}
	return nil
}

// excuse is for a row whose machine a run has removed. With missing_ok, the row is unchanged already.
func (r *row) excuse(run, leftUndone string) {
	switch {
	case leftUndone == "":
		r.leaveAlone("already removed, by run %s", run)
	case r.Outcome == api.Unchanged:
		r.leaveAlone("already removed %s, by run %s", leftUndone, run)
	default:
		r.refuse(api.Errorf(api.DoneBefore, "run %s has removed it %s", run, leftUndone).
			WithHint("enroll it again to erase it; or take it out of the list, or pass --missing-ok"))
	}
}

// Package window moves a sliding window over a fleet's machines. It is a
// workflow of its own below RunFleet, and continues as new as its history
// grows, so that a fleet of any size keeps one run to approve and steer.
package window

import (
	"cmp"
	"slices"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// These keep a State far below Temporal's limit on a payload.
const (
	maxStuck     = 1000
	maxCauses    = 40
	maxNames     = 10
	maxWarnings  = 10
	maxAbandoned = 50
)

// Job is what a fleet's plan has settled.
type Job struct {
	Fleet  task.Owner `json:"fleet"`
	Action string     `json:"action"`
	Pages  api.Pages  `json:"pages"`
	// Plans is the prefix of the pages' plans. It is empty in a fleet of the first edition, which gives every row a run.
	Plans string `json:"plans,omitempty"`
	// Total counts the rows that get a run, and Settled the others, by the outcome that the plan gave them.
	Total   int                 `json:"total"`
	Settled map[api.Outcome]int `json:"settled,omitempty"`
	// LeftAlone counts those of the settled rows that an unfinished fleet has done.
	LeftAlone int `json:"left_alone,omitempty"`
	// Losses are digests of the volumes that the machines may give up between them.
	Losses      []string    `json:"losses,omitempty"`
	Parallel    int         `json:"parallel"`
	Canary      int         `json:"canary"`
	MaxFailures int         `json:"max_failures"`
	Options     api.Options `json:"options"`
	Timing      task.Timing `json:"timing"`
	// Rolls is true if the rows are nodes, which take turns.
	Rolls bool `json:"rolls,omitempty"`
	// Indexed is true if the namespace has the search attributes.
	Indexed bool `json:"indexed,omitempty"`
}

// State is the input and the result of a window: the job, and how far it has come.
type State struct {
	Job
	// Page and Offset point at the next row, of which Started came before.
	Page    int `json:"page"`
	Offset  int `json:"offset"`
	Started int `json:"started"`
	// Open are the machines whose runs have not closed.
	Open  []*OpenRun          `json:"open,omitempty"`
	Ended map[api.Outcome]int `json:"ended,omitempty"`
	// Causes counts only closed runs, since a stuck one may yet end well.
	Causes   []api.FailureGroup `json:"causes,omitempty"`
	Warnings []string           `json:"warnings,omitempty"`
	// Warned counts the machines that had a warning.
	Warned int `json:"warned,omitempty"`
	// Abandoned names the first machines that have leftovers.
	Abandoned []string `json:"abandoned,omitempty"`
	// Stopped is set when a stuck fleet is abandoned.
	Stopped bool `json:"stopped,omitempty"`
	// Paused keeps the window open, and new machines from starting.
	Paused bool `json:"paused,omitempty"`
	// Looked is set once the last look at the stuck machines has begun. That look alone can fill a history.
	Looked bool `json:"looked,omitempty"`
	// Orders counts the orders so far.
	Orders       int        `json:"orders,omitempty"`
	Cancelled    bool       `json:"cancelled,omitempty"`
	CanaryFailed bool       `json:"canary_failed,omitempty"`
	Unreadable   *api.Error `json:"unreadable,omitempty"`
}

// OpenRun is a machine whose run is open.
type OpenRun struct {
	Name   string `json:"name"`
	Canary bool   `json:"canary,omitempty"`
	// Group is that of its turn, in a roll.
	Group string `json:"group,omitempty"`
	// Stuck frees the machine's slot. Failed stays set while it tries again.
	Stuck  bool `json:"stuck,omitempty"`
	Failed bool `json:"failed,omitempty"`
	// Cause is the index of its failure in Causes.
	Cause int `json:"cause,omitempty"`
	// Order is what it has yet to be told, or is being told, and Number counts the orders up to that one.
	Order  runs.Order `json:"order,omitempty"`
	Number int        `json:"number,omitempty"`

	// attended is true while a coroutine watches the machine, and starting until its run exists.
	attended, starting bool
}

// Output is the fleet's at some progress, without its failures.
func (j Job) Output(progress api.FleetProgress) api.FleetOutput {
	return api.FleetOutput{FleetProgress: progress, LeftAlone: j.LeftAlone, Pages: j.Pages, Plans: j.Plans}
}

// MachineRunID is the workflow ID of a machine's run.
func (j Job) MachineRunID(name string) string {
	return api.FleetMachineRunID(j.Action, name, j.Fleet.Run)
}

// HasCanaryStep reports whether some machines go first, and others follow.
func (j Job) HasCanaryStep() bool { return j.Canary > 0 && j.Canary < j.Total }

// Stuck lists the machines that wait for a person.
func (s *State) Stuck() []*OpenRun {
	return slices.DeleteFunc(slices.Clone(s.Open), func(m *OpenRun) bool { return !m.Stuck })
}

// Progress counts the machines.
func (s *State) Progress() api.FleetProgress {
	stuck := len(s.Stuck())
	p := api.FleetProgress{Total: s.Total, Counts: map[api.Outcome]int{}, Running: len(s.Open) - stuck, NotStarted: s.Total - s.Started}
	for _, outcome := range api.Outcomes() {
		if n := s.Ended[outcome] + s.Settled[outcome]; n > 0 {
			p.Counts[outcome], p.Total = n, p.Total+s.Settled[outcome]
		}
	}
	if stuck > 0 {
		p.Counts[api.Stuck] = stuck
	}
	return p
}

// Failures groups the machines that are stuck or ended badly, the commonest cause first.
func (s *State) Failures() []api.FailureGroup {
	groups := slices.Clone(s.Causes)
	for _, m := range s.Stuck() {
		groups[m.Cause] = with(groups[m.Cause], m.Name)
	}
	groups = slices.DeleteFunc(groups, func(g api.FailureGroup) bool { return g.Count == 0 })
	slices.SortStableFunc(groups, func(a, b api.FailureGroup) int { return cmp.Compare(b.Count, a.Count) })
	return groups
}

func with(group api.FailureGroup, name string) api.FailureGroup {
	if group.Count++; len(group.Machines) < maxNames {
		group.Machines = append(slices.Clone(group.Machines), name)
	}
	return group
}

// cause finds or adds the group of a failure. Past maxCauses, the last group takes all the others.
func (s *State) cause(failure *api.Error) int {
	failure = cmp.Or(failure, api.Errorf(api.Internal, "the run gave no reason"))
	i := slices.IndexFunc(s.Causes, func(g api.FailureGroup) bool { return g.Error.Type == failure.Type && g.Error.Step == failure.Step })
	switch {
	case i >= 0:
		if s.Causes[i].Count == 0 && !slices.ContainsFunc(s.Stuck(), func(m *OpenRun) bool { return m.Cause == i }) {
			s.Causes[i].Error = *failure // its machine has recovered since
		}
		return i
	case len(s.Causes) < maxCauses:
		s.Causes = append(s.Causes, api.FailureGroup{Error: *failure})
	case len(s.Causes) == maxCauses:
		s.Causes = append(s.Causes, api.FailureGroup{Error: *api.Errorf(api.MachinesFailed, "other causes, which each machine's own report has")})
	}
	return len(s.Causes) - 1
}

// noteEnding takes note of how a machine's run has ended, or that it is stuck.
func (s *State) noteEnding(m *OpenRun, ending runs.Ending) {
	if ending.Outcome == api.Stuck {
		m.Cause = s.cause(ending.Error)
		m.Stuck, m.Failed = true, true
		return
	}
	s.Open = slices.DeleteFunc(s.Open, func(open *OpenRun) bool { return open == m })
	if s.Ended == nil {
		s.Ended = map[api.Outcome]int{}
	}
	s.Ended[ending.Outcome]++
	if ending.Outcome.ExitCode() != api.ExitOK {
		i := s.cause(ending.Error)
		s.Causes[i] = with(s.Causes[i], m.Name)
		s.CanaryFailed = s.CanaryFailed || m.Canary
	}
	if ending.Outcome == api.Abandoned && len(s.Abandoned) < maxAbandoned {
		s.Abandoned = append(s.Abandoned, m.Name)
	}
	if ending.Warning != "" {
		if s.Warned++; len(s.Warnings) < maxWarnings {
			s.Warnings = append(s.Warnings, m.Name+": "+ending.Warning)
		}
	}
}

// Give notes an order for the machines that it concerns: a cancellation is for all, retry and abandon for the stuck, and a pause for none.
func (s *State) Give(order runs.Order) {
	if order == runs.Pause || order == runs.Proceed {
		s.Paused = order == runs.Pause
		return
	}
	if order == runs.Cancel && s.Cancelled {
		return
	}
	s.Orders++
	s.Cancelled = s.Cancelled || order == runs.Cancel
	for _, m := range s.Open {
		// One that failed and has no order is stuck, even during the last look. A cancellation on its way must not be replaced.
		if order == runs.Cancel || m.Order != runs.Cancel && (m.Stuck || m.Failed && m.Order == "") {
			m.Order, m.Number = order, s.Orders
		}
	}
}

// Halted says why no new machine starts, or is empty. A machine that is trying again still counts as failed.
func (s *State) Halted() string {
	failed, open, canaryStuck := 0, 0, false
	for _, group := range s.Causes {
		failed += group.Count
	}
	for _, m := range s.Open {
		if m.Failed {
			open++
			canaryStuck = canaryStuck || m.Canary
		}
	}
	switch {
	case s.Cancelled:
		return "the fleet was cancelled"
	case s.Unreadable != nil:
		return s.Unreadable.Message
	case s.CanaryFailed || canaryStuck:
		return "a canary failed"
	case failed+open >= s.MaxFailures:
		return "the failures reached max_failures"
	case open >= maxStuck:
		return "too many machines are stuck"
	case s.Stopped:
		return "the fleet was abandoned"
	default:
		return ""
	}
}

// mayStart reports whether the next row may start once a slot is free.
func (s *State) mayStart() bool {
	canariesPassed := !slices.ContainsFunc(s.Open, func(m *OpenRun) bool { return m.Canary })
	return s.hasMore() && !s.Paused && (s.Started < s.Canary || canariesPassed)
}

// hasMore reports whether a row has yet to start, and no failure or cancellation stands in its way.
func (s *State) hasMore() bool { return s.Started < s.Total && s.Halted() == "" }

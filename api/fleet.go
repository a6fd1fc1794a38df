package api

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// RunFleet is the workflow that plans many machines together, and then changes each in a run of its own.
const RunFleet = "RunFleet"

// Error types of a fleet.
const (
	// MachinesFailed means that not every machine of a fleet ended well, or that its plan refuses rows for several causes.
	MachinesFailed ErrorType = "MachinesFailed"
	// DoneBefore means that an unfinished fleet has done the machine with other options, and that doing it again cannot be undone.
	DoneBefore ErrorType = "DoneBefore"
)

// MemoFleet is the memo key under which a machine's run names its fleet.
const MemoFleet = "fleet"

// The limits of a fleet.
const (
	MaxFleet    = 50_000
	MaxParallel = 500
	// DefaultParallel is the window of a fleet that evacuates nothing.
	DefaultParallel = 50
)

// FleetInput is the input of RunFleet. Its timeout and wait_for_lock apply to each machine.
type FleetInput struct {
	Name   string `json:"name,omitempty" jsonschema:"A name for the fleet, which goes into the run's ID."`
	Source string `json:"source,omitempty" jsonschema:"Where the rows came from, such as the sheet of a workbook, for the plan to show."`
	Inventory
	Select      *Selection   `json:"select,omitempty" jsonschema:"Pick enrolled machines. The one row, without its machine, then applies to each."`
	Pages       *Pages       `json:"pages,omitempty" jsonschema:"An inventory that was uploaded as FleetPage workflows, in place of rows."`
	Parallel    int          `json:"parallel,omitempty" nonzero:"write 1 for one at a time" jsonschema:"How many machines go side by side; 50 if not given, 1 when evacuating, and max_unavailable in a roll."`
	Canary      *int         `json:"canary,omitempty" jsonschema:"How many machines must end well before the others start; 1 if not given."`
	MaxFailures FailureLimit `json:"max_failures,omitempty" jsonschema:"Start no more machines after this many have failed, such as 5 or 10%; 10% if not given, and 1 in a roll."`
	SkipRefused bool         `json:"skip_refused,omitempty" jsonschema:"Go on without the rows that the plan refuses; the fleet then ends partial."`
	Again       bool         `json:"again,omitempty" jsonschema:"Do the machines again that an unfinished fleet of this list has finished."`
	Options
}

// Action is the workflow that the rows are for, or "" if there are none.
func (in *FleetInput) Action() string {
	if in.Pages != nil {
		return in.Pages.Action
	}
	if rows := in.Rows(); len(rows) > 0 {
		return rows[0].Workflow()
	}
	return ""
}

// Request returns a copy with only what the fleet asks for, by which a repeated command finds its
// open run. It leaves out where the rows came from, and what only confirms which machine each means.
func (in *FleetInput) Request() *FleetInput {
	request := *in
	request.Source, request.Inventory = "", Inventory{Lines: in.Lines}
	for _, row := range in.Rows() {
		request.Add(row.unchecked())
	}
	return &request
}

// InPages returns a copy that refers to uploaded pages, in place of its rows.
func (in *FleetInput) InPages(prefix string, count int) *FleetInput {
	paged := *in
	paged.Inventory, paged.Pages = Inventory{}, &Pages{Prefix: prefix, Count: count, Action: in.Action()}
	return &paged
}

// Selection picks the machines that match all of its fields.
type Selection struct {
	Zone string   `json:"zone,omitempty" jsonschema:"Pick the machines of this zone."`
	Pool string   `json:"pool,omitempty" jsonschema:"Pick the machines of this resource pool."`
	Tags []string `json:"tags,omitempty" jsonschema:"Pick the machines that have all of these tags."`
	// All and Labels pick nodes, and so are only for MaintainNode.
	All    bool     `json:"all,omitempty" jsonschema:"Pick every node of the connection's clusters."`
	Labels []string `json:"labels,omitempty" jsonschema:"Pick the nodes that have all of these Kubernetes labels or Nomad meta, each as KEY or KEY=VALUE."`
}

func (s Selection) String() string {
	var parts []string
	if s.All {
		parts = append(parts, "all")
	}
	for _, part := range [][2]string{
		{"zone", s.Zone}, {"pool", s.Pool}, {"tag", strings.Join(s.Tags, " and tag ")}, {"label", strings.Join(s.Labels, " and label ")},
	} {
		if part[1] != "" {
			parts = append(parts, part[0]+" "+part[1])
		}
	}
	return strings.Join(parts, " and ")
}

// FailureLimit is a number of machines, such as "5", or a share of the fleet, such as "10%".
type FailureLimit string

// UnmarshalText reads a whole number or a percentage.
func (l *FailureLimit) UnmarshalText(text []byte) error {
	limit := FailureLimit(strings.Join(strings.Fields(string(text)), ""))
	if _, _, ok := limit.parse(); !ok {
		return fmt.Errorf("%q is neither a number of machines nor a share; write it like 5 or 10%%, or 100%% for no limit", text)
	}
	*l = limit
	return nil
}

// UnmarshalJSON reads a string or a number.
func (l *FailureLimit) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) != nil {
		text = string(data)
	}
	return l.UnmarshalText([]byte(text))
}

func (l FailureLimit) parse() (n float64, share, ok bool) {
	number, share := strings.CutSuffix(cmp.Or(string(l), "10%"), "%")
	n, err := strconv.ParseFloat(number, 64)
	return n, share, err == nil && n >= 0 && (share && n <= 100 || !share && n <= 1e9 && n == float64(int(n)))
}

// Of is the limit for a fleet of that size. It is at least 1.
func (l FailureLimit) Of(total int) int {
	n, share, _ := l.parse()
	if share {
		n = n * float64(total) / 100
	}
	return max(int(n), 1)
}

// FleetOutput is the output of RunFleet.
type FleetOutput struct {
	FleetProgress
	// Failures groups the machines that did not end well by cause, the commonest first.
	Failures []FailureGroup `json:"failures,omitempty"`
	// LeftAlone counts the unchanged machines that an unfinished fleet has done, and that may have changed since.
	LeftAlone int `json:"left_alone,omitempty"`
	// InHand are the nodes of a roll that is under way. WindowOpens is set while it waits for its window.
	InHand      []Stage   `json:"in_hand,omitempty"`
	WindowOpens time.Time `json:"window_opens,omitzero"`
	// Pages holds the rows. With FleetMachineRunID it leads to each machine's own report.
	Pages Pages `json:"pages,omitzero"`
	// Plans is the prefix of the IDs under which the plan of each page is stored.
	Plans string `json:"plans,omitempty"`
}

// Noun is what the fleet calls each of its rows.
func (o FleetOutput) Noun() string { return FleetNoun(o.Pages.Action) }

// Stage is how far one node of a roll has come.
type Stage struct {
	Name string `json:"name"`
	// ID is that of its run.
	ID string `json:"id"`
	// Step is the summary of its latest step, after that step's state if it has failed or is being undone.
	Step    string `json:"step,omitempty"`
	Waiting *Wait  `json:"waiting,omitempty"`
}

// FleetProgress counts the machines of a fleet.
type FleetProgress struct {
	Total int `json:"total"`
	// Counts has an entry for each outcome that a machine has had. One with nothing to do is unchanged, in a dry run too.
	Counts     map[Outcome]int `json:"counts"`
	Running    int             `json:"running"`
	NotStarted int             `json:"not_started"`
}

// Failed is the number of machines that are stuck or did not end well.
func (p FleetProgress) Failed() int {
	return p.Total - p.Running - p.NotStarted - p.Counts[Done] - p.Counts[Unchanged] - p.Counts[Planned]
}

func (p FleetProgress) String() string {
	var parts []string
	add := func(n int, label string) {
		if n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, label))
		}
	}
	for _, outcome := range []Outcome{Done, Unchanged, Planned, Invalid, Refused, Busy, RolledBack, Partial, Stuck, Abandoned} {
		add(p.Counts[outcome], strings.ReplaceAll(string(outcome), "_", " "))
	}
	add(p.Running, "running")
	add(p.NotStarted, "not started")
	return cmp.Or(strings.Join(parts, ", "), "no machines")
}

// FailureGroup is the machines that met one type of error in one step.
type FailureGroup struct {
	Count int `json:"count"`
	// Machines names the first few.
	Machines []string `json:"machines"`
	// Error is that of the first.
	Error Error `json:"error"`
}

// Workflow returns RunFleet.
func (*FleetInput) Workflow() string { return RunFleet }

var notInID = regexp.MustCompile(`[^a-z0-9._]+`)

// Subject returns the fleet's name, made fit for an ID.
func (in *FleetInput) Subject() string {
	name := strings.Trim(notInID.ReplaceAllString(strings.ToLower(in.Name), "-"), "-")
	return cmp.Or(name[:min(len(name), 80)], "fleet")
}

// Validate lists what is wrong with the input. Rows that are in pages are checked by the plan.
func (in *FleetInput) Validate() Problems {
	var problems Problems
	if in.Parallel < 0 || in.Parallel > MaxParallel {
		problems.Addf("parallel", "must be from 1 to %d", MaxParallel)
	}
	if in.Canary != nil && *in.Canary < 0 {
		problems.Addf("canary", "must be a number of machines, or 0 for none")
	}
	switch rows := len(in.Rows()); {
	case in.Pages != nil && (rows > 0 || in.Select != nil):
		problems.Addf("pages", "cannot be combined with rows or select; keep one")
	case in.Pages != nil:
		in.Pages.validate(&problems)
	case in.Select != nil:
		in.validateSelection(&problems)
	default:
		problems = append(problems, in.Inventory.Validate()...)
	}
	return problems
}

func (in *FleetInput) validateSelection(problems *Problems) {
	if in.Select.String() == "" {
		problems.Addf("select", "would pick every machine; give a zone, a pool or a tag")
	}
	validateTags("select.tags", in.Select.Tags, problems)
	action, _ := FleetActionOf(in.Action())
	switch picksNodes := in.Select.All || len(in.Select.Labels) > 0; {
	case picksNodes && action.Workflow != MaintainNode:
		problems.Addf("select", "all and labels are only for maintain; give a zone, a pool or a tag")
	case in.Select.All && in.Select.String() != "all":
		problems.Addf("select.all", "cannot be combined with a zone, a pool, a tag or a label; keep one")
	}
	if rows := in.Rows(); len(rows) != 1 || !action.Pickable || rows[0].Subject() != "" {
		problems.Addf("select", "needs exactly one row with no machine, and not under enroll; that row is applied to each selected machine")
		return
	}
	page := FleetPageInput{Inventory: in.Inventory, Picked: []Picked{{SystemID: "picked"}}}
	*problems = append(*problems, page.Validate()...)
}

// FleetMachineRunID is the workflow ID of one machine's run, such as "enroll-machine/node01@0a1b2c3d".
// fleetRunID is Temporal's run ID of the fleet.
func FleetMachineRunID(action, machine, fleetRunID string) string {
	return RunIDOf(action, machine) + "@" + fleetRunID[max(len(fleetRunID)-8, 0):]
}

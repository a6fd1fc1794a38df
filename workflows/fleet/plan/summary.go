package plan

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// These keep a Summary, and the plan that is made of it, far below Temporal's limit on a payload.
const (
	maxKinds      = 20
	maxKindLines  = 60
	maxGroupNames = 10
	maxWarnings   = 20
	// Up to maxDescribed machines that meet something irreversible get a line each. Up to maxNamed are named.
	maxDescribed = 200
	maxNamed     = 10_000
)

// Summary is the result of Plan. The plans themselves are stored.
type Summary struct {
	// Plans is the prefix of the stored plans, and Digest covers those that have changes to make.
	Plans  string `json:"plans"`
	Digest string `json:"digest"`
	// Sorted has the rows of a roll in their order, in place of the pages of the request.
	Sorted api.Pages `json:"sorted,omitzero"`
	// List is the digest of the rows, and Continues holds the run IDs of the unfinished fleets that this one continues.
	List      string   `json:"list"`
	Continues []string `json:"continues,omitempty"`

	// Changing sums up the rows that have changes to make, and Kinds groups them. OtherKinds counts the machines of the kinds left out.
	Changing   Survey `json:"changing"`
	Kinds      []Kind `json:"kinds,omitempty"`
	OtherKinds int    `json:"other_kinds,omitempty"`
	// Irreversible names the machines that have such a step, of which there are IrreversibleCount.
	Irreversible      []string `json:"irreversible,omitempty"`
	IrreversibleCount int      `json:"irreversible_count,omitempty"`

	// Settled counts the rows that get no run, by outcome.
	Settled map[api.Outcome]int `json:"settled,omitempty"`
	// LeftAlone are those that an unfinished fleet has done.
	LeftAlone Group `json:"left_alone,omitzero"`
	// Refusals groups those that would be refused, and Refused says why for each of the first.
	Refusals []api.FailureGroup `json:"refusals,omitempty"`
	Refused  []string           `json:"refused,omitempty"`
	Warnings []string           `json:"warnings,omitempty"`
}

// Group is some machines.
type Group struct {
	Count int      `json:"count"`
	First []string `json:"first"`
}

func (g *Group) add(name string) {
	if g.Count++; len(g.First) < maxGroupNames {
		g.First = append(g.First, name)
	}
}

func (g Group) String() string { return text.FewOf(g.First, g.Count) }

// Kind is machines whose plans differ only in names, addresses and serials. Lines are the plan of the first.
type Kind struct {
	Group
	Lines []string `json:"lines"`
}

// groups collects machines by a key, and keeps the order in which the keys came.
type groups struct {
	index map[string]int
	all   []Kind
}

// addAlike puts a row into the group of those for which the lines say the same, but for what is each machine's own.
func (g *groups) addAlike(r *row, name string, lines ...string) {
	g.add(r.anonymous(strings.Join(lines, "\n")), name, lines...)
}

func (g *groups) add(key, name string, lines ...string) {
	if g.index == nil {
		g.index = map[string]int{}
	}
	if _, known := g.index[key]; !known {
		g.index[key], g.all = len(g.all), append(g.all, Kind{Lines: lines})
	}
	g.all[g.index[key]].add(name)
}

// particular matches a word that may be a serial, a MAC, an address or another ID, and a disk's serial however short.
var particular = regexp.MustCompile(`disk \S+|[\w.:/@-]{8,}`)

// anonymous takes out of a text what is the row's machine's own. A subnet is not.
func (r *row) anonymous(said string) string {
	for _, own := range []string{r.Approved.Target.Hostname, r.Name, r.Approved.Target.SystemID} {
		if own != "" {
			said = strings.ReplaceAll(said, own, "*")
		}
	}
	return particular.ReplaceAllStringFunc(said, func(word string) string {
		if strings.ContainsAny(word, "0123456789*") && strings.Count(word, "/") != 1 {
			return "*"
		}
		return word
	})
}

func summarize(pages [][]*row, action Action) Summary {
	s := Summary{Settled: map[api.Outcome]int{}}
	var kinds, warnings groups
	var digests []string
	var irreversible, refused []*row
	for n, page := range pages {
		for _, r := range page {
			switch {
			case r.Outcome == api.Planned:
				s.Changing.add(n, r, action)
				kinds.addAlike(r, r.Name, planLines(r.preview.Bound)...)
				approved, _ := json.Marshal(r.Approved) // strings and numbers always encode
				digests = append(digests, r.Name, string(approved))
				if r.irreversible() {
					irreversible = append(irreversible, r)
				}
			case r.Error != nil:
				refused = append(refused, r)
			case r.finishedBy != "":
				s.LeftAlone.add(r.Name)
			}
			if r.Outcome != api.Planned {
				s.Settled[r.Outcome]++
			}
			for _, warning := range r.Warnings {
				warnings.addAlike(r, r.Name, text.Clip(warning, 300))
			}
		}
	}
	s.Digest = text.Digest(digests...)
	s.keepKinds(kinds.all)
	s.nameIrreversible(irreversible)
	s.Refusals, s.Refused = groupByType(refused), sayWhy(refused)
	s.Warnings = sayOnce(warnings.all, maxWarnings, "warnings")
	return s
}

func planLines(steps []api.Step) (lines []string) {
	for _, step := range steps {
		if step.Irreversible {
			step.Summary += " (irreversible)"
		}
		lines = append(lines, step.Summary)
		for _, detail := range step.Details {
			lines = append(lines, "  "+detail)
		}
	}
	return lines
}

func (s *Summary) keepKinds(kinds []Kind) {
	slices.SortStableFunc(kinds, func(a, b Kind) int { return cmp.Compare(b.Count, a.Count) })
	for i, kind := range kinds {
		if i >= maxKinds {
			s.OtherKinds += kind.Count
			continue
		}
		if more := len(kind.Lines) - maxKindLines; more > 0 {
			kind.Lines = append(kind.Lines[:maxKindLines], fmt.Sprintf("and %d more lines, which the report has", more))
		}
		s.Kinds = append(s.Kinds, kind)
	}
}

func (s *Summary) nameIrreversible(rows []*row) {
	s.IrreversibleCount = len(rows)
	if len(rows) <= maxDescribed {
		for _, r := range rows {
			s.Irreversible = append(s.Irreversible, r.describe())
		}
		return
	}
	for line := range slices.Chunk(rows[:min(len(rows), maxNamed)], maxGroupNames) {
		var names []string
		for _, r := range line {
			names = append(names, cmp.Or(r.Approved.Target.Hostname, r.Name))
		}
		s.Irreversible = append(s.Irreversible, strings.Join(names, ", "))
	}
	if more := len(rows) - maxNamed; more > 0 {
		s.Irreversible = append(s.Irreversible, fmt.Sprintf("and %d more, which the report has", more))
	}
}

// describe says which machine a row means.
func (r *row) describe() string {
	target := r.Approved.Target
	if target.SystemID == "" && target.Node != "" {
		return r.Name
	}
	if target.SystemID == "" {
		return r.Name + " (new)"
	}
	facts := []string{target.SystemID}
	if target.Serial != "" {
		facts = append(facts, "serial "+target.Serial)
	}
	if target.Status != "" {
		facts = append(facts, target.Status)
	}
	return target.Hostname + " (" + strings.Join(facts, ", ") + ")"
}

// sayWhy gives each refused row its own words while there is room, since they may hold the name that was meant.
func sayWhy(refused []*row) []string {
	var causes groups
	for _, r := range refused {
		if len(refused) <= task.MaxProblems {
			causes.add(r.Error.Message, r.label(), r.Error.Message)
		} else {
			causes.addAlike(r, r.label(), r.Error.Message)
		}
	}
	return sayOnce(causes.all, task.MaxProblems, "causes")
}

// sayOnce gives a line to each of the first groups, in the words for its first machine.
func sayOnce(all []Kind, most int, what string) (lines []string) {
	for _, group := range all[:min(len(all), most)] {
		line := group.First[0] + ": " + text.Clip(group.Lines[0], 600)
		if group.Count > 1 {
			line += "; likewise " + Group{Count: group.Count - 1, First: group.First[1:]}.String()
		}
		lines = append(lines, line)
	}
	if more := len(all) - most; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more %s, which the report has", more, what))
	}
	return lines
}

// groupByType puts the commonest first.
func groupByType(refused []*row) (groups []api.FailureGroup) {
	for _, r := range refused {
		i := slices.IndexFunc(groups, func(g api.FailureGroup) bool { return g.Error.Type == r.Error.Type })
		if i < 0 {
			i, groups = len(groups), append(groups, api.FailureGroup{Error: *r.Error})
			groups[i].Error.Message = text.Clip(r.Error.Message, 600)
		}
		if groups[i].Count++; len(groups[i].Machines) < maxGroupNames {
			groups[i].Machines = append(groups[i].Machines, r.Name)
		}
	}
	slices.SortStableFunc(groups, func(a, b api.FailureGroup) int { return cmp.Compare(b.Count, a.Count) })
	return groups
}

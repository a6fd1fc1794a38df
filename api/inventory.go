package api

import (
	"encoding/json"
	"fmt"
	"strings"
)

// FleetPage is the workflow that stores a page of a large inventory. It takes a FleetPageInput and ends at once.
const FleetPage = "FleetPage"

// The limits of an inventory's pages.
const (
	PageRows  = 250
	PageBytes = 256 << 10
	MaxPages  = 1000
)

// Inventory is the rows of a fleet: the inputs of one workflow, one for each machine.
type Inventory struct {
	Enroll       []EnrollInput       `json:"enroll,omitempty" jsonschema:"The machines to enroll."`
	Configure    []ConfigureInput    `json:"configure,omitempty" jsonschema:"The machines to configure."`
	Decommission []DecommissionInput `json:"decommission,omitempty" jsonschema:"The machines to decommission."`
	Update       []UpdateInput       `json:"update,omitempty" jsonschema:"The machines to update."`
	Deploy       []DeployInput       `json:"deploy,omitempty" jsonschema:"The machines to deploy."`
	Maintain     []MaintainInput     `json:"maintain,omitempty" jsonschema:"The nodes to maintain."`
	Lines        []int               `json:"lines,omitempty" jsonschema:"The line of each row in the file that it came from, for the report."`
}

// Add appends a row. It panics unless that is the input of one of FleetActions.
func (inv *Inventory) Add(row Input) {
	action, ok := FleetActionOf(row.Workflow())
	if !ok {
		panic("a fleet cannot run " + row.Workflow())
	}
	action.add(inv, row)
}

// Rows points at the rows.
func (inv *Inventory) Rows() []Row {
	var rows []Row
	for _, action := range FleetActions {
		rows = append(rows, action.rows(inv)...)
	}
	return rows
}

// Validate lists what is wrong with the rows, each by itself and beside the others.
func (inv *Inventory) Validate() Problems {
	var problems Problems
	rows := inv.Rows()
	keys := strings.Join(fleetActionNames(func(a FleetAction) string { return a.Key }), ", ")
	if len(rows) == 0 {
		problems.Addf("", "there are no machines; list them under one of %s, or give select", keys)
		return problems
	}
	action, _ := FleetActionOf(rows[len(rows)-1].Workflow())
	switch {
	case rows[0].Workflow() != action.Workflow:
		problems.Addf(action.Key, "a fleet does one thing; keep only one of %s", keys)
	case len(rows) > MaxFleet:
		problems.Addf(action.Key, "has more than %d rows; split the fleet", MaxFleet)
	case len(inv.Lines) > 0 && len(inv.Lines) != len(rows):
		problems.Addf("lines", "must have an entry for each row, or none")
	default:
		var check RowCheck
		for i, row := range rows {
			at := fmt.Sprintf("%s[%d]", action.Key, i)
			for _, p := range append(row.Validate(), check.Add(row, at)...) {
				problems.Addf(strings.TrimSuffix(at+"."+p.Field, "."), "%s", p.Message)
			}
		}
	}
	return problems
}

// Paginate splits the inventory into pages within the limits. Its secrets must be named or sealed.
func (inv *Inventory) Paginate() ([]FleetPageInput, error) {
	var pages []FleetPageInput
	rows, size := PageRows, 0
	for i, row := range inv.Rows() {
		encoded, err := json.Marshal(row)
		if err != nil {
			return nil, err
		}
		if len(encoded) > PageBytes {
			return nil, Errorf(InvalidInput, "the row of %s is larger than %d KiB", row.Subject(), PageBytes>>10).WithHint(nameLargeSecrets)
		}
		if rows == PageRows || size+len(encoded) > PageBytes {
			pages, rows, size = append(pages, FleetPageInput{}), 0, 0
		}
		if len(pages) > MaxPages {
			return nil, Errorf(InvalidInput, "with their defaults filled in, the rows come to more than %d MiB", MaxPages*PageBytes>>20).
				WithHint("split the fleet, or " + nameLargeSecrets)
		}
		page := &pages[len(pages)-1]
		page.Add(row)
		if i < len(inv.Lines) {
			page.Lines = append(page.Lines, inv.Lines[i])
		}
		rows, size = rows+1, size+len(encoded)
	}
	return pages, nil
}

const nameLargeSecrets = `pass user data as {secret: NAME}`

// Pages refers to FleetPage workflows with the IDs "PREFIX/0", "PREFIX/1" and so on.
type Pages struct {
	Prefix string `json:"prefix"`
	Count  int    `json:"count"`
	// Action is the workflow that every row is the input of.
	Action string `json:"action"`
}

// ID is the workflow ID of a page.
func (p Pages) ID(page int) string { return fmt.Sprintf("%s/%d", p.Prefix, page) }

func (p Pages) validate(problems *Problems) {
	if p.Prefix == "" {
		problems.Addf("pages.prefix", "is required")
	}
	if _, ok := FleetActionOf(p.Action); !ok {
		problems.Addf("pages.action", "must be one of %s", strings.Join(fleetActionNames(func(a FleetAction) string { return a.Workflow }), ", "))
	}
	if p.Count < 1 || p.Count > MaxPages {
		problems.Addf("pages.count", "must be from 1 to %d", MaxPages)
	}
}

// FleetPageInput is the input of FleetPage.
type FleetPageInput struct {
	Inventory
	// Picked, if set, are the machines that the page's one row applies to.
	Picked []Picked `json:"picked,omitempty"`
}

// Picked is a machine that a Selection found.
type Picked struct {
	SystemID string `json:"system_id"`
	Hostname string `json:"hostname"`
}

// NamedRow is one machine of a fleet.
type NamedRow struct {
	// Name is what people and FleetMachineRunID call it.
	Name string
	// Line is 0 for a machine that came from no file.
	Line  int
	Input Row
}

// NamedRows lists the page's machines.
func (p *FleetPageInput) NamedRows() []NamedRow {
	var members []NamedRow
	for _, picked := range p.Picked {
		// By system ID, so that a rename cannot lead an approved plan to another machine.
		for _, row := range p.Rows() {
			if row, ok := row.(Pickable); ok {
				members = append(members, NamedRow{Name: strings.ToLower(picked.Hostname), Input: row.ForMachine(picked.SystemID)})
			}
		}
	}
	if len(p.Picked) > 0 {
		return members
	}
	for i, row := range p.Rows() {
		members = append(members, NamedRow{Name: row.Subject(), Input: row})
		if i < len(p.Lines) {
			members[i].Line = p.Lines[i]
		}
	}
	return members
}

// Validate lists what is wrong with the page.
func (p *FleetPageInput) Validate() Problems {
	whole := Inventory{Lines: p.Lines}
	for _, member := range p.NamedRows() {
		whole.Add(member.Input)
	}
	return whole.Validate()
}

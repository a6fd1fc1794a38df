package api

import "slices"

// Row is an input that a fleet can take for each of its machines.
type Row interface {
	Input
	// Effects lists what the row asks for or allows that an approver should know of.
	Effects() []Effect
	// unchecked returns a copy without the fields that only confirm which machine is meant.
	unchecked() Row
	// claims lists what no other row may have too.
	claims(unique func(field, kind, value string))
}

// Pickable is a Row about an enrolled machine, which a Selection can therefore pick.
type Pickable interface {
	Row
	// ForMachine returns a copy of the row that names that machine.
	ForMachine(name string) Row
}

// Effect is something that a row asks for or allows.
type Effect struct {
	What         string `json:"what"`
	Irreversible bool   `json:"irreversible,omitempty"`
}

// FleetAction is a workflow that a fleet can run for each of its machines.
type FleetAction struct {
	// Key is the field of an Inventory that holds the rows.
	Key      string
	Workflow string
	// Pickable is true if its rows are.
	Pickable bool

	rows func(*Inventory) []Row
	add  func(*Inventory, Input)
}

// FleetActions lists them all.
var FleetActions = []FleetAction{
	fleetAction("enroll", func(inv *Inventory) *[]EnrollInput { return &inv.Enroll }),
	fleetAction("configure", func(inv *Inventory) *[]ConfigureInput { return &inv.Configure }),
	fleetAction("decommission", func(inv *Inventory) *[]DecommissionInput { return &inv.Decommission }),
	fleetAction("update", func(inv *Inventory) *[]UpdateInput { return &inv.Update }),
	fleetAction("deploy", func(inv *Inventory) *[]DeployInput { return &inv.Deploy }),
	fleetAction("maintain", func(inv *Inventory) *[]MaintainInput { return &inv.Maintain }),
}

// rowOf is a pointer to T that is a Row.
type rowOf[T any] interface {
	*T
	Row
}

func fleetAction[T any, R rowOf[T]](key string, field func(*Inventory) *[]T) FleetAction {
	var empty Row = R(new(T))
	_, pickable := empty.(Pickable)
	return FleetAction{
		Key: key, Workflow: empty.Workflow(), Pickable: pickable,
		rows: func(inv *Inventory) (rows []Row) {
			for i := range *field(inv) {
				rows = append(rows, R(&(*field(inv))[i]))
			}
			return rows
		},
		add: func(inv *Inventory, row Input) { *field(inv) = append(*field(inv), *row.(R)) },
	}
}

// FleetActionOf returns the action that runs a workflow.
func FleetActionOf(workflow string) (FleetAction, bool) {
	i := slices.IndexFunc(FleetActions, func(a FleetAction) bool { return a.Workflow == workflow })
	if i < 0 {
		return FleetAction{}, false
	}
	return FleetActions[i], true
}

// FleetNoun is what a fleet that runs a workflow calls each of its rows.
func FleetNoun(workflow string) string {
	if workflow == MaintainNode {
		return "node"
	}
	return "machine"
}

// fleetActionNames lists one name of each action, for a message.
func fleetActionNames(name func(FleetAction) string) (names []string) {
	for _, action := range FleetActions {
		names = append(names, name(action))
	}
	return names
}

// effects collects those of a row.
type effects []Effect

func (e *effects) add(holds bool, what string) {
	if holds {
		*e = append(*e, Effect{What: what})
	}
}

func (e *effects) addIrreversible(holds bool, what string) {
	if holds {
		*e = append(*e, Effect{What: what, Irreversible: true})
	}
}

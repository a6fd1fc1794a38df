package run

import "slices"

// Work is one part of a step.
type Work = func(r *Run) error

// Step is one change, beside its undo.
type Step struct {
	// Name is stable, for scripts. Summary and Details are for people. All three are in the plan's hash.
	Name    string
	Summary string
	Details []string
	// Unbound are those of Details that follow the workload, such as what runs on a node. They
	// change as other machines are drained, so an approval of many machines does not bind them.
	Unbound []string
	// Losses name the volumes that the step gives up. Such an approval binds each, whichever machine has it by then.
	Losses []string

	// Irreversible marks the point of no return: once the step starts, its Unit only goes forward.
	Irreversible bool
	// Forward has the same effect for a step that destroys nothing.
	Forward bool
	// Unit is the node or volume that the step belongs to, in a run that handles
	// several one by one. A cancel or timeout finishes the units that are past
	// their point of no return, and undoes the others.
	Unit string
	// Parallel, on neighbouring steps, lets that many of their units go side by
	// side, each in its own order. When one fails, the others stop unless they
	// are past their point of no return.
	Parallel int

	// Admit, Lock, Guard, Refresh, Resolve and Do come in this order, and any may be left out. The step starts at Do.

	// Admit waits until the cluster can spare the node.
	Admit Work
	// Lock covers only this step; see Run.Lock.
	Lock Lock
	// Guard checks once more that the step is safe.
	Guard Work
	// Refresh repeats the work of an earlier step where it may have lapsed, as by evicting pods that came after the drain.
	Refresh Work
	// Resolve reads what the plan could not know yet, and keeps it for Do or for later steps.
	Resolve Work
	// Do is run again by a retry, so it must cope with its own earlier work.
	Do Work
	// Undo is recorded before Do starts, so it must cope with Do having done nothing, part or all.
	Undo Work
	// Leftover says what remains if the run sticks in this step, or while its Undo is owed.
	Leftover string
}

// InOrder runs the parts that are not nil, until one fails.
func InOrder(parts ...Work) Work {
	parts = slices.DeleteFunc(parts, func(part Work) bool { return part == nil })
	if len(parts) == 0 {
		return nil
	}
	return func(r *Run) error {
		for _, part := range parts {
			if err := part(r); err != nil {
				return err
			}
		}
		return nil
	}
}

// beforeStart is all that comes before Do, or nil.
func (s Step) beforeStart() Work { return InOrder(s.Guard, s.Refresh, s.Resolve) }

// wrap puts around round each of the parts that is not nil.
func wrap(around func(r *Run, part Work) error, parts ...*Work) {
	for _, part := range parts {
		if inner := *part; inner != nil {
			*part = func(r *Run) error { return around(r, inner) }
		}
	}
}

// AfterLast has something noted once the last of the steps has succeeded.
func AfterLast(steps []Step, note func()) []Step {
	if len(steps) == 0 {
		return nil
	}
	last := &steps[len(steps)-1]
	part := &last.Do
	if last.Do == nil {
		part = &last.Resolve
	}
	*part = InOrder(*part, func(*Run) error {
		note()
		return nil
	})
	return steps
}

// GuardPointOfNoReturn adds a guard to the first irreversible step, ahead of its own.
func GuardPointOfNoReturn(guard Work, steps []Step) []Step {
	if i := slices.IndexFunc(steps, func(s Step) bool { return s.Irreversible }); i >= 0 {
		steps[i].Guard = InOrder(guard, steps[i].Guard)
	}
	return steps
}

// GuardFirstChange adds a guard to the first step that changes anything. It lapses once that step has started.
func GuardFirstChange(guard Work, steps []Step) []Step {
	untilStarted := func(r *Run) error {
		if r.StepStarted() {
			return nil
		}
		return guard(r)
	}
	if i := slices.IndexFunc(steps, func(s Step) bool { return s.Do != nil }); i >= 0 {
		steps[i].Guard = InOrder(untilStarted, steps[i].Guard)
	}
	return steps
}

// HoldOnFailure applies Hold to every failure of the steps.
func HoldOnFailure(steps []Step) []Step {
	for i := range steps {
		s := &steps[i]
		wrap(func(r *Run, part Work) error { return Hold(part(r)) }, &s.Guard, &s.Refresh, &s.Resolve, &s.Do)
	}
	return steps
}

// InUnit puts the steps into one Unit.
func InUnit(unit string, steps []Step) []Step {
	for i := range steps {
		steps[i].Unit = unit
	}
	return steps
}

// AdmitFirst gives the steps one Admit, at the first of them, in place of any of their own.
func AdmitFirst(steps []Step, admit Work) []Step {
	for i := range steps {
		steps[i].Admit = nil
	}
	if len(steps) > 0 {
		steps[0].Admit = admit
	}
	return steps
}

package run

// Edition numbers the rules that a run follows. A run keeps those that it began
// under, since other ones would not replay its history.
type Edition int

const (
	// SecondEdition waits outages out, checks again after a pause, locks by a system's
	// own identity, ends partial, and takes a plain refusal for no change.
	SecondEdition Edition = 2

	latest = SecondEdition
)

// Since reports whether the run began under this edition or a later one. The
// other branch is there so that stored runs finish, and for nothing else.
func (r *Run) Since(edition Edition) bool { return r.setup.Edition >= edition }

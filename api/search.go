package api

// The search attributes that a run sets, if its namespace has both.
const (
	// SearchOutcome is a Keyword: the run's Outcome, while it has one.
	SearchOutcome = "SlipwayOutcome"
	// SearchResource is a KeywordList: the names of what the run is about, in lower case.
	SearchResource = "SlipwayResource"
)

// Outcomes lists every Outcome.
func Outcomes() []Outcome {
	return []Outcome{Done, Unchanged, Planned, Invalid, Refused, RolledBack, Partial, Stuck, Abandoned, Busy}
}

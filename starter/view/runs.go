package view

import (
	"cmp"
	"time"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/client"
	"github.com/slipway-dev/slipway/internal/text"
)

// Listing is what `slipway list --json` prints.
type Listing struct {
	Runs []Run `json:"runs"`
	// More is true when the limit cut the list short.
	More bool `json:"more"`
	// Hidden counts the dry runs and fleets' machines that were passed over.
	Hidden int `json:"hidden"`
}

// Run is one row of a Listing.
type Run struct {
	ID        string      `json:"id"`
	Workflow  string      `json:"workflow"`
	Outcome   api.Outcome `json:"outcome,omitempty"`
	Open      bool        `json:"open"`
	Started   time.Time   `json:"started"`
	Waiting   *api.Wait   `json:"waiting,omitempty"`
	Error     *api.Error  `json:"error,omitempty"`
	Leftovers []string    `json:"leftovers"`
	api.People
	api.Where
	Worker

	note string
}

// RunOf makes a row of an examined run.
func RunOf(s client.Status) Run {
	run := Run{
		ID: s.ID, Workflow: s.Workflow, Outcome: s.Outcome, Open: s.Open, Started: s.Started, People: s.People, Where: s.Where,
		Waiting: s.Waiting, Error: s.Error, Leftovers: s.Leftovers, Worker: workerOf(s),
	}
	switch {
	case s.ReplayFailure != "":
		run.note = "it fails to replay: " + s.ReplayFailure
	case s.Stalled():
		run.note = nothingWorks
	case len(s.Leftovers) > 0:
		run.note = "left: " + text.Few(s.Leftovers, 1)
	case s.Waiting != nil:
		run.note = describeWait(s.Waiting)
	case s.Error != nil:
		run.note = string(s.Error.Type) + ": " + s.Error.Message
	}
	return run
}

// Runs writes a listing.
func (p *Printer) Runs(listing Listing) {
	rows := [][]string{{"ID", "OUTCOME", "STARTED", "BY", "CONNECTION", "NOTE"}}
	for _, run := range listing.Runs {
		state := "terminated"
		if run.Open {
			state = "open"
		}
		where := run.Connection
		if cluster := run.Systems[api.PinKey("talos", run.Connection)]; cluster != "" {
			where += " (" + cluster + ")"
		}
		rows = append(rows, []string{
			run.ID, cmp.Or(string(run.Outcome), state), run.Started.Local().Format(time.DateTime),
			clip(run.StartedBy, 30), clip(where, 30), clip(run.note, 90),
		})
	}
	if len(listing.Runs) == 0 {
		p.Note("No runs.")
	} else {
		p.Table(rows)
	}
	if listing.More {
		p.line(faint, "There are more; raise --limit.")
	}
	if listing.Hidden > 0 {
		p.line(faint, "--all also shows dry runs and fleets' machines.")
	}
}

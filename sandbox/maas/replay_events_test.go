package maas

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"

	"github.com/stretchr/testify/require"
)

// eventsOf returns a page's events that are compared, oldest first.
func eventsOf(page value) []value {
	events := where(at[[]value](page, "events"), func(e value) bool { return !slices.Contains(leftOutEvents, at[string](e, "type")) })
	slices.Reverse(events)
	return events
}

func eventText(e value) string {
	return fmt.Sprintf("%s %s %s by %s: %s", nodeOf(e), at[string](e, "level"), at[string](e, "type"), at[string](e, "username"), at[string](e, "description"))
}

func nodeOf(e value) string { return at[string](e, "node") }

func eventID(e value) string { return strconv.Itoa(int(at[float64](e, "id"))) }

// compareEvents wants each machine's events in the recorded order.
func (r *replay) compareEvents(c *comparison, e exchange) {
	c.values("status", float64(e.Status), float64(r.send(e.Method, e.Path, nil).Status))
	for _, id := range slices.Compact(sorted(each(eventsOf(e.Body), nodeOf))) {
		// The site's newest event may be of another scenario.
		if _, known := r.Machine(id); known && len(c.differences) == 0 {
			c.about = id
			r.compareEventsOf(id, c, e)
		}
	}
}

func (r *replay) compareEventsOf(id string, c *comparison, e exchange) {
	address, err := url.Parse(e.Path)
	require.NoError(r.t, err)
	own := func(event value) bool { return nodeOf(event) == id }
	query, want := address.Query(), where(eventsOf(e.Body), own)
	ask := func() []value {
		return where(eventsOf(r.send(e.Method, address.Path+"?"+query.Encode(), nil).Body), own)
	}
	if !query.Has("id") {
		// The machines do not move in the recorded order among themselves.
		query.Set("id", id)
	}
	if after := query.Get("after"); after != "" && after != "0" {
		query.Set("after", "0")
		query.Set("after", c.cursor(after, want, ask()))
	}
	got := ask()
	// A poll by slipway may have caught the machine halfway through a step.
	if query.Has("after") && e.By != "direct" {
		got = got[:min(len(got), len(want))]
	}
	if !slices.Equal(each(want, eventText), each(got, eventText)) {
		c.differences = append(c.differences, fmt.Sprintf("recorded events %q\n\tsimulated events %q", each(want, eventText), each(got, eventText)))
		return
	}
	// An event that is left out stands for the one before it.
	cursor := query.Get("after")
	for _, recorded := range slices.Backward(at[[]value](e.Body, "events")) {
		if len(want) > 0 && eventID(recorded) == eventID(want[0]) {
			cursor, want, got = eventID(got[0]), want[1:], got[1:]
		}
		c.ids[ref{id, eventID(recorded)}] = cursor
	}
}

// cursor translates "after". If no reply has shown that event on this machine, it is taken to
// lie just before the last place where the wanted events are found.
func (c *comparison) cursor(after string, want, all []value) string {
	if known := c.ids[ref{nodeOf(want[0]), after}]; known != "" {
		return known
	}
	for i := len(all) - len(want); i > 0; i-- {
		if slices.Equal(each(all[i:i+len(want)], eventText), each(want, eventText)) {
			return eventID(all[i-1])
		}
	}
	return "0"
}

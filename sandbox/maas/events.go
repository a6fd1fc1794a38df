package maas

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"time"
)

type level int

const (
	levelDebug level = iota
	levelInfo
	levelWarning
	levelError
)

var levelNames = []string{"DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"}

const eventTime = "Mon, 02 Jan. 2006 15:04:05"

type event struct {
	id                int
	node              *node
	level             level
	kind, description string
	user              string
	created           time.Time
}

type eventJSON struct {
	ID          int    `json:"id"`
	Node        string `json:"node"`
	Hostname    string `json:"hostname"`
	Username    string `json:"username"`
	Level       string `json:"level"`
	Type        string `json:"type"`
	Description string `json:"description"`
	Created     string `json:"created"`
}

func (e *event) render() eventJSON {
	return eventJSON{
		e.id, e.node.id, e.node.hostname, cmp.Or(e.user, "unknown"), levelNames[e.level],
		e.kind, e.description, e.created.UTC().Format(eventTime),
	}
}

func (s *Server) log(n *node, l level, kind, description string) {
	e := &event{s.nextID(), n, l, kind, description, "", time.Now()}
	n.events, s.events = append(n.events, e), append(s.events, e)
}

// logRequest records who asked for something, and their comment.
func (s *Server) logRequest(r *request, kind string) {
	description := "(" + r.who.name + ")"
	if comment := r.get("comment"); comment != "" {
		description += " - " + comment
	}
	s.log(r.node, levelDebug, kind, description)
	s.events[len(s.events)-1].user = r.who.name
}

func (n *node) statusMessage() string {
	for _, e := range slices.Backward(n.events) {
		switch {
		case e.level < levelInfo:
		case e.description == "":
			return e.kind
		default:
			return e.kind + " - " + e.description
		}
	}
	return ""
}

func (s *Server) queryEvents(r *request) (reply, error) {
	p := problems{}
	limit, after, before := cmp.Or(r.number(p, "limit", 1), 100), r.number(p, "after", 0), r.number(p, "before", 0)
	least := slices.Index(levelNames, cmp.Or(r.get("level"), "INFO"))
	switch {
	case len(p) > 0:
		return reply{}, p.err()
	case limit > 1000:
		return reply{}, badRequest("Requested number of events %d is greater than limit: 1000", limit)
	case least < 0:
		return reply{}, badRequest("Unrecognised log level: %s", r.get("level"))
	case r.has("after") && r.has("before"):
		return reply{}, badRequest("There is undetermined behaviour when both `after` and `before` are specified.")
	}

	events := s.events
	if r.has("id") || r.has("hostname") || r.has("mac_address") || r.has("zone") || r.has("agent_name") {
		events = nil
		for _, n := range s.filter(r.form) {
			events = append(events, n.events...)
		}
		slices.SortFunc(events, func(a, b *event) int { return cmp.Compare(a.id, b.id) })
	}
	events = where(events, func(e *event) bool {
		return !e.node.gone && e.level >= level(least) && e.id > after && (before == 0 || e.id < before)
	})
	if r.has("after") {
		events = events[:min(limit, len(events))]
	} else {
		events = events[max(0, len(events)-limit):]
	}
	slices.Reverse(events)

	page := struct {
		Count  int         `json:"count"`
		Events []eventJSON `json:"events"`
		Next   *string     `json:"next_uri"`
		Prev   *string     `json:"prev_uri"`
	}{Count: len(events), Events: each(events, (*event).render)}
	if len(events) > 0 {
		page.Next, page.Prev = pageURI(r.form, "after", events[0].id), pageURI(r.form, "before", events[len(events)-1].id)
	}
	return respond(page)
}

func pageURI(f form, side string, id int) *string {
	query := url.Values(maps.Clone(f))
	query.Del("after")
	query.Del("before")
	query.Set("op", "query")
	query.Set(side, strconv.Itoa(id))
	return orNull(uri("events/?%s", query.Encode()))
}

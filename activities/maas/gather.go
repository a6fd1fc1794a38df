package maas

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"
)

// gatherPause is how long a lookup waits for others to join it.
const gatherPause = 15 * time.Millisecond

// matches holds the records that have each value.
type matches map[string][]json.RawMessage

// gatherer turns the lookups of many goroutines into few, and keeps the results.
type gatherer struct {
	// most is how many callers may share a lookup, and slots bounds the lookups under way.
	most  int
	slots chan struct{}

	mu      sync.Mutex
	byValue map[string]*gathering
	// open is the lookup that callers may still join.
	open *gathering
}

type gathering struct {
	values  []string
	callers int
	done    chan struct{}
	found   matches
	err     error
}

// get returns the records that have any of the values. The first caller of a lookup runs fetch for all who join it.
func (g *gatherer) get(ctx context.Context, values []string, fetch func(all []string) (matches, error)) (records []json.RawMessage, err error) {
	lookups, begun := g.join(values)
	if begun != nil {
		g.run(begun, fetch)
	}
	for i, lookup := range lookups {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-lookup.done:
		}
		if lookup.err != nil {
			return nil, lookup.err
		}
		for _, record := range lookup.found[values[i]] {
			if !slices.ContainsFunc(records, func(have json.RawMessage) bool { return bytes.Equal(have, record) }) {
				records = append(records, record)
			}
		}
	}
	return records, nil
}

// join returns the lookup of each value, and the one that the caller has begun, if any.
func (g *gatherer) join(values []string) (lookups []*gathering, begun *gathering) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.byValue == nil {
		g.byValue = map[string]*gathering{}
	}
	joined := false
	for _, value := range values {
		if g.byValue[value] == nil {
			if g.open == nil {
				g.open = &gathering{done: make(chan struct{})}
				begun = g.open
			}
			g.byValue[value], g.open.values, joined = g.open, append(g.open.values, value), true
		}
		lookups = append(lookups, g.byValue[value])
	}
	if joined {
		g.open.callers++
		if g.open.callers == g.most {
			g.open = nil
		}
	}
	return lookups, begun
}

func (g *gatherer) run(lookup *gathering, fetch func([]string) (matches, error)) {
	defer close(lookup.done)
	g.slots <- struct{}{}
	defer func() { <-g.slots }()
	for callers := 0; g.stillGrowing(lookup, &callers); {
		time.Sleep(gatherPause)
	}
	if lookup.found, lookup.err = fetch(lookup.values); lookup.err == nil {
		return
	}
	// So that the next attempt asks again.
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, value := range lookup.values {
		delete(g.byValue, value)
	}
}

// stillGrowing reports whether a lookup has gained callers since the last count. If not, it closes it.
func (g *gatherer) stillGrowing(lookup *gathering, counted *int) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.open != lookup {
		return false
	}
	if lookup.callers == *counted {
		g.open = nil
		return false
	}
	*counted = lookup.callers
	return true
}

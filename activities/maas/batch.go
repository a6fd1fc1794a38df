package maas

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// batchMachines is how many machines one request may ask for. MAAS spends about 40 ms
	// and 29 kB on each, so this takes 4 s of the 30 that a request has.
	batchMachines = 100
	// batchRequests is how many requests a batch has under way. Asking a BMC takes seconds, and cannot be gathered.
	batchRequests = 16
	// batchLists is how many of those may be lists, each of which keeps one of MAAS's few workers busy.
	batchLists = 2
)

type (
	batchKey   struct{}
	noHintsKey struct{}
)

// Batched returns a context in which the reads of many goroutines are gathered into few requests to one MAAS.
// Nothing is asked twice in it, so it is one look at the site, and is not for long. Replies from before since are not reused.
func Batched(ctx context.Context, since time.Time) context.Context {
	return context.WithValue(ctx, batchKey{}, &batch{
		since: since, gatherers: map[string]*gatherer{}, others: map[string]*sharedReply{}, byID: map[string]json.RawMessage{},
		requests: make(chan struct{}, batchRequests), lists: make(chan struct{}, batchLists),
	})
}

// WithoutNearestNames spares MAAS the search for the names that a missing machine's could be a slip of.
func WithoutNearestNames(ctx context.Context) context.Context {
	return context.WithValue(ctx, noHintsKey{}, true)
}

// batchOf returns nil outside a batch.
func batchOf(ctx context.Context) *batch {
	b, _ := ctx.Value(batchKey{}).(*batch)
	return b
}

type batch struct {
	since           time.Time
	requests, lists chan struct{}

	mu        sync.Mutex
	gatherers map[string]*gatherer
	others    map[string]*sharedReply
	// byID holds each machine that any list has had.
	byID map[string]json.RawMessage
}

type sharedReply struct{ get func() ([]byte, error) }

// get answers a read as MAAS would.
func (b *batch) get(ctx context.Context, c *Client, r request) ([]byte, error) {
	filters := slices.Collect(maps.Keys(r.params))
	filtered := len(r.path) == 1 && len(filters) == 1 && slices.Contains([]string{"id", "hostname", "mac_address"}, filters[0])
	oneMachine := len(r.path) == 2 && r.path[0] == "machines" && len(filters) == 0

	switch {
	case filtered && r.op == "":
		found, err := b.list(ctx, c, r.path[0], filters[0], r.params[filters[0]])
		return jsonList(found), err
	case filtered && r.op == "is_registered":
		found, err := b.list(ctx, c, "machines", filters[0], r.params[filters[0]])
		if err == nil && len(found) == 0 {
			found, err = b.list(ctx, c, "nodes", filters[0], r.params[filters[0]])
		}
		if err != nil {
			return nil, err
		}
		return json.Marshal(len(found) > 0)
	case oneMachine && (r.op == "" || r.op == "power_parameters"):
		// Only MAAS's own 404 says that a machine is gone, so one that no list has is asked for by itself.
		if found, err := b.machine(ctx, c, r.path[1], r.op); found != nil || err != nil {
			return found, err
		}
	}
	return b.once(ctx, c, r)
}

// machine returns a machine's record or its power parameters, or nil.
func (b *batch) machine(ctx context.Context, c *Client, id, op string) (json.RawMessage, error) {
	b.mu.Lock()
	known := b.byID[id]
	b.mu.Unlock()
	var found []json.RawMessage
	var err error
	switch {
	case op != "":
		found, err = b.gatherer(op).get(ctx, []string{id}, func(ids []string) (matches, error) { return b.fetchPower(ctx, c, ids) })
	case known != nil:
		return known, nil
	default:
		found, err = b.list(ctx, c, "machines", "id", []string{id})
	}
	if len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

func (b *batch) list(ctx context.Context, c *Client, collection, filter string, values []string) ([]json.RawMessage, error) {
	return b.gatherer(collection+" "+filter).get(ctx, values, func(all []string) (matches, error) {
		return b.fetchList(ctx, c, collection, filter, all)
	})
}

func (b *batch) gatherer(name string) *gatherer {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.gatherers[name] == nil {
		b.gatherers[name] = &gatherer{most: batchMachines, slots: b.lists}
	}
	return b.gatherers[name]
}

func (b *batch) fetchList(ctx context.Context, c *Client, collection, filter string, values []string) (matches, error) {
	records, err := listIn[json.RawMessage](b.outside(ctx), c, collection, filter, values)
	found := matches{}
	for _, record := range records {
		var m marked
		if err := json.Unmarshal(record, &m); err != nil {
			return nil, err
		}
		keys := map[string][]string{"id": {m.SystemID}, "hostname": {m.Hostname}, "mac_address": m.marks().MACs}[filter]
		for _, key := range keys {
			if filter == "mac_address" {
				key = strings.ToLower(key)
			}
			found[key] = append(found[key], record)
		}
		if collection == "machines" {
			b.mu.Lock()
			b.byID[m.SystemID] = record
			b.mu.Unlock()
		}
	}
	return found, err
}

func (b *batch) fetchPower(ctx context.Context, c *Client, ids []string) (matches, error) {
	all, err := get[map[string]json.RawMessage](b.outside(ctx), c, at("machines").do("power_parameters").with("id", ids...))
	found := matches{}
	for id, parameters := range all {
		found[id] = []json.RawMessage{parameters}
	}
	return found, err
}

// once sends a read that cannot be gathered, unless it has had an answer. A failure is not kept, so that it can be tried again.
func (b *batch) once(ctx context.Context, c *Client, r request) ([]byte, error) {
	key := r.String() + "?" + r.params.Encode()
	b.mu.Lock()
	shared := b.others[key]
	if shared == nil {
		shared = &sharedReply{get: sync.OnceValues(func() ([]byte, error) {
			b.requests <- struct{}{}
			defer func() { <-b.requests }()
			return c.send(b.outside(ctx), http.MethodGet, r)
		})}
		b.others[key] = shared
	}
	b.mu.Unlock()
	body, err := shared.get()
	if b.mu.Lock(); err != nil && b.others[key] == shared {
		delete(b.others, key)
	}
	b.mu.Unlock()
	return body, err
}

// outside is the context of the batch's own requests.
func (*batch) outside(ctx context.Context) context.Context {
	return context.WithValue(ctx, batchKey{}, (*batch)(nil))
}

func jsonList(records []json.RawMessage) []byte {
	list := []byte{'['}
	for i, record := range records {
		if i > 0 {
			list = append(list, ',')
		}
		list = append(list, record...)
	}
	return append(list, ']')
}

package nomad

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/slipway-dev/slipway/sandbox/wire"
)

// System is the simulator's name on the wire.
const System = "nomad"

// route is an endpoint. A blocking read of it waits on the table's index.
type route struct {
	method, path string
	table        table
	handle       func(*Sim, *request) reply
}

var routes = []route{
	{"GET", "acl/token/self", otherTable, (*Sim).selfToken},
	{"PUT", "acl/token", otherTable, (*Sim).createToken},
	{"GET", "acl/policies", otherTable, (*Sim).listPolicies},
	{"GET", "acl/policy/{id}", otherTable, (*Sim).readPolicy},
	{"PUT", "acl/policy/{id}", otherTable, (*Sim).writePolicy},
	{"GET", "status/peers", otherTable, (*Sim).peers},
	{"GET", "agent/members", otherTable, (*Sim).members},
	{"GET", "namespaces", otherTable, (*Sim).listNamespaces},
	{"GET", "namespace/{id}", otherTable, (*Sim).readNamespace},
	{"PUT", "namespace", otherTable, (*Sim).writeNamespace},

	{"GET", "jobs", jobTable, (*Sim).listJobs},
	{"PUT", "jobs", jobTable, (*Sim).registerJob},
	{"GET", "job/{id}", jobTable, (*Sim).readJob},
	{"DELETE", "job/{id}", jobTable, (*Sim).stopJob},
	{"GET", "job/{id}/versions", jobTable, (*Sim).jobVersions},
	{"GET", "job/{id}/allocations", allocTable, (*Sim).jobAllocs},
	{"PUT", "job/{id}/revert", jobTable, (*Sim).revertJob},
	{"PUT", "job/{id}/evaluate", jobTable, (*Sim).evaluateJob},
	{"PUT", "job/{id}/plan", jobTable, (*Sim).planJob},
	{"PUT", "job/{id}/dispatch", jobTable, (*Sim).dispatchJob},
	{"PUT", "job/{id}/periodic/force", jobTable, (*Sim).forcePeriodic},
	{"PUT", "allocation/{id}/stop", allocTable, (*Sim).stopAlloc},

	{"GET", "nodes", nodeTable, (*Sim).listNodes},
	{"GET", "node/{id}", nodeTable, (*Sim).readNode},
	{"GET", "node/{id}/allocations", allocTable, (*Sim).nodeAllocs},
	{"GET", "client/stats", otherTable, (*Sim).clientStats},
	{"PUT", "node/{id}/drain", nodeTable, (*Sim).drainNode},
	{"PUT", "node/{id}/eligibility", nodeTable, (*Sim).setEligibility},
	{"PUT", "node/{id}/purge", nodeTable, (*Sim).purgeNode},

	{"GET", "volumes", volumeTable, (*Sim).listVolumes},
	{"GET", "volumes/external", volumeTable, (*Sim).listExternal},
	{"PUT", "volumes/snapshot", volumeTable, (*Sim).createSnapshot},
	{"DELETE", "volumes/snapshot", volumeTable, (*Sim).deleteSnapshot},
	{"GET", "volume/csi/{id}", volumeTable, (*Sim).readVolume},
	{"DELETE", "volume/csi/{id}", volumeTable, (*Sim).deregisterVolume},
	{"PUT", "volume/csi/{id}/create", volumeTable, (*Sim).createVolume},
	{"DELETE", "volume/csi/{id}/delete", volumeTable, (*Sim).deleteVolume},
	{"GET", "plugin/csi/{id}", nodeTable, (*Sim).readPlugin},

	{"GET", "plugins", nodeTable, (*Sim).listPlugins},
	{"PUT", "search", otherTable, (*Sim).search},
	{"GET", "job/{id}/summary", allocTable, (*Sim).jobSummary},
	{"GET", "job/{id}/evaluations", otherTable, (*Sim).noEvaluations},
	{"GET", "job/{id}/deployment", otherTable, (*Sim).noDeployment},
}

// Handler serves Nomad's HTTP API.
func (s *Sim) Handler() http.Handler {
	return s.opts.Tap.HTTP(Describe, newMux(s))
}

func newMux(s *Sim) *http.ServeMux {
	mux := http.NewServeMux()
	for _, rt := range routes {
		serve := func(w http.ResponseWriter, r *http.Request) { s.serve(rt, w, r) }
		mux.HandleFunc(rt.method+" /v1/"+rt.path, serve)
		if rt.method == http.MethodPut {
			mux.HandleFunc("POST /v1/"+rt.path, serve)
		}
	}
	return mux
}

// names only ever matches patterns.
var names = newMux(nil)

// Describe names a call to Nomad's API, such as "DELETE volume/csi/{id}/delete".
func Describe(r *http.Request) wire.Call {
	_, pattern := names.Handler(r)
	name := cmp.Or(strings.Replace(pattern, "/v1/", "", 1), r.Method+" unknown")
	if r.URL.Query().Get("purge") == "true" {
		name += " purge"
	}
	reads := r.Method == http.MethodGet || strings.HasSuffix(name, "/plan") || strings.HasSuffix(name, " search")
	return wire.Call{System: System, Name: name, Write: !reads}
}

// request is an authenticated call.
type request struct {
	*http.Request
	rights
	id, namespace string
}

func (r *request) param(name string) string { return r.URL.Query().Get(name) }

func (r *request) key() key { return key{r.namespace, r.id} }

// lists reports whether a listing covers a job or volume.
func (r *request) lists(k key) bool {
	return (r.namespace == "*" || r.namespace == k.namespace) && strings.HasPrefix(k.id, r.param("prefix"))
}

func decode[T any](r *request) (body T, ok bool) {
	err := json.NewDecoder(r.Body).Decode(&body)
	return body, err == nil
}

// reply is a status with a JSON or plain-text body.
type reply struct {
	status int
	body   []byte
}

var (
	denied    = fail(http.StatusForbidden, "Permission denied")
	malformed = fail(http.StatusBadRequest, "failed to decode request body")
	empty     = reply{status: http.StatusOK}
)

func answer[T any](body T) reply {
	data, err := json.Marshal(body)
	if err != nil {
		return refuse("%v", err)
	}
	return reply{http.StatusOK, data}
}

func fail(status int, text string) reply { return reply{status, []byte(text)} }

// refuse answers 500, as Nomad does for most refusals.
func refuse(format string, args ...any) reply {
	return fail(http.StatusInternalServerError, fmt.Sprintf(format, args...))
}

func missing(what string) reply { return fail(http.StatusNotFound, what+" not found") }

func (s *Sim) serve(rt route, w http.ResponseWriter, r *http.Request) {
	out, index := s.call(rt, r)
	h := w.Header()
	h.Set("X-Nomad-Index", strconv.FormatUint(index, 10))
	h.Set("X-Nomad-KnownLeader", "true")
	h.Set("X-Nomad-LastContact", "0")
	h.Set("Content-Type", "application/json")
	if out.status != http.StatusOK {
		h.Set("Content-Type", "text/plain; charset=utf-8")
	}
	w.WriteHeader(out.status)
	_, _ = w.Write(out.body) // the client may be gone
}

func (s *Sim) call(rt route, r *http.Request) (reply, uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	secret := cmp.Or(r.Header.Get("X-Nomad-Token"), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
	token, ok := s.tokens[secret]
	if !ok {
		return denied, 0
	}
	if token.ExpirationTime != nil && time.Now().After(*token.ExpirationTime) {
		return fail(http.StatusForbidden, "ACL token expired"), 0
	}
	req := &request{Request: r, rights: s.rightsOf(token), id: r.PathValue("id")}
	req.namespace = cmp.Or(req.param("namespace"), api.DefaultNamespace)
	if r.Method == http.MethodGet {
		s.block(req, rt.table)
		return rt.handle(s, req), s.tables[rt.table]
	}
	out := rt.handle(s, req)
	s.schedule()
	return out, s.tables[rt.table]
}

// block holds a read until the table passes the request's index or its wait is over.
func (s *Sim) block(r *request, t table) {
	const longest = 5 * time.Minute
	index, err := strconv.ParseUint(r.param("index"), 10, 64)
	if err != nil {
		return
	}
	wait, err := time.ParseDuration(r.param("wait"))
	if err != nil {
		wait = longest
	}
	ctx, cancel := context.WithTimeout(r.Context(), min(wait, longest))
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.changed.Broadcast()
	})()
	s.await(func() bool { return s.tables[t] > index || ctx.Err() != nil })
}

package maas

import (
	"errors"
	"net/http"
	"strings"

	"github.com/slipway-dev/slipway/sandbox/wire"
)

const (
	apiRoot = "/MAAS/api/2.0/"
	maxBody = 8 << 20
)

// Handler serves the API under /MAAS/, behind the tap.
func (s *Server) Handler() http.Handler {
	describe := func(r *http.Request) wire.Call {
		return wire.Call{System: "maas", Name: targetOf(r).name(), Write: r.Method != http.MethodGet}
	}
	return s.tap.HTTP(describe, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, maxBody)
		s.serve(r).write(w)
	}))
}

// target is what a call addresses.
type target struct {
	method, pattern, op string
	ids                 []string
}

func targetOf(r *http.Request) target {
	path, ok := strings.CutPrefix(r.URL.Path, apiRoot)
	if !ok {
		return target{method: r.Method}
	}
	op := r.URL.Query().Get("op")
	if i := strings.LastIndex(path, "/op-"); i >= 0 && !strings.Contains(path[i+1:], "/") {
		path, op = path[:i+1], path[i+len("/op-"):]
	}
	return resolve(r.Method, path, op)
}

func resolve(method, path, op string) target {
	parts := strings.Split(path, "/")
	// MAAS takes one volume group under either spelling.
	if len(parts) == 5 && parts[2] == "volume-groups" {
		parts[2] = "volume-group"
	}
	for _, pattern := range patterns {
		if ids, ok := match(pattern, parts); ok {
			return target{method, strings.Join(pattern, "/"), op, ids}
		}
	}
	return target{method: method}
}

func match(pattern, parts []string) (ids []string, ok bool) {
	if len(pattern) != len(parts) {
		return nil, false
	}
	for i, want := range pattern {
		if strings.HasPrefix(want, "{") && parts[i] != "" {
			ids = append(ids, parts[i])
		} else if want != parts[i] {
			return nil, false
		}
	}
	return ids, true
}

func (t target) name() string {
	return strings.TrimSpace(t.method + " " + t.pattern + " " + t.op)
}

func (s *Server) serve(r *http.Request) reply {
	if r.URL.Path == userDataPath {
		return s.serveUserData(r.Header.Get("Authorization"))
	}
	t := targetOf(r)
	if err := r.ParseMultipartForm(maxBody); err != nil && !errors.Is(err, http.ErrNotMultipart) {
		return replyFor(badRequest("Bad Request"))
	}
	params := form(r.Form)
	if r.Method == http.MethodPost || r.Method == http.MethodPut {
		params = form(r.PostForm)
	}
	if t.op == "" {
		t.op = params.get("op")
	}
	delete(params, "op")

	defer s.lock()()
	s.noteViolation(t, params)
	answer, canned := s.takeAnswer(t.name())
	if canned && !answer.AfterEffect {
		return answer.reply()
	}
	out, err := s.authenticated(t, r.Header.Get("Authorization"), params)
	switch {
	case canned:
		return answer.reply()
	case err != nil:
		return replyFor(err)
	default:
		return out
	}
}

func (s *Server) authenticated(t target, authorization string, params form) (reply, error) {
	if t.pattern == "" {
		return reply{}, refuse(http.StatusNotFound, "Unknown API endpoint.")
	}
	if rt, ok := routes[t.name()]; ok && rt.needs == anyone {
		return rt.handle(s, nil)
	}
	who, err := s.authenticate(authorization)
	if err != nil {
		return reply{}, err
	}
	return s.dispatch(t, who, params)
}

// dispatch carries out a call: one transaction, then the power action.
func (s *Server) dispatch(t target, who *account, params form) (reply, error) {
	rt, ok := routes[t.name()]
	if !ok {
		if t.op == "" {
			t.op = "None"
		}
		return reply{}, badRequest("Unrecognised signature: method=%s op=%s", t.method, t.op)
	}
	r := &request{form: params, who: who, ids: t.ids}
	if isMachine := strings.HasPrefix(t.pattern, machinePath); isMachine || strings.HasPrefix(t.pattern, nodePath) {
		r.node = s.byID[t.ids[0]]
		if r.node == nil && (t.pattern == nodePath || strings.HasPrefix(t.pattern, nodePath+"results/")) {
			return reply{}, notFound("Node")
		}
		if r.node == nil || isMachine && r.node.kind != machineNode {
			return reply{}, notFound("Machine")
		}
	}
	if !who.may(rt.needs, r.node) {
		return reply{}, errForbidden
	}

	var out reply
	run := func() (err error) {
		out, err = rt.handle(s, r)
		return err
	}
	var err error
	if r.node != nil && t.method != http.MethodGet {
		err = s.transact(r.node, run)
	} else {
		err = run()
	}
	if err == nil {
		err = r.afterCommit()
	}
	return out, err
}

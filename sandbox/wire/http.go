package wire

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
)

// HTTP puts the tap in front of a simulator's handler. describe must not read
// the request's body.
func (t *Tap) HTTP(describe func(*http.Request) Call, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		call := describe(r)
		ctx := r.Context()
		if call.Write {
			// A real server carries on with a write after its client hangs up.
			ctx = context.WithoutCancel(ctx)
		}
		held := r.Clone(ctx)
		held.Body = io.NopCloser(bytes.NewReader(body))

		fate, reply := t.fate(call), httptest.NewRecorder()
		if answerInFront(w, r, fate) {
			return
		}
		if !t.carry(fate, func() { next.ServeHTTP(reply, held) }) {
			panic(http.ErrAbortHandler)
		}
		maps.Copy(w.Header(), reply.Header())
		w.WriteHeader(reply.Code)
		_, _ = reply.Body.WriteTo(w) // the client may be gone
	})
}

// answerInFront reports whether the fate is one in which a front end answers.
func answerInFront(w http.ResponseWriter, r *http.Request, fate Fate) bool {
	switch fate {
	case NoRoute:
		http.NotFound(w, r)
	case NoBackend:
		http.Error(w, "no healthy upstream", http.StatusServiceUnavailable)
	case Redirect:
		http.Redirect(w, r, "/sign-in", http.StatusFound)
	case SignIn:
		_, _ = io.WriteString(w, "<!DOCTYPE html><title>Sign in</title>") // the client may be gone
	default:
		return false
	}
	return true
}

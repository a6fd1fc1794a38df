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

		reply := httptest.NewRecorder()
		if !t.Carry(call, func() { next.ServeHTTP(reply, held) }) {
			panic(http.ErrAbortHandler)
		}
		maps.Copy(w.Header(), reply.Header())
		w.WriteHeader(reply.Code)
		_, _ = reply.Body.WriteTo(w) // the client may be gone
	})
}

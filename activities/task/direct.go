package task

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/slipway-dev/slipway/api"
)

// Direct runs the read or wait of that name in this process. It takes a Request and returns a Reply, both as JSON.
type Direct func(name string, request []byte) ([]byte, error)

const (
	directAttempts = 3
	// directAtOnce bounds the calls to a system that cannot gather them.
	directAtOnce = 8
)

// readers holds, by name, the declared activities that change nothing.
var readers = map[string]reader{}

type reader struct {
	system string
	// once makes one attempt. Its error is classified, and failure is that error without secrets.
	once func(ctx context.Context, env *Env, request []byte) (reply []byte, failure api.Error, err error)
}

func readerOf[C Connection, In, Out any](def Def[In, Out], body Func[C, In, Out]) reader {
	return reader{system: def.System, once: func(ctx context.Context, env *Env, encoded []byte) ([]byte, api.Error, error) {
		var request Request[In]
		var out Out
		var connection Connection
		err := json.Unmarshal(encoded, &request)
		a := &attempt{env: env, scope: request.Scope, kind: def.Kind, number: 1}
		if err == nil {
			connection, err = a.connect(def.System)
		}
		if err == nil {
			out, err = body(connection.(C), context.WithValue(ctx, attemptKey{}, a), request.Input)
		}
		if err == nil {
			encoded, err = json.Marshal(Reply[Out]{Output: out, Warnings: a.warnings})
		}
		if err != nil {
			return nil, a.describe(err), err
		}
		return encoded, api.Error{}, nil
	}}
}

// Directly lets the running activity make other activities' reads, from many goroutines. Equal requests are
// made once. Those to the gathered system go unbounded, since its client makes few calls of many.
// outage is called when a system stays away, which then concerns every caller.
func Directly(ctx context.Context, gathered string, outage func(error)) Direct {
	var mu sync.Mutex
	asked, slots := map[string]func() ([]byte, error){}, make(chan struct{}, directAtOnce)
	return func(name string, request []byte) ([]byte, error) {
		r, ok := readers[name]
		if !ok {
			return nil, api.Errorf(api.Internal, "a plan may only read, and %s does not", name)
		}
		key := name + string(request)
		mu.Lock()
		if asked[key] == nil {
			asked[key] = sync.OnceValues(func() ([]byte, error) {
				if r.system != gathered {
					slots <- struct{}{}
					defer func() { <-slots }()
				}
				return r.read(ctx, request, outage)
			})
		}
		ask := asked[key]
		mu.Unlock()
		return ask()
	}
}

func (r reader) read(ctx context.Context, request []byte, outage func(error)) ([]byte, error) {
	env := current(ctx).env
	for attempt := 1; ; attempt++ {
		reply, failure, err := r.once(ctx, env, request)
		switch {
		case err == nil:
			return reply, nil
		case IsFinal(err) || ctx.Err() != nil:
			return nil, &failure
		case attempt == directAttempts:
			if retryOf(err).outage {
				outage(&failure)
			}
			return nil, &failure
		}
		select {
		case <-ctx.Done():
		case <-time.After(max(env.Timing.Retry<<(attempt-1), retryOf(err).after)):
		}
	}
}

package testsuite_test

import (
	"context"
	"sync"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"

	"github.com/slipway-dev/slipway/testsuite/harness"
)

// around wraps every execution of an activity.
func around(w *harness.World, name string, wrap func(run func())) {
	w.Interceptors = append(w.Interceptors, &activityHook{name: name, wrap: wrap})
}

type activityHook struct {
	interceptor.WorkerInterceptorBase
	name string
	wrap func(run func())
	// loses makes the first attempt end as that of a worker that died.
	loses bool
}

// loseFirstAttempt lets an activity's first attempt do its work, of which Temporal never hears.
func loseFirstAttempt(w *harness.World, name string) {
	w.Interceptors = append(w.Interceptors, &activityHook{name: name, wrap: func(run func()) { run() }, loses: true})
}

func (h *activityHook) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &hookedActivity{ActivityInboundInterceptorBase: interceptor.ActivityInboundInterceptorBase{Next: next}, hook: h}
}

type hookedActivity struct {
	interceptor.ActivityInboundInterceptorBase
	hook *activityHook
}

func (h *hookedActivity) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (result any, err error) {
	run := func() { result, err = h.Next.ExecuteActivity(ctx, in) }
	if activity.GetInfo(ctx).ActivityType.Name == h.hook.name {
		h.hook.wrap(run)
		if h.hook.loses && activity.GetInfo(ctx).Attempt == 1 {
			return nil, activity.ErrResultPending
		}
	} else {
		run()
	}
	return result, err
}

// afterFirst has something happen once the first attempt of an activity is over.
func afterFirst(w *harness.World, name string, happen func()) {
	once := sync.OnceFunc(happen)
	around(w, name, func(run func()) {
		run()
		once()
	})
}

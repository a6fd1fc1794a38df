package testsuite_test

import (
	"context"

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
	} else {
		run()
	}
	return result, err
}

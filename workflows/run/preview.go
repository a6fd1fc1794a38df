package run

import (
	"encoding/json"

	"github.com/slipway-dev/slipway/activities/task"
)

// readDirectly is Do in a preview.
func readDirectly[In, Out any](r *Run, def task.Def[In, Out], in In) (out Out, err error) {
	request := task.Request[In]{Input: in, Scope: r.scope(def.System)}
	request.Scope.Timeout = r.setup.Timeout
	encoded, err := json.Marshal(request)
	if err == nil {
		encoded, err = r.direct(def.Name, encoded)
	}
	if err != nil {
		return out, err
	}
	var reply task.Reply[Out]
	err = json.Unmarshal(encoded, &reply)
	for _, warning := range reply.Warnings {
		r.Warn("%s", warning)
	}
	return reply.Output, err
}

package runs

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// besideTheGoal are the fields of a row that say which machine is meant, or how to get there, but not where to.
var besideTheGoal = []string{
	"machine", "expect", "serial", "adopt", "evacuate", "keep_on_failure", "missing_ok",
	"node", "system", "maas_machine", "soak", "return_timeout", "max_unavailable", "window", "deadline", "keep_system_jobs",
	"dry_run", "connection", "timeout", "wait_for_lock",
}

// GoalOf is a digest of what a row asks to have done. It stays the same when a
// consent is added or a secret is sealed again, as happens when a list is run once more.
func GoalOf(row api.Input) string {
	encoded, _ := json.Marshal(row) // a valid input encodes
	return text.Digest(string(without(encoded, besideTheGoal)))
}

// without drops the named fields from an object, and consents and sealed values from all the objects in it.
func without(value json.RawMessage, names []string) json.RawMessage {
	var fields map[string]json.RawMessage
	if len(value) == 0 || value[0] != '{' || json.Unmarshal(value, &fields) != nil {
		return value
	}
	for name, field := range fields {
		if slices.Contains(names, name) || strings.HasPrefix(name, "allow_") || name == "sealed" {
			delete(fields, name)
		} else {
			fields[name] = without(field, nil)
		}
	}
	value, _ = json.Marshal(fields) // it has just been decoded
	return value
}

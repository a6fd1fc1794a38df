package maas

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// TestBMC asks a machine's BMC for its power state, which is the harmless way to prove that MAAS can reach it.
var TestBMC = task.Read(Tasks, "MAASTestBMC", "Ask the BMC for its power state", (*Client).queryPower)

// PowerState is what a BMC says.
type PowerState string

// The power states of a BMC that answers.
const (
	On  PowerState = "on"
	Off PowerState = "off"
)

func (c *Client) queryPower(ctx context.Context, systemID string) (PowerState, error) {
	reply, err := get[struct {
		State PowerState `json:"state"`
	}](ctx, c, at("machines", systemID).do("query_power_state"))
	if err == nil && reply.State != On && reply.State != Off {
		return "", api.Errorf(api.BMCUnreachable, "MAAS reports the power state of %s as %q", systemID, reply.State).
			WithHint("check the BMC's address and credentials, and that a rack controller can reach it")
	}
	return reply.State, err
}

// powerOff makes sure that a machine is off.
func (c *Client) powerOff(ctx context.Context, m Row) error {
	state, err := c.queryPower(ctx, m.SystemID)
	if err != nil || state == Off {
		return err
	}
	if _, err := c.send(ctx, http.MethodPost, at("machines", m.SystemID).do("power_off")); err != nil {
		return err
	}
	if state, err = c.queryPower(ctx, m.SystemID); err == nil && state != Off {
		return task.Again(api.Errorf(api.BMCUnreachable, "%s is still on after MAAS was told to power it off", m.Hostname))
	}
	return err
}

// powerValues are power parameters in clear, as MAAS stores them.
type powerValues map[string]stringList

// stringList reads a JSON string, number or list of strings.
type stringList []string

func (l *stringList) UnmarshalJSON(data []byte) error {
	var one string
	switch {
	case json.Unmarshal(data, (*[]string)(l)) == nil:
	case json.Unmarshal(data, &one) == nil:
		*l = stringList{one}
	default:
		*l = stringList{string(data)}
	}
	return nil
}

func (l stringList) first() string {
	if len(l) == 0 {
		return ""
	}
	return l[0]
}

func (v powerValues) first(name string) string { return v[name].first() }

// isSecret errs on the safe side, since a machine may have a power type that slipway does not know.
func isSecret(parameter string) bool { return !api.IsHarmlessPower(parameter) }

// readPower returns a machine's power parameters, and hides the secret ones from this activity's errors.
func (c *Client) readPower(ctx context.Context, systemID string) (powerValues, error) {
	values, err := get[powerValues](ctx, c, at("machines", systemID).do("power_parameters"))
	values.hide(ctx)
	return values, err
}

func (v powerValues) hide(ctx context.Context) {
	for name, value := range v {
		if isSecret(name) {
			task.Hide(ctx, value...)
		}
	}
}

func revealPower(ctx context.Context, kind api.PowerType, parameters api.PowerParameters) (powerValues, error) {
	values := powerValues{}
	for _, parameter := range parameters.For(kind).List() {
		values[parameter.Name] = append(values[parameter.Name], parameter.Values...)
		if !parameter.Secret.IsZero() {
			value, err := task.Reveal(ctx, parameter.Secret)
			if parameter.Secret.Name != "" && api.IsType(err, api.SecretUnavailable) {
				// The name is not repeated, since people put the password in its place.
				err = api.Errorf(api.SecretUnavailable, "the secret that it names is not set, or cannot be read").
					WithHint("give the secret's NAME, not the value, and set SLIPWAY_SECRET_<NAME> where the worker runs, or put a file of that name " +
						"in its secrets directory. If you gave the password itself, change it: the run's history has it")
			}
			if err != nil {
				return nil, fmt.Errorf("power_parameters.%s: %w", parameter.Name, err)
			}
			values[parameter.Name] = append(values[parameter.Name], value)
		}
	}
	values.hide(ctx)
	return values, nil
}

func (r request) withPower(kind api.PowerType, values powerValues) request {
	r = r.with("power_type", string(kind))
	for name, value := range values {
		r = r.with("power_parameters_"+name, value...)
	}
	return r
}

// detachBMC parts a machine from its BMC record. Machines in one chassis or on
// one VM host share that record, and MAAS applies an edit of it to all of them.
func (c *Client) detachBMC(ctx context.Context, systemID string) (Row, error) {
	return put[Row](ctx, c, at("machines", systemID).withPower(api.PowerManual, nil).with("power_parameters_skip_check", "true"))
}

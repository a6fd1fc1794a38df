package layout

import (
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"

	"github.com/slipway-dev/slipway/api"
)

// Plan is what a layout means for one machine.
type Plan struct {
	// Before and Target hold only what the plan touches, with all that stands on
	// or under it. Neither applying nor undoing looks at the rest of the machine.
	Before Config `json:"before"`
	Target Config `json:"target"`
	// Network and Storage are the diff, a line a change.
	Network  []string `json:"network,omitempty"`
	Storage  []string `json:"storage,omitempty"`
	Warnings []string `json:"-"`
	// Whole is the entire machine as it will be.
	Whole Config `json:"-"`
}

// Changes is the whole diff.
func (p Plan) Changes() []string { return slices.Concat(p.Network, p.Storage) }

// Resolve finds the hardware that a layout names, checks that the layout can be built on it, and plans that.
func Resolve(wanted *api.Layout, found Config, site Site) (Plan, error) {
	r := &resolver{found: found, target: found.clone(), site: site}
	if wanted.HasNetwork() {
		if err := r.network(wanted); err != nil {
			return Plan{}, err
		}
	}
	if wanted.HasStorage() {
		if err := r.storage(wanted); err != nil {
			return Plan{}, err
		}
	}
	plan := Plan{Warnings: r.warnings, Whole: r.target}
	if plan.Network = lines(diffNetwork(found, r.target)); len(plan.Network) > 0 {
		plan.Before.Interfaces, plan.Target.Interfaces = touched(found.Interfaces, r.target.Interfaces, Interface.ties)
	}
	if plan.Storage = lines(diffStorage(found, r.target)); len(plan.Storage) > 0 {
		plan.Before.Devices, plan.Target.Devices = found.Devices, r.target.Devices
		if plan.Before.Opaque, plan.Target.Opaque = found.Opaque, r.target.Opaque; found.Opaque == nil && r.target.Opaque == nil {
			plan.Before.Devices, plan.Target.Devices = touched(found.Devices, r.target.Devices, Device.ties)
		}
		return plan, checkBootable(r.target)
	}
	return plan, nil
}

// resolver edits a copy of what was found until it is what the layout asks for.
type resolver struct {
	found, target Config
	site          Site
	warnings      []string
}

func errUnfit(field, format string, args ...any) *api.Error {
	return api.Errorf(api.LayoutDoesNotFit, "%s: %s", field, fmt.Sprintf(format, args...))
}

// touched cuts two lists down to the items that differ, and those tied to them. ties gives an item's key first.
func touched[T any](before, after []T, ties func(T) []string) (kept, wanted []T) {
	all := slices.Concat(before, after)
	var keys []string
	for _, item := range all {
		same := func(other T) bool { return reflect.DeepEqual(item, other) }
		if !slices.ContainsFunc(before, same) || !slices.ContainsFunc(after, same) {
			keys = union(keys, ties(item))
		}
	}
	inScope := func(item T) bool { return len(without(ties(item), keys)) < len(ties(item)) }
	for known := 0; known < len(keys); {
		known = len(keys)
		for _, item := range where(all, inScope) {
			keys = union(keys, ties(item))
		}
	}
	return where(before, inScope), where(after, inScope)
}

// Change is one call to MAAS. Only the first of a diff is sure to have every
// ID that it needs, so that one is sent, and the machine is read again.
type Change struct {
	// Line starts with "+", "-" or "~".
	Line   string
	Method string
	// Path is below the node. It is empty for a call on the machine itself.
	Path   []string
	Op     string
	Params url.Values
	// Otherwise replaces Params if MAAS rejects them.
	Otherwise url.Values
}

// Diff lists the changes from what was found to a target, in an order that MAAS
// accepts. It fails if the target needs hardware that the machine no longer has.
func Diff(found, target Config) ([]Change, error) {
	for _, nic := range target.NICs() {
		if found.findInterface(nic.Key) == nil {
			return nil, api.Errorf(api.ChangedMeanwhile, "MAAS no longer has NIC %s", nic.Key)
		}
	}
	for _, disk := range target.Disks() {
		if found.findDevice(disk.Key) == nil {
			return nil, api.Errorf(api.ChangedMeanwhile, "MAAS no longer has %s", disk.Key)
		}
	}
	return slices.Concat(diffNetwork(found, target), diffStorage(found, target)), nil
}

func lines(changes []Change) []string {
	var all []string
	for _, change := range changes {
		all = append(all, change.Line)
	}
	return all
}

// changes collects a diff.
type changes []Change

func (c *changes) add(method string, path []string, op string, params url.Values, format string, args ...any) {
	*c = append(*c, Change{Line: fmt.Sprintf(format, args...), Method: method, Path: path, Op: op, Params: params})
}

func (c *changes) post(path []string, op string, params url.Values, format string, args ...any) {
	c.add(http.MethodPost, path, op, params, format, args...)
}

func (c *changes) delete(path []string, format string, args ...any) {
	c.add(http.MethodDelete, path, "", nil, format, args...)
}

// values makes parameters from names and values in turn.
func values(pairs ...string) url.Values {
	params := url.Values{}
	for pair := range slices.Chunk(pairs, 2) {
		params.Add(pair[0], pair[1])
	}
	return params
}

func number[N int | int64](n N) string { return strconv.FormatInt(int64(n), 10) }

// numberOrNone is for a field that the empty string clears.
func numberOrNone(n int) string {
	if n == 0 {
		return ""
	}
	return number(n)
}

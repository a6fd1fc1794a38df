package zos

import (
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// Operation is what a node will do for a workload.
type Operation string

// The operations.
const (
	OpAdd    Operation = "add"
	OpUpdate Operation = "update"
	OpRemove Operation = "remove"
	// OpNoAction is an edit that the node has nothing to do for. Only a current node logs it.
	OpNoAction Operation = "no_action"
	// OpNone is a workload that is already as asked. The request leaves its version alone.
	OpNone Operation = "none"
)

// Prediction is what the plan expects for one workload. It holds no data.
type Prediction struct {
	Name      string    `json:"name"`
	Type      string    `json:"type,omitempty"`
	Operation Operation `json:"operation"`
	// Note names the fields that change, never their values.
	Note string `json:"note,omitempty"`
	// Logs is true when the node must write an entry for it.
	Logs bool `json:"logs,omitempty"`
	// TraceOnly is true for a disk that the user did not name, whose version is raised so that the job leaves a trace.
	TraceOnly bool `json:"witness,omitempty"`
	// InError is true when it was in error before, which a no-op copies forward.
	InError bool `json:"in_error,omitempty"`
	// Refusal is why the update must not be sent, if this workload is why.
	Refusal string `json:"refusal,omitempty"`
}

// draft is the next version of a deployment. The same deployment and input always give the same draft.
type draft struct {
	next        deployment
	predictions []Prediction
	// header names the deployment's own fields that change.
	header   []string
	warnings []string
}

type drafter struct {
	draft
	in      api.UpdateDeploymentInput
	current deployment
	node    Release
}

func newDraft(in api.UpdateDeploymentInput, current deployment, node Release, reveal reveal) (draft, error) {
	d := &drafter{in: in, current: current, node: node, draft: draft{next: current}}
	d.next.Version++
	d.next.Workloads = nil
	for _, w := range current.Workloads {
		w.Result = result{}
		if !slices.Contains(in.Remove, w.Name) {
			d.next.Workloads = append(d.next.Workloads, w)
		}
	}
	d.header = slices.Concat(setText("description", &d.next.Description, in.Description), setText("metadata", &d.next.Metadata, in.Metadata))
	for _, added := range in.Add {
		if err := d.put(added.WorkloadEdit, string(added.Type), reveal); err != nil {
			return draft{}, err
		}
	}
	for _, edit := range in.Set {
		if err := d.put(edit, "", reveal); err != nil {
			return draft{}, err
		}
	}
	for _, name := range in.Remove {
		if err := d.remove(name); err != nil {
			return draft{}, err
		}
	}
	d.next.sortWorkloads()
	d.checkAgainstTheRest()
	d.addTraceOnlyDisk()
	return d.draft, nil
}

func setText(name string, field, wanted *string) (changed []string) {
	if wanted == nil || *wanted == *field {
		return nil
	}
	*field = *wanted
	return []string{name}
}

func (d *drafter) errNoWorkload(name string) *api.Error {
	var names []string
	for _, w := range d.current.Workloads {
		names = append(names, w.Name)
	}
	return api.Errorf(api.NotFound, "deployment %d has no workload %s; %s", d.in.ContractID, name, text.Suggest(name, names))
}

// put drafts an edit, or with a type an addition.
func (d *drafter) put(edit api.WorkloadEdit, kind string, reveal reveal) error {
	patch, err := patchOf(edit, reveal)
	if err != nil {
		return fmt.Errorf("workload %s: %w", edit.Name, err)
	}
	old := d.current.find(edit.Name)
	if old == nil && kind == "" {
		return d.errNoWorkload(edit.Name)
	}
	if old == nil {
		d.next.Workloads = append(d.next.Workloads, workload{Name: edit.Name, Type: kind, Data: value("{}")})
	}
	w := d.next.find(edit.Name)
	if stray := strayField(w.Type, patch); stray != "" && (kind == "" || kind == w.Type) {
		return api.Errorf(api.InvalidInput, "workload %s: a %s has no field data.%s; remove it", w.Name, w.Type, stray)
	}
	data := w.Data
	if len(patch.members()) > 0 {
		data = w.Data.merged(patch, strings.EqualFold)
	}
	fields := w.Data.differences(data)
	changed := slices.Concat(fields, setText("description", &w.Description, edit.Description), setText("metadata", &w.Metadata, edit.Metadata))
	p := Prediction{Name: w.Name, Type: w.Type, Note: strings.Join(changed, ", "), InError: old != nil && old.Result.State == stateError}
	if len(fields) > 0 || old == nil {
		w.Data = data
	}
	switch {
	case old == nil:
		p.Operation, p.Note, p.Refusal = OpAdd, "", d.refuseAdd(*w)
	case kind != "" && (kind != old.Type || len(changed) > 0):
		p.Operation, p.Refusal = OpAdd, fmt.Sprintf("a different %s has that name; use set, or another name", old.Type)
	case kind != "" && p.InError && !isAlwaysApplied(w.Type):
		p.Operation, p.Refusal = OpAdd, "it is there, but in error, and a node does not try it again; remove it in one run and add it in the next"
	// Applying it again is the only way to bring such a workload out of error.
	case len(changed) == 0 && (!p.InError || !isAlwaysApplied(w.Type)):
		p.Operation, p.Note = OpNone, "already so"
	case len(fields) == 0 && (w.Type == "zmount" || w.Type == "zdb"):
		p.Operation = OpNoAction
	default:
		p.Operation, p.Refusal = OpUpdate, d.refuseUpdate(*old, *w)
	}
	if p.Operation != OpNone {
		w.Version = d.next.Version
		p.Logs = p.Operation != OpNoAction || d.node.logsNoOps()
	}
	d.predictions = append(d.predictions, p)
	return nil
}

func isAlwaysApplied(kind string) bool {
	return slices.Contains([]string{"volume", "network", "network-light", "qsfs"}, kind)
}

func (d *drafter) refuseAdd(w workload) string {
	if w.Type == "volume" && d.node.before("3.11") || strings.HasSuffix(w.Type, "-light") && d.node.before("3.10") {
		return fmt.Sprintf("ZOS %s has no type %s", d.node, w.Type)
	}
	return flaw(w)
}

// qsfsIdentity is what a qsfs needs to find and decrypt the data that it has written.
var qsfsIdentity = []string{"config.encryption.key", "config.meta.config.encryption.key", "config.meta.config.prefix"}

// sameLeaf compares two strings of a workload's data. A key is hex, in either case.
func sameLeaf(path string, a, b value) bool {
	return a.text() == b.text() || strings.HasSuffix(path, ".key") && strings.EqualFold(a.text(), b.text())
}

func (d *drafter) refuseUpdate(old, w workload) string {
	switch {
	case w.Type != "zmount" && w.Type != "zdb" && !isAlwaysApplied(w.Type):
		return fmt.Sprintf("a node cannot update a %s in place, not even its description; remove %s and add it under a new name, or remove it in one run and add it in the next", w.Type, w.Name)
	case w.size() < old.size():
		return fmt.Sprintf("a %s cannot shrink, and it has %s", w.Type, api.Size(old.size()))
	case w.Type == "zdb" && w.Data.at("mode").text() != old.Data.at("mode").text():
		return "a zdb's mode cannot change"
	case w.Type == "qsfs" && !d.in.AllowDataLoss && slices.ContainsFunc(qsfsIdentity, func(path string) bool {
		return !sameLeaf(path, old.Data.at(path), w.Data.at(path))
	}):
		return "with another key or metadata prefix it can no longer read its data; if that is what you want, pass --allow-data-loss (allow_data_loss: true)"
	}
	for _, vm := range d.current.Workloads {
		if w.Type == "zmount" && slices.Contains(vm.mounts(), w.Name) && !slices.Contains(d.in.Remove, vm.Name) {
			return fmt.Sprintf("it cannot grow while VM %s mounts it; remove the VM in the same update, and add it again", vm.Name)
		}
	}
	return flaw(w)
}

func (d *drafter) remove(name string) error {
	old := d.current.find(name)
	if old == nil && !d.in.MissingOK {
		return d.errNoWorkload(name).WithHint("if it may be gone already, pass --missing-ok (missing_ok: true)")
	}
	if old == nil {
		d.predictions = append(d.predictions, Prediction{Name: name, Operation: OpNone, Note: "not there"})
		return nil
	}
	p := Prediction{Name: name, Type: old.Type, Operation: OpRemove, Logs: true}
	if holdsData(*old) && !d.in.AllowDataLoss {
		p.Refusal = "it holds data, which removing it destroys; if that is what you want, pass --allow-data-loss (allow_data_loss: true)"
	}
	if old.isVM() {
		p.Note = "its root filesystem goes with it"
	}
	d.predictions = append(d.predictions, p)
	return nil
}

// holdsData takes a VM for stateless only if it keeps its data on a mount and has the smallest root filesystem.
func holdsData(w workload) bool {
	if w.isVM() {
		return w.size() > 0 || len(w.mounts()) == 0
	}
	_, known := shapes[w.Type]
	return !known || slices.Contains([]string{"zmount", "volume", "zdb", "qsfs"}, w.Type)
}

// checkAgainstTheRest holds the references between workloads, most of which a node does not check.
func (d *drafter) checkAgainstTheRest() {
	for i := range d.predictions {
		p := &d.predictions[i]
		for _, other := range d.next.Workloads {
			if p.Operation == OpRemove && slices.Contains(other.needs(), p.Name) {
				p.Refusal = fmt.Sprintf("%s %s still uses it; remove that too", other.Type, other.Name)
			}
		}
		if added := d.next.find(p.Name); p.Operation == OpAdd && p.Refusal == "" {
			// Its network is not among these: that may be in another deployment.
			for _, name := range append(added.mounts(), added.Data.at("network.public_ip").text(), added.Data.at("zmachine").text()) {
				if name != "" && d.next.find(name) == nil {
					p.Refusal = fmt.Sprintf("it uses %s, which the deployment would not have", name)
				}
			}
		}
	}
	for _, w := range d.next.Workloads {
		if _, known := shapes[w.Type]; !known {
			d.warnings = append(d.warnings, fmt.Sprintf("%s has type %s, which slipway does not know; if it hashes that wrongly, the node refuses the update and nothing changes", w.Name, w.Type))
		}
	}
}

// hasEffect reports whether the node would do or store anything.
func (d draft) hasEffect() bool {
	return len(d.header) > 0 || slices.ContainsFunc(d.predictions, func(p Prediction) bool { return p.Logs })
}

// addTraceOnlyDisk has a job that would write nothing at its own version write something, at no cost. The next update needs that trace.
func (d *drafter) addTraceOnlyDisk() {
	if !d.node.logsNoOps() || !d.hasEffect() || slices.ContainsFunc(d.predictions, func(p Prediction) bool { return p.Logs && p.Operation != OpRemove }) {
		return
	}
	for i, w := range d.next.Workloads {
		if (w.Type == "zmount" || w.Type == "zdb") && d.current.find(w.Name).Result.State == stateOK {
			d.next.Workloads[i].Version = d.next.Version
			d.predictions = append(d.predictions, Prediction{Name: w.Name, Type: w.Type, Operation: OpNoAction, Logs: true, TraceOnly: true})
			return
		}
	}
}

// Predicted is the verdict before anything is sent.
func (p Prediction) Predicted() api.WorkloadVerdict {
	verdict := api.WorkloadVerdict{Name: p.Name, Verdict: api.VerdictApplied, Evidence: api.Predicted, Detail: p.Note}
	switch {
	case p.Refusal != "":
		verdict.Verdict, verdict.Detail = api.VerdictRefused, p.Refusal
	case p.Operation == OpRemove:
		verdict.Verdict = api.VerdictRemoved
	case p.Operation == OpNoAction, p.Operation == OpNone:
		verdict.Verdict = api.VerdictNoOp
	}
	return verdict
}

func (p Prediction) String() string {
	what := strings.TrimSuffix(p.Type+" "+p.Name+": "+p.Note, ": ")
	switch {
	case p.TraceOnly:
		return "  " + what + ": version raised with no change, so that the node logs this update"
	case p.Operation == OpAdd:
		return "+ " + what
	case p.Operation == OpRemove:
		return "- " + what
	case p.Operation == OpUpdate:
		return "~ " + what
	default:
		return "  " + strings.TrimSpace(what) + " (no-op)"
	}
}

package api

import (
	"regexp"
	"strings"
	"time"
)

// The workflows that take a node out of service for a while, and put it back.
const (
	MaintainNode = "MaintainNode"
	ReturnNode   = "ReturnNode"
)

// The defaults of MaintainNode.
const (
	DefaultMaintainTimeout = 2 * time.Hour
	// DefaultReturnTimeout allows for a large server's firmware to test its memory.
	DefaultReturnTimeout = 30 * time.Minute
)

// Error types of MaintainNode and ReturnNode.
const (
	// NotBack means that a node has not come back as it should. It stays out of service.
	NotBack ErrorType = "NotBack"
	// NotRecovered means that a node is in service again, but the cluster is not as healthy as it was.
	NotRecovered ErrorType = "NotRecovered"
	// UpgradeRefused means that Talos cannot, or should not, make that jump.
	UpgradeRefused ErrorType = "UpgradeRefused"
	// UpgradeFailed means that the image could not be pulled or installed, or that the old version came back.
	UpgradeFailed ErrorType = "UpgradeFailed"
	// ConfigPending means that a reboot would activate a staged machine config, or drop one that is being tried.
	ConfigPending ErrorType = "ConfigPending"
	// TaskFailed means that a task did not end well, or was cut off.
	TaskFailed ErrorType = "TaskFailed"
)

// MaintainInput is the input of MaintainNode.
type MaintainInput struct {
	Node   string    `json:"node" jsonschema:"A Talos or Kubernetes node's name or address, or a Nomad client's name or ID."`
	System Scheduler `json:"system,omitempty" jsonschema:"Look for the node only in nomad, or only in kubernetes."`

	Reboot    bool    `json:"reboot,omitempty" jsonschema:"Reboot it: by Talos's own call, or else off and on through MAAS."`
	Upgrade   string  `json:"upgrade,omitempty" jsonschema:"Upgrade Talos to this version, such as v1.13.10, or to this installer image."`
	Reinstall *Deploy `json:"reinstall,omitempty" jsonschema:"Install its machine again through MAAS, which destroys the system on it."`
	Task      string  `json:"task,omitempty" jsonschema:"Run the task of this name from the worker's config."`
	Hold      bool    `json:"hold,omitempty" jsonschema:"Keep it drained until someone says slipway proceed."`

	Soak           Duration `json:"soak,omitempty" jsonschema:"Wait this long once it is back in service, and check again."`
	ReturnTimeout  Duration `json:"return_timeout,omitempty" nonzero:"give a time such as 30m" jsonschema:"How long it may take to come back, and its workloads to recover; 30m each if not given."`
	MaxUnavailable int      `json:"max_unavailable,omitempty" nonzero:"write 1 for one at a time" jsonschema:"How many of the cluster's nodes may be out at once; the connection's limit, or else 1, if not given."`
	Window         Window   `json:"window,omitempty" jsonschema:"Begin only within this time, such as 'Sat 02:00-06:00 Europe/Berlin'."`
	MAASMachine    string   `json:"maas_machine,omitempty" jsonschema:"Its machine in MAAS, where no name or MAC leads there."`

	DrainOptions
	PodConsent
	AllowDegradedStorage bool `json:"allow_degraded_storage,omitempty" jsonschema:"Do not wait for Longhorn or Rook to be healthy first."`
	AllowEtcdOutage      bool `json:"allow_etcd_outage,omitempty" jsonschema:"Take a control plane down although etcd has fewer than three voters, and so stops meanwhile."`
	AllowSchematicChange bool `json:"allow_schematic_change,omitempty" jsonschema:"Upgrade to an image with other extensions than the node has."`
	AllowDowngrade       bool `json:"allow_downgrade,omitempty" jsonschema:"Install a Talos that is older than the one that the node runs."`
	AllowVolumeLoss      bool `json:"allow_volume_loss,omitempty" jsonschema:"In a reinstall, give up the local volumes that the plan lists."`
	AllowUncheckedErase  bool `json:"allow_unchecked_erase,omitempty" jsonschema:"Reinstall the host of a CSI node plugin although no before_erase check is set."`
	AllowDead            bool `json:"allow_dead,omitempty" jsonschema:"In a reinstall, cut the power of a node that does not answer."`
	Options
}

// PodConsent is what the drain of a Kubernetes node may destroy, although the node comes back.
type PodConsent struct {
	AllowLocalData     bool `json:"allow_local_data,omitempty" jsonschema:"Go ahead although emptyDir volumes will be lost."`
	AllowUnmanagedPods bool `json:"allow_unmanaged_pods,omitempty" jsonschema:"Go ahead although pods without a controller will be lost."`
}

// Workflow returns MaintainNode.
func (*MaintainInput) Workflow() string { return MaintainNode }

// Subject is the node as it was named.
func (in *MaintainInput) Subject() string { return in.Node }

// Work names what is to be done: reboot, upgrade, reinstall, task or hold.
func (in *MaintainInput) Work() string { return strings.Join(in.works(), " and ") }

func (in *MaintainInput) works() (names []string) {
	for _, work := range []struct {
		name  string
		asked bool
	}{{"reboot", in.Reboot}, {"upgrade", in.Upgrade != ""}, {"reinstall", in.Reinstall != nil}, {"task", in.Task != ""}, {"hold", in.Hold}} {
		if work.asked {
			names = append(names, work.name)
		}
	}
	return names
}

// Evacuation is the input's options for the drain.
func (in *MaintainInput) Evacuation() Evacuation {
	return Evacuation{DrainOptions: in.DrainOptions, ScaleDownOptions: ScaleDownOptions{
		AllowLocalData: in.AllowLocalData, AllowUnmanagedPods: in.AllowUnmanagedPods, AllowVolumeLoss: in.AllowVolumeLoss,
		AllowDegradedStorage: in.AllowDegradedStorage, AllowDead: in.AllowDead,
	}}
}

// upgradeTarget is a version, or an image that has one for its tag.
var upgradeTarget = regexp.MustCompile(`^(v?|[a-z0-9][a-z0-9._:-]*(/[a-z0-9._-]+)+:v)\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?(@sha256:[0-9a-f]{64})?$`)

// Validate lists what is wrong with the input.
func (in *MaintainInput) Validate() (problems Problems) {
	checkNomadName(&problems, "node", in.Node)
	switch works := in.works(); {
	case len(works) == 0:
		problems.Addf("", "say what to do: reboot, upgrade, reinstall, task or hold")
	case len(works) > 1:
		problems.Addf(works[1], "cannot be combined with %s; keep one", works[0])
	}
	pinnedVersion := strings.Contains(in.Upgrade, "@") && !strings.Contains(in.Upgrade, "/")
	if in.Upgrade != "" && (!upgradeTarget.MatchString(in.Upgrade) || pinnedVersion) {
		problems.Addf("upgrade", "%q is neither a whole version, such as v1.13.10, nor an image with one for its tag", in.Upgrade)
	}
	if in.Upgrade != "" && in.System == Nomad {
		problems.Addf("upgrade", "is for Talos nodes, and system is nomad; use a task or reinstall")
	}
	if in.Reinstall != nil && in.KeepSystemJobs {
		problems.Addf("keep_system_jobs", "contradicts reinstall; remove one")
	}
	if in.MaxUnavailable < 0 || in.MaxUnavailable > MaxParallel {
		problems.Addf("max_unavailable", "must be from 1 to %d", MaxParallel)
	}
	if _, err := in.Window.parse(); in.Window != "" && err != nil {
		problems.Addf("window", "%v", err)
	}
	if in.Timeout == 0 && time.Duration(in.Deadline) >= DefaultMaintainTimeout {
		problems.Addf("deadline", "the run would time out after %s, before this deadline; set a longer timeout too", DefaultMaintainTimeout)
	}
	return problems
}

// Effects lists what the row asks for or allows.
func (in *MaintainInput) Effects() []Effect {
	var e effects
	e.addIrreversible(in.Reinstall != nil, "reinstall, which overwrites the disks")
	e.add(in.Window != "", "begin only within "+string(in.Window))
	e.add(in.AllowEtcdOutage, "accept an outage of etcd")
	e.add(in.AllowSchematicChange, "accept other extensions")
	e.add(in.AllowDowngrade, "accept an older Talos")
	e.add(in.AllowUnplaced, "stop services that have nowhere to go")
	e.addIrreversible(in.AllowLocalData, "give up emptyDir volumes")
	e.addIrreversible(in.AllowUnmanagedPods, "give up pods without a controller")
	e.addIrreversible(in.AllowVolumeLoss, "give up local volumes")
	return e
}

func (in *MaintainInput) claims(unique func(field, kind, value string)) {
	unique("node", "node", in.Node)
	unique("maas_machine", "machine", MachineKey(in.MAASMachine))
}

// ForMachine returns a copy of the row that names that node.
func (in *MaintainInput) ForMachine(name string) Row {
	row := *in
	row.Node = name
	return &row
}

func (in *MaintainInput) unchecked() Row { return in }

// MaintainOutput is the output of MaintainNode and ReturnNode.
type MaintainOutput struct {
	Node         string    `json:"node,omitempty"`
	System       Scheduler `json:"system,omitempty"`
	ControlPlane bool      `json:"control_plane,omitempty"`
	WorkDone
	// BootID and Version are what the node last said. Only Talos gives a version, and Nomad gives neither.
	BootID        string `json:"boot_id,omitempty"`
	Version       string `json:"version,omitempty"`
	VersionBefore string `json:"version_before,omitempty"`
	// Returned is true once the run has put the node back in service.
	Returned bool `json:"returned,omitempty"`
	// HealthChecks names those that have passed.
	HealthChecks []string       `json:"health_checks,omitempty"`
	Snapshots    []EtcdSnapshot `json:"snapshots,omitempty"`
	// Machine is set by a reinstall.
	Machine *DeployOutput `json:"machine,omitempty"`
	Evacuated
}

// WorkDone says how far the work itself has come, so that a roll which is continued does not repeat it.
type WorkDone struct {
	Worked bool `json:"worked,omitempty"`
	// BootBefore is the boot that was told to end. Any other one shows that the node has rebooted.
	BootBefore string `json:"boot_before,omitempty"`
}

// MaintenanceFacts is what a task or a health check reads on its standard input.
type MaintenanceFacts struct {
	NodeFacts
	// Work is reboot, upgrade, reinstall, task or hold.
	Work         string   `json:"work"`
	Addresses    []string `json:"addresses"`
	ControlPlane bool     `json:"control_plane"`
}

// ReturnInput is the input of ReturnNode.
type ReturnInput struct {
	Node   string    `json:"node" jsonschema:"A Talos or Kubernetes node's name or address, or a Nomad client's name or ID."`
	System Scheduler `json:"system,omitempty" jsonschema:"Look for the node only in nomad, or only in kubernetes."`
	Options
}

// Workflow returns ReturnNode.
func (*ReturnInput) Workflow() string { return ReturnNode }

// Subject is the node as it was named.
func (in *ReturnInput) Subject() string { return in.Node }

// Validate lists what is wrong with the input.
func (in *ReturnInput) Validate() (problems Problems) {
	checkNomadName(&problems, "node", in.Node)
	return problems
}

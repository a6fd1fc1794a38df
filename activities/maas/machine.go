package maas

import (
	"context"
	"fmt"
	"slices"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// Status is a machine's place in MAAS's life cycle.
type Status int

// The statuses that slipway tells apart, under MAAS's numbers.
const (
	New                 Status = 0
	Commissioning       Status = 1
	FailedCommissioning Status = 2
	Ready               Status = 4
	Reserved            Status = 5
	Deployed            Status = 6
	Broken              Status = 8
	Deploying           Status = 9
	Allocated           Status = 10
	FailedDeployment    Status = 11
	Releasing           Status = 12
	FailedReleasing     Status = 13
	DiskErasing         Status = 14
	FailedDiskErasing   Status = 15
	Testing             Status = 21
	FailedTesting       Status = 22
)

// In reports whether s is one of the statuses.
func (s Status) In(statuses ...Status) bool { return slices.Contains(statuses, s) }

// Row is what a workflow knows of a node in MAAS. It holds no secret.
type Row struct {
	SystemID     string        `json:"system_id"`
	Hostname     string        `json:"hostname"`
	Status       Status        `json:"status"`
	StatusName   string        `json:"status_name,omitempty"`
	Description  string        `json:"description,omitempty"`
	Architecture string        `json:"architecture,omitempty"`
	Zone         named         `json:"zone"`
	Pool         named         `json:"pool"`
	Domain       named         `json:"domain"`
	Tags         []string      `json:"tag_names,omitempty"`
	Owner        string        `json:"owner,omitempty"`
	Locked       bool          `json:"locked,omitempty"`
	PowerType    api.PowerType `json:"power_type,omitempty"`
	// OS is set from a deployment until its release.
	OS string `json:"osystem,omitempty"`
	// NodeType is 0 for a machine; the others are devices and controllers.
	NodeType     int    `json:"node_type,omitempty"`
	NodeTypeName string `json:"node_type_name,omitempty"`
	// VMHost is set for a VM of a registered host. Deleting such a row destroys the VM.
	VMHost  *named  `json:"pod,omitempty"`
	Serials Serials `json:"hardware_info,omitzero"`
	Results
}

// Results are a machine's latest script sets. An ID changes when MAAS commits a request for a new set.
type Results struct {
	Commissioning int `json:"current_commissioning_result_id,omitempty"`
	Testing       int `json:"current_testing_result_id,omitempty"`
	Installation  int `json:"current_installation_result_id,omitempty"`
}

// unfinished reports whether a machine has yet to become Ready.
func (r Row) unfinished() bool {
	return r.Status.In(New, Commissioning, FailedCommissioning, Testing, FailedTesting) && !r.hidesDeployment()
}

// hidesDeployment reports whether a machine was tested or marked broken while in use, which its status no longer shows.
func (r Row) hidesDeployment() bool {
	return r.Status.In(Testing, FailedTesting, Broken) && r.OS != "" || r.Status == Broken && r.Owner != ""
}

// mayHoldSystem reports whether an installed system may be on a machine that nobody has given up, or whose release failed.
func (r Row) mayHoldSystem() bool {
	// Marking a machine broken while it is off clears its owner and its OS. Only the installation's log is left.
	installed := r.Status.In(Broken, Testing, FailedTesting) && r.Installation != 0
	return installed || r.hidesDeployment() || r.Status.In(Deployed, Deploying, FailedDeployment) ||
		r.Status.In(FailedReleasing, FailedDiskErasing) && r.OS != ""
}

// Label names the node in a message.
func (r Row) Label() string {
	if r.NodeType != 0 {
		return fmt.Sprintf("%s (%s, a %s)", r.Hostname, r.SystemID, r.NodeTypeName)
	}
	return fmt.Sprintf("%s (%s, %s)", r.Hostname, r.SystemID, r.StatusName)
}

// machine is MAAS's whole account of a node. It stays inside activities.
type machine struct {
	Row
	PowerState    string `json:"power_state"`
	StatusMessage string `json:"status_message"`
	Series        string `json:"distro_series"`
	Kernel        string `json:"hwe_kernel"`
	hardware
}

// Read returns a machine's row.
var Read = task.Read(Tasks, "MAASReadMachine", "Read the machine", func(c *Client, ctx context.Context, systemID string) (Row, error) {
	m, err := c.mustRead(ctx, systemID)
	return m.Row, err
})

// read returns nil for a machine that is not there.
func (c *Client) read(ctx context.Context, systemID string) (*machine, error) {
	m, err := get[*machine](ctx, c, at("machines", systemID))
	if isGone(err) {
		return nil, nil
	}
	if err == nil && (m == nil || m.SystemID != systemID) {
		// An empty reply would otherwise pass for a machine in status New.
		return nil, task.Again(fmt.Errorf("MAAS's answer for machine %s does not describe it", systemID))
	}
	return m, err
}

// mustRead is read for a machine that the run has already seen.
func (c *Client) mustRead(ctx context.Context, systemID string) (machine, error) {
	m, err := c.read(ctx, systemID)
	if err != nil {
		return machine{}, err
	}
	if m == nil {
		return machine{}, api.Errorf(api.ChangedMeanwhile, "someone deleted machine %s from MAAS during the run", systemID)
	}
	return *m, nil
}

func (r Row) state() string {
	if r.Locked {
		return r.StatusName + " and locked"
	}
	return r.StatusName
}

// errInUse is for a machine whose status forbids what a plan needs.
func errInUse(m Row, why string) *api.Error {
	return api.Errorf(api.MachineInUse, "%s (%s) is %s, and %s", m.Hostname, m.SystemID, m.state(), why).
		WithHint("it must be Ready and unlocked; `slipway machine decommission --keep-record --allow-deployed` erases a deployed machine and returns it to Ready")
}

// errTaken is for a machine that someone put to use while the run had it in hand.
func errTaken(m Row, what string) error {
	return api.Errorf(api.ChangedMeanwhile, "%s (%s) is now %s, so slipway will not %s", m.Hostname, m.SystemID, m.state(), what).
		WithHint("someone else is using the machine; find out who. If the run is stuck, `abandon` leaves it to them")
}

package maas

import "slices"

// Status is a machine's status, by the name that MAAS shows.
type Status string

// The statuses that a simulated machine can have.
const (
	StatusNew            Status = "New"
	Commissioning        Status = "Commissioning"
	FailedCommissioning  Status = "Failed commissioning"
	Ready                Status = "Ready"
	Deployed             Status = "Deployed"
	Broken               Status = "Broken"
	Deploying            Status = "Deploying"
	Allocated            Status = "Allocated"
	FailedDeployment     Status = "Failed deployment"
	Releasing            Status = "Releasing"
	FailedReleasing      Status = "Releasing failed"
	DiskErasing          Status = "Disk erasing"
	FailedDiskErasing    Status = "Failed disk erasing"
	Rescue               Status = "Rescue mode"
	EnteringRescue       Status = "Entering rescue mode"
	FailedEnteringRescue Status = "Failed to enter rescue mode"
	ExitingRescue        Status = "Exiting rescue mode"
	Testing              Status = "Testing"
	FailedTesting        Status = "Failed testing"
)

// statuses is indexed by MAAS's status code.
var statuses = []Status{
	StatusNew, Commissioning, FailedCommissioning, "Missing", Ready, "Reserved", Deployed, "Retired", Broken,
	Deploying, Allocated, FailedDeployment, Releasing, FailedReleasing, DiskErasing, FailedDiskErasing,
	Rescue, EnteringRescue, FailedEnteringRescue, ExitingRescue, "Failed to exit rescue mode", Testing, FailedTesting,
}

// statusFilters are the same statuses as a list filter spells them.
var statusFilters = []string{
	"new", "commissioning", "failed_commissioning", "missing", "ready", "reserved", "deployed", "retired", "broken",
	"deploying", "allocated", "failed_deployment", "releasing", "failed_releasing", "disk_erasing", "failed_disk_erasing",
	"rescue_mode", "entering_rescue_mode", "failed_entering_rescue_mode", "exiting_rescue_mode",
	"failed_exiting_rescue_mode", "testing", "failed_testing",
}

func (s Status) code() int { return slices.Index(statuses, s) }

func (s Status) in(set ...Status) bool { return slices.Contains(set, s) }

func (s Status) releasable() bool {
	return s.in(Deployed, Broken, Deploying, Allocated, FailedDeployment, FailedReleasing, FailedDiskErasing)
}

// Package nomad holds the activities that stop jobs, delete CSI volumes and
// drain nodes, with the rules that decide when each is safe.
package nomad

import "github.com/slipway-dev/slipway/activities/task"

// System is Nomad's name in pins and locks.
const System = "nomad"

// Tasks are this package's activities.
var Tasks = task.NewSet[*Client](System)

// Site reads what the cluster can be known by, however it is reached.
var Site = task.Read(Tasks, "NomadNameSite", "Ask Nomad for its servers", (*Client).site)

// The activities that delete volumes.
var (
	FindVolumes    = task.Read(Tasks, "NomadFindVolumes", "Find the volumes", (*Client).findVolumes)
	PlanDeletion   = task.Read(Tasks, "NomadPlanDeletion", "See who holds the volumes", (*Client).planDeletion)
	FindLiveJobs   = task.Read(Tasks, "NomadFindLiveJobs", "See which jobs still run", (*Client).findLiveJobs)
	StopJobs       = task.Change(Tasks, "NomadStopJobs", "Stop the jobs", (*Client).stopJobs)
	RestartJobs    = task.Change(Tasks, "NomadRestartJobs", "Restart the jobs", (*Client).restartJobs)
	AwaitDetach    = task.Wait(Tasks, "NomadAwaitDetach", (*Client).awaitDetach)
	CheckUnclaimed = task.Read(Tasks, "NomadCheckUnclaimed", "Check that nothing holds the volumes", (*Client).checkUnclaimed)
	TakeSnapshot   = task.Change(Tasks, "NomadTakeSnapshot", "Snapshot the volume", (*Client).takeSnapshot)
	AwaitSnapshot  = task.Wait(Tasks, "NomadAwaitSnapshot", (*Client).awaitSnapshot)
	DropSnapshot   = task.Change(Tasks, "NomadDropSnapshot", "Delete the snapshot", (*Client).dropSnapshot)
	DeleteVolume   = task.Change(Tasks, "NomadDeleteVolume", "Delete the volume", (*Client).deleteVolume)
	PurgeJob       = task.Change(Tasks, "NomadPurgeJob", "Purge the job", (*Client).purgeJob)
)

// The activities that drain a node.
var (
	FindNode        = task.Read(Tasks, "NomadFindNode", "Find the node", (*Client).findNode)
	PlanDrain       = task.Read(Tasks, "NomadPlanDrain", "See what runs on the node", (*Client).planDrain)
	StartDrain      = task.Change(Tasks, "NomadStartDrain", "Start the drain", (*Client).startDrain)
	AwaitDrain      = task.Wait(Tasks, "NomadAwaitDrain", (*Client).awaitDrain)
	StopAllocations = task.Change(Tasks, "NomadStopAllocations", "Stop the allocations", (*Client).stopAllocations)
	FindEvictions   = task.Read(Tasks, "NomadFindEvictions", "See where the work went", (*Client).findEvictions)
	UndoDrain       = task.Change(Tasks, "NomadUndoDrain", "End the drain", (*Client).undoDrain)
	AwaitSystemJobs = task.Wait(Tasks, "NomadAwaitSystemJobs", (*Client).awaitSystemJobs)
	CheckPurge      = task.Read(Tasks, "NomadCheckPurge", "Check that the node is down and holds nothing", (*Client).checkPurge)
	PurgeNode       = task.Change(Tasks, "NomadPurgeNode", "Purge the node", (*Client).purgeNode)
	AwaitStaysGone  = task.Wait(Tasks, "NomadAwaitStaysGone", (*Client).awaitStaysGone)
)

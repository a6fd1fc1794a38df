// Package nomad holds the activities that stop jobs, delete CSI volumes and
// drain nodes, with the rules that decide when each is safe.
package nomad

import "github.com/slipway-dev/slipway/activities/task"

// System is Nomad's name in pins and locks.
const System = "nomad"

// Tasks are this package's activities.
var Tasks = task.NewSet[*Client](System)

// The activities that delete volumes.
var (
	FindVolumes    = task.Read(Tasks, "nomad-find-volumes", "Find the volumes", (*Client).findVolumes)
	PlanDeletion   = task.Read(Tasks, "nomad-plan-deletion", "See who holds the volumes", (*Client).planDeletion)
	FindLiveJobs   = task.Read(Tasks, "nomad-find-live-jobs", "See which jobs still run", (*Client).findLiveJobs)
	StopJobs       = task.Change(Tasks, "nomad-stop-jobs", "Stop the jobs", (*Client).stopJobs)
	RestartJobs    = task.Change(Tasks, "nomad-restart-jobs", "Restart the jobs", (*Client).restartJobs)
	AwaitDetach    = task.Wait(Tasks, "nomad-await-detach", (*Client).awaitDetach)
	CheckUnclaimed = task.Read(Tasks, "nomad-check-unclaimed", "Check that nothing holds the volumes", (*Client).checkUnclaimed)
	TakeSnapshot   = task.Change(Tasks, "nomad-take-snapshot", "Snapshot the volume", (*Client).takeSnapshot)
	AwaitSnapshot  = task.Wait(Tasks, "nomad-await-snapshot", (*Client).awaitSnapshot)
	DropSnapshot   = task.Change(Tasks, "nomad-drop-snapshot", "Delete the snapshot", (*Client).dropSnapshot)
	DeleteVolume   = task.Change(Tasks, "nomad-delete-volume", "Delete the volume", (*Client).deleteVolume)
	PurgeJob       = task.Change(Tasks, "nomad-purge-job", "Purge the job", (*Client).purgeJob)
)

// The activities that drain a node.
var (
	FindNode        = task.Read(Tasks, "nomad-find-node", "Find the node", (*Client).findNode)
	PlanDrain       = task.Read(Tasks, "nomad-plan-drain", "See what runs on the node", (*Client).planDrain)
	StartDrain      = task.Change(Tasks, "nomad-start-drain", "Start the drain", (*Client).startDrain)
	AwaitDrain      = task.Wait(Tasks, "nomad-await-drain", (*Client).awaitDrain)
	StopAllocations = task.Change(Tasks, "nomad-stop-allocations", "Stop the allocations", (*Client).stopAllocations)
	FindEvictions   = task.Read(Tasks, "nomad-find-evictions", "See where the work went", (*Client).findEvictions)
	UndoDrain       = task.Change(Tasks, "nomad-undo-drain", "End the drain", (*Client).undoDrain)
	CheckPurge      = task.Read(Tasks, "nomad-check-purge", "Check that the node is down and holds nothing", (*Client).checkPurge)
	PurgeNode       = task.Change(Tasks, "nomad-purge-node", "Purge the node", (*Client).purgeNode)
	AwaitStaysGone  = task.Wait(Tasks, "nomad-await-stays-gone", (*Client).awaitStaysGone)
)

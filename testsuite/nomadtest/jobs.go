package nomadtest

import (
	"time"

	"github.com/hashicorp/nomad/api"
)

// Mode is the access mode of the volumes that tests make. It lets several jobs share one.
const Mode = api.CSIVolumeAccessModeMultiNodeMultiWriter

// JobOption changes the job that NewJob builds.
type JobOption func(*api.Job, *api.TaskGroup)

// NewJob builds a one-copy service whose task runs until it is stopped.
func NewJob(id string, options ...JobOption) *api.Job {
	group := api.NewTaskGroup("app", 1).AddTask(newTask("exec", "/bin/task", "wait"))
	group.EphemeralDisk = &api.EphemeralDisk{SizeMB: new(10)}
	job := &api.Job{ID: &id, Type: new(api.JobTypeService), TaskGroups: []*api.TaskGroup{group}}
	for _, option := range options {
		option(job, group)
	}
	if *job.Type == api.JobTypeService {
		// With the default, a new allocation holds up a drain for ten seconds.
		healthy := 100 * time.Millisecond
		group.Update, group.Migrate = &api.UpdateStrategy{MinHealthyTime: &healthy}, &api.MigrateStrategy{MinHealthyTime: &healthy}
	}
	return job
}

func newTask(driver, command, argument string) *api.Task {
	task := api.NewTask("task", driver).SetConfig("command", command).SetConfig("args", []string{argument})
	task.LogConfig = &api.LogConfig{MaxFiles: new(1), MaxFileSizeMB: new(1), Disabled: new(true)}
	return task.Require(&api.Resources{CPU: new(20), MemoryMB: new(64)})
}

// Mounts gives the job CSI volumes.
func Mounts(volumes ...string) JobOption {
	return func(_ *api.Job, g *api.TaskGroup) {
		for _, id := range volumes {
			mount(g, &api.VolumeRequest{Type: "csi", Source: id, AccessMode: string(Mode), AttachmentMode: "file-system"})
		}
	}
}

// PerAlloc gives each of count copies its own CSI volume, source[0] and up.
func PerAlloc(source string, count int) JobOption {
	return func(job *api.Job, g *api.TaskGroup) {
		Mounts(source)(job, g)
		g.Count, g.Volumes[source].PerAlloc = &count, true
	}
}

// HostVolume adds a group of no copies that asks for a host volume.
func HostVolume(source string) JobOption {
	return func(job *api.Job, _ *api.TaskGroup) {
		g := api.NewTaskGroup("host", 0).AddTask(newTask("exec", "/bin/task", "wait"))
		mount(g, &api.VolumeRequest{Type: "host", Source: source})
		job.AddTaskGroup(g)
	}
}

func mount(g *api.TaskGroup, v *api.VolumeRequest) {
	if g.Volumes == nil {
		g.Volumes = map[string]*api.VolumeRequest{}
	}
	v.Name = v.Source
	g.Volumes[v.Name] = v
	g.Tasks[0].VolumeMounts = append(g.Tasks[0].VolumeMounts, &api.VolumeMount{Volume: &v.Name, Destination: new("/" + v.Name)})
}

// Only keeps the job to the node of that name.
func Only(node string) JobOption {
	return func(job *api.Job, _ *api.TaskGroup) {
		job.Constrain(api.NewConstraint("${node.unique.name}", "=", node))
	}
}

// Memory sets the task's memory. A client has 4096 MB.
func Memory(mb int) JobOption {
	return func(_ *api.Job, g *api.TaskGroup) { g.Tasks[0].Resources.MemoryMB = &mb }
}

// Disconnects keeps the job's node disconnected, rather than down, while it is silent.
func Disconnects(_ *api.Job, g *api.TaskGroup) {
	g.Disconnect = &api.DisconnectStrategy{LostAfter: new(time.Hour), Replace: new(false)}
}

// System makes it a system job.
func System(job *api.Job, _ *api.TaskGroup) { job.Type = new(api.JobTypeSystem) }

// Batch makes it a batch job.
func Batch(job *api.Job, _ *api.TaskGroup) { job.Type = new(api.JobTypeBatch) }

// Exits makes it a batch job that ends at once.
func Exits(job *api.Job, g *api.TaskGroup) {
	Batch(job, g)
	g.Tasks[0].SetConfig("args", []string{"exit"})
}

// Periodic makes it a periodic job that launches only when forced.
func Periodic(job *api.Job, g *api.TaskGroup) {
	Batch(job, g)
	job.Periodic = &api.PeriodicConfig{Specs: []string{"0 0 0 1 1 * 2099"}, SpecType: new(api.PeriodicSpecCron)}
}

// Parameterized makes it a job to dispatch.
func Parameterized(job *api.Job, g *api.TaskGroup) {
	Batch(job, g)
	job.ParameterizedJob = &api.ParameterizedJobConfig{MetaOptional: []string{"order"}}
}

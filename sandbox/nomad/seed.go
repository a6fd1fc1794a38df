package nomad

import "github.com/hashicorp/nomad/api"

// Plugin is the ID of the CSI plugin that SeedPlugin runs, and of its job.
const Plugin = "sandbox-csi"

// SeedPlugin runs the CSI plugin, controller and node, on every client as a system job.
func (s *Sim) SeedPlugin() {
	s.mu.Lock()
	defer s.mu.Unlock()
	task := api.NewTask("plugin", "docker")
	task.CSIPluginConfig = &api.TaskCSIPluginConfig{ID: Plugin, Type: api.CSIPluginTypeMonolith, MountDir: "/csi"}
	s.seed(api.JobTypeSystem, Plugin, api.NewTaskGroup("plugin", 1).AddTask(task))
}

// Seed runs the plugin, and job web on the first client with volume my-volume,
// which stays mounted for three phases after the job stops.
func (s *Sim) Seed() {
	s.SeedPlugin()
	s.mu.Lock()
	defer s.mu.Unlock()
	v := s.addVolume(key{api.DefaultNamespace, "my-volume"}, "my-volume", Plugin)
	s.storage.Behave(v.external, Behaviour{Unmount: 3 * s.opts.Phase})
	group := api.NewTaskGroup("app", 1).AddTask(api.NewTask("app", "docker"))
	group.Volumes = map[string]*api.VolumeRequest{"data": {
		Name: "data", Type: "csi", Source: v.id,
		AccessMode: string(api.CSIVolumeAccessModeSingleNodeWriter), AttachmentMode: string(api.CSIVolumeAttachmentModeFilesystem),
	}}
	s.seed(api.JobTypeService, "web", group)
}

// seed registers a job and waits for it to run.
func (s *Sim) seed(kind, id string, group *api.TaskGroup) {
	spec := api.Job{ID: &id, Type: &kind, TaskGroups: []*api.TaskGroup{group}}
	spec.Canonicalize()
	s.store(spec)
	s.schedule()
	s.settle()
}

// Settle waits until no allocation is pending.
func (s *Sim) Settle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settle()
}

func (s *Sim) settle() {
	s.await(func() bool {
		return len(s.allocsWhere(func(a *alloc) bool { return a.status == api.AllocClientStatusPending })) == 0
	})
}

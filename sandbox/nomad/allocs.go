package nomad

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
)

// alloc is an allocation, both the server's record and the client's process.
type alloc struct {
	id    string
	job   *job
	spec  *api.Job
	group *api.TaskGroup
	slot  int
	node  *node

	desired, status string
	next            string
	migrated        bool
	createIndex     uint64
	created         int64
	// purged hides the record. The process does not know.
	purged bool
	// process ends when the task does, which cuts short a plugin's calls.
	process context.Context
}

func (a *alloc) of(j *job, g *api.TaskGroup) bool { return a.job == j && *a.group.Name == *g.Name }

func (a *alloc) final() bool {
	return a.status == api.AllocClientStatusComplete || a.status == api.AllocClientStatusLost
}

func (a *alloc) live() bool { return a.desired == api.AllocDesiredStatusRun && !a.final() }

func (a *alloc) name() string { return fmt.Sprintf("%s.%s[%d]", *a.spec.ID, *a.group.Name, a.slot) }

func (a *alloc) stub() *api.AllocationListStub {
	return &api.AllocationListStub{
		ID: a.id, Name: a.name(), Namespace: *a.spec.Namespace, NodeID: a.node.id, NodeName: a.node.Name,
		JobID: *a.spec.ID, JobType: *a.spec.Type, JobVersion: *a.spec.Version, TaskGroup: *a.group.Name,
		DesiredStatus: a.desired, ClientStatus: a.status, NextAllocation: a.next, CreateIndex: a.createIndex,
		CreateTime: a.created, ModifyTime: a.created,
	}
}

func (a *alloc) whole() *api.Allocation {
	return &api.Allocation{
		ID: a.id, Name: a.name(), Namespace: *a.spec.Namespace, NodeID: a.node.id, NodeName: a.node.Name,
		JobID: *a.spec.ID, Job: a.spec, TaskGroup: *a.group.Name,
		DesiredStatus: a.desired, DesiredTransition: api.DesiredTransition{Migrate: &a.migrated},
		ClientStatus: a.status, NextAllocation: a.next, CreateIndex: a.createIndex,
		CreateTime: a.created, ModifyTime: a.created,
	}
}

// allocsWhere returns the matching allocations that Nomad has a record of, oldest first.
func (s *Sim) allocsWhere(match func(*alloc) bool) (found []*alloc) {
	for _, a := range s.allocs {
		if !a.purged && match(a) {
			found = append(found, a)
		}
	}
	return found
}

// runAlloc is the client's side of an allocation: claim, mount, run, unmount,
// free. A task runs until it is stopped, except that one whose only argument
// is "exit" ends at once.
func (s *Sim) runAlloc(a *alloc) {
	var held []*volume
	for _, want := range csiRequests(a.group, a.slot) {
		if v := s.claim(a, want); v != nil {
			held = append(held, v)
		}
	}
	process, kill := context.WithCancel(s.ctx)
	defer kill()
	if a.live() {
		a.process = process
		s.report(a, api.AllocClientStatusRunning)
	}
	exits := len(a.group.Tasks) > 0 && fmt.Sprint(a.group.Tasks[0].Config["args"]) == "[exit]"
	if !s.await(func() bool { return (exits || !a.live()) && !a.node.silent }) {
		return
	}
	if delay := a.group.ShutdownDelay; delay != nil && !s.sleep(*delay) {
		return
	}
	kill()
	s.report(a, api.AllocClientStatusComplete)
	for _, v := range held {
		s.spawn(func() { s.release(a, v) })
	}
}

func (s *Sim) report(a *alloc, status string) {
	if !a.final() {
		a.status = status
	}
	s.touch(allocTable, jobTable)
	if pluginOf(a.group) != nil {
		s.touch(nodeTable)
	}
	s.schedule()
}

// claim waits for the volume to be free, then attaches and mounts it. It
// returns nil if the allocation is stopped first.
func (s *Sim) claim(a *alloc, want api.VolumeRequest) *volume {
	var v *volume
	free := func() bool {
		v = s.volumes[key{*a.spec.Namespace, want.Source}]
		if v == nil || a.node.silent || s.nodePlugin(v.plugin, a.node) == nil || len(s.controllers(v.plugin)) == 0 {
			return false
		}
		return want.ReadOnly || strings.HasSuffix(want.AccessMode, "multi-writer") || len(v.writers) == 0
	}
	if !s.await(func() bool { return !a.live() || free() }) || !a.live() {
		return nil
	}
	if want.ReadOnly {
		v.readers = append(v.readers, a)
	} else {
		v.writers = append(v.writers, a)
	}
	v.accessMode, v.modifyIndex = want.AccessMode, s.touch(volumeTable)
	if s.storage.Attach(v.external, a.node.Name) == nil {
		_ = s.storage.Mount(v.external, a.node.Name, a.id) // the disk was there just now
	}
	return v
}

// release frees the claim whether or not the unmount works, and keeps trying
// the unmount afterwards.
func (s *Sim) release(a *alloc, v *volume) {
	unmounted := s.unmount(a, v)
	if !s.await(func() bool { return !a.node.silent }) {
		return
	}
	s.free(a, v)
	for !unmounted && s.sleep(s.opts.Phase) {
		unmounted = s.unmount(a, v)
	}
}

func (s *Sim) unmount(a *alloc, v *volume) bool {
	plugin := s.nodePlugin(v.plugin, a.node)
	if plugin == nil {
		return false
	}
	var err error
	s.unlocked(func() { err = s.storage.Unmount(plugin.process, v.external, a.id) })
	return err == nil
}

// free detaches the volume and drops the claim. With no controller, or for a
// purged node, the detach is skipped.
func (s *Sim) free(a *alloc, v *volume) {
	if !slices.Contains(v.holders(), a) {
		return
	}
	v.modifyIndex = s.touch(volumeTable)
	shared := slices.ContainsFunc(v.holders(), func(b *alloc) bool { return b.node == a.node && !b.final() })
	if !shared && !a.node.purged && len(s.controllers(v.plugin)) > 0 {
		_ = s.callController(func() error { return s.storage.Detach(s.ctx, v.external, a.node.Name) }) // fails only for a disk that is gone
	}
	gone := func(b *alloc) bool { return b == a }
	v.readers, v.writers = slices.DeleteFunc(v.readers, gone), slices.DeleteFunc(v.writers, gone)
	v.modifyIndex = s.touch(volumeTable)
}

func (s *Sim) callController(call func() error) (err error) {
	s.unlocked(func() {
		s.controller.Lock()
		defer s.controller.Unlock()
		err = call()
	})
	return err
}

// instances returns a plugin's running tasks, other than those of the type given.
func (s *Sim) instances(plugin string, except api.CSIPluginType) []*alloc {
	return s.allocsWhere(func(a *alloc) bool {
		p := pluginOf(a.group)
		return p != nil && p.ID == plugin && p.Type != except && a.status == api.AllocClientStatusRunning
	})
}

func (s *Sim) controllers(plugin string) []*alloc { return s.instances(plugin, api.CSIPluginTypeNode) }

func (s *Sim) nodePlugin(plugin string, n *node) *alloc {
	for _, a := range s.instances(plugin, api.CSIPluginTypeController) {
		if a.node == n {
			return a
		}
	}
	return nil
}

package nomad

import (
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
)

// volume is Nomad's record of a CSI volume.
type volume struct {
	key
	name, external, plugin   string
	accessMode               string
	readers, writers         []*alloc
	createIndex, modifyIndex uint64
}

func (v *volume) holders() []*alloc { return slices.Concat(v.readers, v.writers) }

func (s *Sim) describeVolume(v *volume) *api.CSIVolume {
	controllers, nodes := len(s.controllers(v.plugin)), len(s.instances(v.plugin, api.CSIPluginTypeController))
	out := &api.CSIVolume{
		ID: v.id, Namespace: v.namespace, Name: v.name, ExternalID: v.external, PluginID: v.plugin,
		ReadAllocs: claimKeys(v.readers), WriteAllocs: claimKeys(v.writers), Allocations: []*api.AllocationListStub{},
		Schedulable: controllers > 0 && nodes > 0, ControllerRequired: true,
		ControllersHealthy: controllers, ControllersExpected: controllers, NodesHealthy: nodes, NodesExpected: nodes,
		CreateIndex: v.createIndex, ModifyIndex: v.modifyIndex,
	}
	for _, a := range v.holders() {
		out.AccessMode = api.CSIVolumeAccessMode(v.accessMode)
		if !a.purged {
			out.Allocations = append(out.Allocations, a.stub())
		}
	}
	return out
}

// claimKeys maps each holder to null, as Nomad does.
func claimKeys(holders []*alloc) map[string]*api.Allocation {
	keys := map[string]*api.Allocation{}
	for _, a := range holders {
		keys[a.id] = nil
	}
	return keys
}

var listVolumeCapabilities = []string{"csi-list-volume", "csi-read-volume", "csi-mount-volume", "list-jobs"}

func (s *Sim) listVolumes(r *request) reply {
	if r.namespace != "*" && !r.can(r.namespace, listVolumeCapabilities...) {
		return denied
	}
	list := []api.CSIVolumeListStub{}
	for _, k := range sortedKeys(s.volumes) {
		v := s.describeVolume(s.volumes[k])
		if plugin := r.param("plugin_id"); plugin != "" && (plugin != v.PluginID || r.namespace == "*") {
			continue
		}
		if r.param("type") == "csi" && r.lists(k) && r.can(k.namespace, listVolumeCapabilities...) {
			list = append(list, api.CSIVolumeListStub{
				ID: v.ID, Namespace: v.Namespace, Name: v.Name, ExternalID: v.ExternalID, PluginID: v.PluginID, AccessMode: v.AccessMode,
				CurrentReaders: len(v.ReadAllocs), CurrentWriters: len(v.WriteAllocs), Schedulable: v.Schedulable, ControllerRequired: true,
				ControllersHealthy: v.ControllersHealthy, NodesHealthy: v.NodesHealthy, CreateIndex: v.CreateIndex, ModifyIndex: v.ModifyIndex,
			})
		}
	}
	return answer(list)
}

func (s *Sim) readVolume(r *request) reply {
	v, ok := s.volumes[r.key()]
	switch {
	case !r.can(r.namespace, "csi-read-volume", "csi-mount-volume", "read-job"):
		return denied
	case !ok:
		return missing("volume")
	}
	return answer(s.describeVolume(v))
}

func (s *Sim) createVolume(r *request) reply {
	body, ok := decode[api.CSIVolumeCreateRequest](r)
	switch {
	case !ok || len(body.Volumes) != 1:
		return malformed
	case !r.writesVolumes(r.namespace):
		return denied
	case len(s.controllers(body.Volumes[0].PluginID)) == 0:
		return refuse("no CSI plugin named: %s could be found", body.Volumes[0].PluginID)
	}
	v := s.addVolume(r.key(), body.Volumes[0].Name, body.Volumes[0].PluginID)
	return answer(api.CSIVolumeCreateResponse{Volumes: []*api.CSIVolume{s.describeVolume(v)}})
}

func (s *Sim) addVolume(k key, name, plugin string) *volume {
	if _, ok := s.volumes[k]; !ok {
		index := s.touch(volumeTable)
		s.volumes[k] = &volume{key: k, name: name, external: s.storage.Create(name), plugin: plugin, createIndex: index, modifyIndex: index}
	}
	return s.volumes[k]
}

// deleteVolume calls the plugin first and looks at the claims afterwards.
func (s *Sim) deleteVolume(r *request) reply {
	v, ok := s.volumes[r.key()]
	switch {
	case !r.writesVolumes(r.namespace):
		return denied
	case !ok:
		return refuse("volume not found: %s", r.id)
	case len(s.controllers(v.plugin)) == 0:
		return refuse("controller delete volume: failed to find instances of controller plugin %q", v.plugin)
	}
	secrets := map[string]string{}
	for pair := range strings.SplitSeq(r.Header.Get("X-Nomad-CSI-Secrets"), ",") {
		if name, value, ok := strings.Cut(pair, "="); ok {
			secrets[name] = value
		}
	}
	if err := s.callController(func() error { return s.storage.Delete(v.external, secrets) }); err != nil {
		return refuse("controller delete volume: CSI.ControllerDeleteVolume: %v", err)
	}
	return s.forget(r.key(), false)
}

func (s *Sim) deregisterVolume(r *request) reply {
	if !r.can(r.namespace, "csi-write-volume") {
		return denied
	}
	return s.forget(r.key(), r.param("force") == "true")
}

func (s *Sim) forget(k key, force bool) reply {
	v, ok := s.volumes[k]
	if !ok {
		return refuse("volume not found: %s", k.id)
	}
	if holders := v.holders(); len(holders) > 0 && (!force || slices.ContainsFunc(holders, (*alloc).live)) {
		return refuse("volume in use: %s", k.id)
	}
	v.readers, v.writers = nil, nil // so the detach is never sent
	delete(s.volumes, k)
	s.touch(volumeTable)
	return empty
}

func (s *Sim) listExternal(r *request) reply {
	switch {
	case !r.can(r.namespace, listVolumeCapabilities...):
		return denied
	case len(s.controllers(r.param("plugin_id"))) == 0:
		return refuse("unimplemented for this plugin")
	}
	page, next := s.storage.List(r.param("next_token"))
	out := api.CSIVolumeListExternalResponse{NextToken: next}
	for _, disk := range page {
		out.Volumes = append(out.Volumes, &api.CSIVolumeExternalStub{ExternalID: disk.ID, PublishedExternalNodeIDs: disk.Nodes})
	}
	return answer(out)
}

func (s *Sim) createSnapshot(r *request) reply {
	body, ok := decode[api.CSISnapshotCreateRequest](r)
	switch {
	case !ok || len(body.Snapshots) != 1:
		return malformed
	case !r.writesVolumes(r.namespace):
		return denied
	}
	want := body.Snapshots[0]
	v, ok := s.volumes[key{r.namespace, want.SourceVolumeID}]
	if !ok {
		return refuse("1 error occurred:\n\t* no such volume %q\n\n", want.SourceVolumeID)
	}
	id, ready, err := s.storage.Snapshot(v.external, want.Name)
	if err != nil {
		return refuse("1 error occurred:\n\t* could not create snapshot: %v\n\n", err)
	}
	return answer(api.CSISnapshotCreateResponse{Snapshots: []*api.CSISnapshot{{ID: id, ExternalSourceVolumeID: v.external, IsReady: ready}}})
}

func (s *Sim) deleteSnapshot(r *request) reply {
	if !r.writesVolumes(r.namespace) {
		return denied
	}
	s.storage.DeleteSnapshot(r.param("snapshot_id"))
	return empty
}

func (s *Sim) describePlugin(id string) api.CSIPlugin {
	out := api.CSIPlugin{ID: id, ControllerRequired: true, Controllers: map[string]*api.CSIInfo{}, Nodes: map[string]*api.CSIInfo{}}
	for _, a := range s.controllers(id) {
		out.Controllers[a.node.id] = controllerInfo(a)
	}
	for _, a := range s.instances(id, api.CSIPluginTypeController) {
		out.Nodes[a.node.id] = nodeInfo(a)
	}
	out.ControllersHealthy, out.ControllersExpected = len(out.Controllers), len(out.Controllers)
	out.NodesHealthy, out.NodesExpected = len(out.Nodes), len(out.Nodes)
	return out
}

func (s *Sim) readPlugin(r *request) reply {
	if !r.readsPlugins() {
		return denied
	}
	out := s.describePlugin(r.id)
	known := len(out.Controllers)+len(out.Nodes) > 0
	for _, v := range s.volumes {
		known = known || v.plugin == r.id
	}
	if !known {
		return missing("plugin")
	}
	return answer(out)
}

func pluginInfo(a *alloc) *api.CSIInfo {
	return &api.CSIInfo{PluginID: pluginOf(a.group).ID, AllocID: a.id, Healthy: a.process.Err() == nil, RequiresControllerPlugin: true}
}

func controllerInfo(a *alloc) *api.CSIInfo {
	info := pluginInfo(a)
	info.ControllerInfo = &api.CSIControllerInfo{
		SupportsCreateDelete: true, SupportsAttachDetach: true, SupportsCreateDeleteSnapshot: true,
		SupportsListVolumes: true, SupportsListVolumesAttachedNodes: true,
	}
	return info
}

func nodeInfo(a *alloc) *api.CSIInfo {
	info := pluginInfo(a)
	info.NodeInfo = &api.CSINodeInfo{ID: a.node.Name}
	return info
}

package nomad

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	nomadapi "github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

func csiWant(source string, perAlloc bool, count int) want {
	return want{nomadapi.VolumeRequest{Type: "csi", Source: source, PerAlloc: perAlloc}, "app", count}
}

func healthyPlugin(nodes ...string) *nomadapi.CSIPlugin {
	p := &nomadapi.CSIPlugin{ID: "p", Controllers: map[string]*nomadapi.CSIInfo{}, Nodes: map[string]*nomadapi.CSIInfo{}}
	for _, id := range nodes {
		p.Controllers[id] = &nomadapi.CSIInfo{Healthy: true, ControllerInfo: &nomadapi.CSIControllerInfo{SupportsCreateDelete: true}}
		p.Nodes[id] = &nomadapi.CSIInfo{Healthy: true}
	}
	return p
}

func TestPerAllocOwnsOnlyItsNumberedVolumes(t *testing.T) {
	t.Parallel()
	db := csiWant("db", true, 2)
	for volume, owned := range map[string]bool{
		"db[0]": true, "db[17]": true, "db": false, "db[]": false, "db[01]": false, "db[-1]": false, "db[+1]": false,
		"db[0]x": false, "db2[0]": false, "db[0][0]": false, "0": false, "0]": false,
	} {
		assert.Equal(t, owned, db.owns(volume), volume)
	}
	assert.True(t, spec{wants: []want{db}}.names("db[1]"))
	assert.False(t, spec{wants: []want{db}}.names("db[2]"), "it is above the count")
	assert.False(t, want{VolumeRequest: nomadapi.VolumeRequest{Type: "host", Source: "db"}}.owns("db"))
}

func TestAPlanNeverLeavesALiveUserOfADeletedVolume(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		volume := rapid.SampledFrom([]string{"a", "b", "c"})
		in := api.DeleteVolumesInput{Volumes: rapid.SliceOfNDistinct(volume, 1, 3, rapid.ID).Draw(t, "volumes")}
		s := survey{plugins: plugins{"p": healthyPlugin("n")}}
		for _, id := range in.Volumes {
			s.volumes = append(s.volumes, &nomadapi.CSIVolume{ID: id, PluginID: "p", ControllerRequired: true})
		}
		outsider := false
		for i := range rapid.IntRange(0, 4).Draw(t, "jobs") {
			id, source, stopped, listed := fmt.Sprint("job", i), volume.Draw(t, "source"), rapid.Bool().Draw(t, "stopped"), rapid.Bool().Draw(t, "listed")
			stub := &nomadapi.JobListStub{ID: id, Type: "service", Stop: stopped}
			if rapid.Bool().Draw(t, "child") {
				stub.ID, stub.ParentID = id+"/dispatch-1", id
			}
			s.jobs = append(s.jobs, job{stub, spec{wants: []want{csiWant(source, false, 1)}}})
			if listed {
				in.StopJobs = append(in.StopJobs, id)
			}
			outsider = outsider || !stopped && !listed && slices.Contains(in.Volumes, source)
		}
		d, err := decideDeletion(in, Selection{Volumes: in.Volumes}, s, rights{all: true})
		require.Equal(t, outsider, api.IsType(err, api.VolumeInUse), "%v", err)
		if !outsider {
			require.NoError(t, err)
			require.Len(t, d.Targets, len(in.Volumes))
			require.Len(t, d.Jobs, len(in.StopJobs))
		}
	})
}

func TestAPluginMustBeAbleToFinishTheJob(t *testing.T) {
	t.Parallel()
	held := func(node, status string) *nomadapi.CSIVolume {
		return &nomadapi.CSIVolume{
			ID: "v", PluginID: "p", ControllerRequired: true, ReadAllocs: map[string]*nomadapi.Allocation{"a": nil},
			Allocations: []*nomadapi.AllocationListStub{{ID: "a", NodeID: node, NodeName: node, DesiredStatus: "stop", ClientStatus: status}},
		}
	}
	for name, c := range map[string]struct {
		volume   *nomadapi.CSIVolume
		snapshot bool
		want     api.ErrorType
	}{
		"a holder where the plugin runs":       {volume: held("n", "complete")},
		"a holder where it does not":           {volume: held("other", "complete"), want: api.PluginUnhealthy},
		"a holder that is lost needs none":     {volume: held("other", "lost")},
		"a plugin with no controller":          {volume: &nomadapi.CSIVolume{ID: "v", PluginID: "p"}, want: api.PluginUnsupported},
		"a plugin that is not running":         {volume: &nomadapi.CSIVolume{ID: "v", PluginID: "gone"}, want: api.PluginUnhealthy},
		"a plugin that cannot take a snapshot": {volume: held("n", "complete"), snapshot: true, want: api.PluginUnsupported},
	} {
		err := checkDeletable(api.DeleteVolumesInput{Snapshot: c.snapshot}, survey{plugins: plugins{"p": healthyPlugin("n")}}, c.volume)
		assert.Equal(t, c.want, typeOf(err), name)
	}
}

func typeOf(err error) api.ErrorType {
	if err == nil {
		return ""
	}
	return api.AsError(err).Type
}

func TestOnlyThisRunsStopIsReverted(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		// The run found version 3 running. Each later version is a stop or a start.
		later := rapid.SliceOfN(rapid.Bool(), 0, 8).Draw(t, "stops")
		var versions []*nomadapi.Job
		for i, stop := range append([]bool{false}, later...) {
			versions = slices.Insert(versions, 0, &nomadapi.Job{Version: new(uint64(3 + i)), Stop: &stop, CreateIndex: new(uint64(7))})
		}
		const kept = 6
		before, why := toRestore(JobRef{CreateIndex: 7, Version: 3}, versions[:min(kept, len(versions))])
		if len(later) > 0 && len(later) < kept && !slices.Contains(later, false) {
			require.EqualValues(t, 3, *before.Version)
			return
		}
		require.Nil(t, before)
		require.Equal(t, len(later) == 0, why == "")
	})
}

func TestRightsFollowNomadsRules(t *testing.T) {
	t.Parallel()
	var policies []policy
	require.NoError(t, json.Unmarshal([]byte(`[
		{"Namespaces": [{"Name": "*", "Capabilities": ["read-job", "list-jobs", "submit-job"]}, {"Name": "prod-*", "Capabilities": ["read-job"]}], "Node": {"Policy": "write"}, "Plugin": null},
		{"Namespaces": [{"Name": "prod-*", "Capabilities": ["list-jobs"]}, {"Name": "vault", "Capabilities": ["deny", "read-job"]}],
		 "HostVolumes": [{"Name": "logs", "Capabilities": ["mount-readonly"]}], "Plugin": {"Policy": "read"}}
	]`), &policies))
	r := merge(policies)

	assert.Empty(t, r.lacks("dev", "submit-job"))
	assert.Empty(t, r.lacks("prod-eu", "list-jobs"), "rules of one name add up")
	assert.NotEmpty(t, r.lacks("prod-eu", "submit-job"), "only the closest glob counts")
	assert.Equal(t, []string{"csi-list-volume in namespace vault", "read-job in namespace vault"}, r.lacksToDrain())

	logs := want{VolumeRequest: nomadapi.VolumeRequest{Type: "host", Source: "logs", ReadOnly: true}}
	assert.Empty(t, r.lacksToStop("dev", spec{wants: []want{logs}}))
	logs.ReadOnly = false
	assert.Equal(t, []string{"write on host volume logs", "csi-mount-volume in namespace dev", "csi-register-plugin in namespace dev"},
		r.lacksToStop("dev", spec{wants: []want{logs, csiWant("v", false, 1)}, plugins: []string{"p"}}))
}

func TestANodeIsPickedOnlyWhenOneAnswers(t *testing.T) {
	t.Parallel()
	nodes := []*nomadapi.NodeListStub{
		{ID: "aaaaaaaa-1", Name: "web", Status: "down"}, {ID: "bbbbbbbb-1", Name: "web", Status: "ready"}, {ID: "cccccccc-1", Name: "db"},
	}
	for name, want := range map[string]string{"db": "cccccccc-1", "AAAAAAAA": "aaaaaaaa-1", "bbbbbbbb-1": "bbbbbbbb-1"} {
		node, err := pickNode(name, nodes)
		require.NoError(t, err)
		assert.Equal(t, want, node.ID)
	}
	_, err := pickNode("web", nodes)
	require.EqualError(t, err, `"web" could be any of aaaaaaaa-1 (web, down), bbbbbbbb-1 (web, ready)`)
	_, err = pickNode("c", nodes)
	assert.Equal(t, api.NotFound, typeOf(err), "a short name is never taken for an ID")
}

func TestOnlyAnEarlierRunOfThisInstallationIsTakenOver(t *testing.T) {
	t.Parallel()
	me := task.Owner{Installation: "here", Run: "2", ID: "drain-node/n"}
	for mark, want := range map[string]api.ErrorType{
		task.Owner{Installation: "here", Run: "1", ID: "x"}.Mark():  "",
		task.Owner{Installation: "there", Run: "1", ID: "x"}.Mark(): api.ForeignDrain,
		"": api.ForeignDrain,
	} {
		node := &nomadapi.Node{DrainStrategy: &nomadapi.DrainStrategy{}, LastDrain: &nomadapi.DrainMetadata{Meta: map[string]string{metaOwner: mark}}}
		assert.Equal(t, want, typeOf(checkNoForeignDrain(node, me)), mark)
	}
}

func TestAControllerThatIsAServiceCannotBeSpared(t *testing.T) {
	t.Parallel()
	group := nomadapi.NewTaskGroup("g", 1).AddTask(&nomadapi.Task{CSIPluginConfig: &nomadapi.TaskCSIPluginConfig{ID: "p", Type: "controller"}})
	s := nodeSurvey{node: &nomadapi.Node{ID: "n", Name: "n"}, plugins: plugins{"p": healthyPlugin("n")}, allocs: []*nomadapi.Allocation{{
		JobID: "csi", TaskGroup: "g", DesiredStatus: "run", ClientStatus: "running",
		Job: &nomadapi.Job{Type: new("service"), TaskGroups: []*nomadapi.TaskGroup{group}},
	}}}
	_, err := decideDrain(api.DrainOptions{KeepSystemJobs: true}, s, rights{all: true}, task.Owner{})
	assert.Equal(t, api.OnlyController, typeOf(err))

	plan, err := decideDrain(api.DrainOptions{AllowOnlyController: true}, s, rights{all: true}, task.Owner{})
	require.NoError(t, err)
	assert.Equal(t, []string{"p"}, plan.PluginsStoppedEarly)

	s.plugins["p"] = healthyPlugin("n", "other")
	plan, err = decideDrain(api.DrainOptions{}, s, rights{all: true}, task.Owner{})
	require.NoError(t, err)
	assert.Empty(t, plan.Warnings)
}

func TestOneClusterHasOnePin(t *testing.T) {
	t.Parallel()
	for address, want := range map[string]string{
		"https://Nomad.Example:443/": "https://nomad.example", "http://nomad.example:4646/ui": "http://nomad.example:4646",
		"nomad.example:4646": "", "http://user:hunter2@nomad.example": "",
	} {
		c, err := NewClient(Settings{Address: address, Region: "global"})
		if want == "" {
			require.EqualError(t, err, "the address of Nomad is malformed")
			continue
		}
		require.NoError(t, err)
		assert.Equal(t, want, c.Pin())
	}
}

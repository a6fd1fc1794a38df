package nomadtest

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/sandbox/nomad"
	"github.com/slipway-dev/slipway/sandbox/wire"
)

// World is one test's share of a cluster: a namespace, and an operator's hands.
type World struct {
	testing.TB
	Cluster Cluster
	// API is a management client for Namespace. It does not pass the tap.
	API       *api.Client
	Namespace string
	// Address reaches the cluster through Tap. Give it to the code under test.
	Address string
	Tap     *wire.Tap

	disks []string
}

var serial atomic.Int64

// NewWorld makes a namespace, whose jobs are stopped when the test ends.
func NewWorld(tb testing.TB, c Cluster) *World {
	tb.Helper()
	w := &World{TB: tb, Cluster: c, Namespace: fmt.Sprintf("team-%d", serial.Add(1)), Tap: &wire.Tap{Record: true}}
	w.API = connect(tb, c.Address(), c.Token(), w.Namespace)
	_, err := w.API.Namespaces().Register(&api.Namespace{Name: w.Namespace}, nil)
	require.NoError(tb, err)

	target, err := url.Parse(c.Address())
	require.NoError(tb, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewServer(w.Tap.HTTP(nomad.Describe, proxy))
	w.Address = server.URL
	tb.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
		w.clear()
	})
	return w
}

// inDefault is a World with no tap, which is not cleared afterwards.
func inDefault(tb testing.TB, c Cluster) *World {
	tb.Helper()
	return &World{TB: tb, Cluster: c, Namespace: api.DefaultNamespace, API: connect(tb, c.Address(), c.Token(), api.DefaultNamespace)}
}

func connect(tb testing.TB, address, token, namespace string) *api.Client {
	tb.Helper()
	client, err := api.NewClient(&api.Config{Address: address, SecretID: token, Namespace: namespace})
	require.NoError(tb, err)
	return client
}

func (w *World) clear() {
	for _, id := range w.disks {
		w.Cluster.Storage().Behave(id, nomad.Behaviour{})
	}
	jobs, _, err := w.API.Jobs().List(nil)
	require.NoError(w, err)
	for _, job := range jobs {
		w.Stop(job.ID)
	}
	for _, job := range jobs {
		w.awaitEnded(job.ID, w.Namespace)
	}
	Eventually(w, "the claims to go", func() bool {
		volumes, _, err := w.API.CSIVolumes().List(nil)
		return err == nil && !slices.ContainsFunc(volumes, func(v *api.CSIVolumeListStub) bool { return v.CurrentReaders+v.CurrentWriters > 0 })
	})
	// An attachment that a scenario stranded would hold up a later one's drain.
	for _, id := range w.disks {
		w.Cluster.Storage().Destroy(id)
	}
}

// Eventually waits for a condition, long enough for a real cluster on a busy machine.
func Eventually(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	for start := time.Now(); !holds(); time.Sleep(min(5*time.Millisecond+time.Since(start)/10, 200*time.Millisecond)) {
		require.Less(tb, time.Since(start), 90*time.Second, "gave up waiting for %s", what)
	}
}

// CreateVolumes makes CSI volumes.
func (w *World) CreateVolumes(ids ...string) {
	w.Helper()
	for _, id := range ids {
		w.CreateVolumeOn(id, id)
		w.disks = append(w.disks, w.ExternalID(id))
	}
}

// CreateVolumeOn makes a CSI volume whose storage is that of the volume named owner.
func (w *World) CreateVolumeOn(id, owner string) {
	w.Helper()
	volume := &api.CSIVolume{
		ID: id, Name: w.storageName(owner), Namespace: w.Namespace, PluginID: nomad.Plugin,
		RequestedCapabilities: []*api.CSIVolumeCapability{{AccessMode: Mode, AttachmentMode: api.CSIVolumeAttachmentModeFilesystem}},
	}
	// The package's own Create does not escape the ID.
	_, err := w.API.Raw().Write("/v1/volume/csi/"+url.PathEscape(id)+"/create", api.CSIVolumeCreateRequest{Volumes: []*api.CSIVolume{volume}}, nil, nil)
	require.NoError(w, err)
}

// ExternalID is the storage's name for a volume.
func (w *World) ExternalID(volume string) string { return nomad.ExternalID(w.storageName(volume)) }

func (w *World) storageName(volume string) string {
	if w.Namespace == api.DefaultNamespace {
		return volume
	}
	return w.Namespace + "-" + volume
}

// Disk is the truth about a volume, which Nomad does not show.
func (w *World) Disk(volume string) nomad.Disk { return w.Cluster.Storage().Disk(w.ExternalID(volume)) }

// Behave changes how the storage treats a volume.
func (w *World) Behave(volume string, b nomad.Behaviour) {
	w.Cluster.Storage().Behave(w.ExternalID(volume), b)
}

// Volume returns Nomad's record of a volume, or nil.
func (w *World) Volume(id string) *api.CSIVolume {
	w.Helper()
	v, _, err := w.API.CSIVolumes().Info(url.PathEscape(id), nil)
	w.tolerate404(err)
	return v
}

// Claims counts a volume's claims.
func (w *World) Claims(volume string) int {
	w.Helper()
	v := w.Volume(volume)
	require.NotNil(w, v, "volume %s", volume)
	return len(v.ReadAllocs) + len(v.WriteAllocs)
}

// Job returns a job, or nil.
func (w *World) Job(id string) *api.Job {
	w.Helper()
	job, _, err := w.API.Jobs().Info(id, nil)
	w.tolerate404(err)
	return job
}

func (w *World) tolerate404(err error) {
	w.Helper()
	if err != nil {
		require.ErrorContains(w, err, "404")
	}
}

// Register submits a job.
func (w *World) Register(job *api.Job) {
	w.Helper()
	_, _, err := w.API.Jobs().Register(job, nil)
	require.NoError(w, err)
}

// Run submits a job and waits until it runs.
func (w *World) Run(id string, options ...JobOption) {
	w.Helper()
	job := NewJob(id, options...)
	w.Register(job)
	Eventually(w, "job "+id+" to run", func() bool { return len(w.Running(id)) >= *job.TaskGroups[0].Count })
}

// RunOn starts a job on a node without tying it there.
func (w *World) RunOn(node, id string, options ...JobOption) {
	w.Helper()
	other := map[string]string{Node1: Node2, Node2: Node1}[node]
	w.SetEligible(other, false)
	w.Run(id, options...)
	w.SetEligible(other, true)
}

// Running names the node of each of a job's running allocations that is meant to run.
func (w *World) Running(job string) (nodes []string) {
	w.Helper()
	allocs, _, err := w.API.Jobs().Allocations(job, false, nil)
	require.NoError(w, err)
	for _, a := range allocs {
		if a.DesiredStatus == api.AllocDesiredStatusRun && a.ClientStatus == api.AllocClientStatusRunning {
			nodes = append(nodes, a.NodeName)
		}
	}
	return nodes
}

// AwaitRunning waits for a job to run and returns its node.
func (w *World) AwaitRunning(job string) (node string) {
	w.Helper()
	Eventually(w, "job "+job+" to run", func() bool {
		for _, node = range w.Running(job) {
			return true
		}
		return false
	})
	return node
}

// AwaitEnded waits until none of a job's tasks is left.
func (w *World) AwaitEnded(job string) {
	w.Helper()
	w.awaitEnded(job, w.Namespace)
}

func (w *World) awaitEnded(job, namespace string) {
	w.Helper()
	Eventually(w, "job "+job+" to end", func() bool {
		allocs, _, err := w.API.Jobs().Allocations(job, true, &api.QueryOptions{Namespace: namespace})
		return err == nil && !slices.ContainsFunc(allocs, func(a *api.AllocationListStub) bool {
			return a.ClientStatus == api.AllocClientStatusRunning || a.ClientStatus == api.AllocClientStatusPending
		})
	})
}

// Stop stops a job, as Terraform would.
func (w *World) Stop(job string) {
	w.Helper()
	_, _, err := w.API.Jobs().Deregister(job, false, nil)
	require.NoError(w, err)
}

// Purge stops a job and erases its record.
func (w *World) Purge(job string) {
	w.Helper()
	_, _, err := w.API.Jobs().Deregister(job, true, nil)
	require.NoError(w, err)
}

// Token makes a token with one policy for each set of rules.
func (w *World) Token(rules ...string) string {
	w.Helper()
	token := &api.ACLToken{Type: "client"}
	for _, text := range rules {
		name := fmt.Sprintf("policy-%d", serial.Add(1))
		_, err := w.API.ACLPolicies().Upsert(&api.ACLPolicy{Name: name, Rules: text}, nil)
		require.NoError(w, err)
		token.Policies = append(token.Policies, name)
	}
	token, _, err := w.API.ACLTokens().Create(token, nil)
	require.NoError(w, err)
	return token.SecretID
}

// As returns a client for the namespace with another token.
func (w *World) As(token string) *api.Client {
	return connect(w, w.Cluster.Address(), token, w.Namespace)
}

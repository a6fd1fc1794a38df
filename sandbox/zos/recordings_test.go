package zos

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	substrate "github.com/threefoldtech/tfchain/clients/tfchain-client-go"
)

type recordedStep struct {
	Note, Command string
	Request       json.RawMessage
	Error         string
	ContractHash  string `json:"contract_hash"`
	QueueDrained  bool   `json:"queue_drained"`
	Get           Deployment
	GetError      string `json:"get_error"`
	Changes       []Workload
}

// summary leaves out what the recording's stand-ins invented.
func summary(entries []Workload) (lines []string) {
	for _, w := range entries {
		lines = append(lines, fmt.Sprintf("%s@%d %s %d %q: %s %s", w.Name, w.Version, w.Type, w.Size(), w.Description, w.Result.State, w.Result.Message))
	}
	// A failed contract check writes its entries in random order.
	for i := range len(lines) - 1 {
		if strings.Contains(lines[i], "contract hash") && strings.Contains(lines[i+1], "contract hash") && entries[i].Version == entries[i+1].Version {
			slices.Sort(lines[i : i+2])
		}
	}
	return lines
}

// happen does what a step's note says was done to the node.
func happen(g *Grid, n *Node, step recordedStep) {
	last := Workload{}
	if len(step.Changes) > 0 {
		last = step.Changes[len(step.Changes)-1]
	}
	switch note := step.Note; {
	case strings.Contains(note, "(injected)"):
		n.FailNext(last.Name, last.Result.Message)
	case strings.Contains(note, "another deployment"):
		other := &stored{header: Deployment{TwinID: UserTwin}}
		other.write(NewWorkload("net1", "network", "{}"), "ok", "")
		n.deployments[101] = other
	case strings.Contains(note, "rebooted"):
		n.Reboot()
	case strings.HasPrefix(note, "paused"), note == "resumed":
		g.SetUnpaid(100, note != "resumed")
	case strings.Contains(note, "gives up"):
		n.GiveUp(100, last.Name, "injected crash")
	case note == "contract cancelled":
		g.CancelContract(100)
	}
}

func replay(t *testing.T, path string, legacy bool) {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	var recording struct{ Steps []recordedStep }
	require.NoError(t, json.Unmarshal(data, &recording))

	g := New(Options{Phase: time.Hour})
	defer g.Close()
	n := map[bool]*Node{false: g.Current, true: g.Legacy}[legacy]
	g.Seed(n, 100)
	delete(n.deployments, 100)
	key, _ := hex.DecodeString("8a88e3dd7409f195fd52db2d3cba5d72ca6709bf1d94121bf3748801b40f6f5c")
	g.chain.twins[UserTwin].Account = substrate.AccountID(key)

	for _, step := range recording.Steps {
		g.SetHash(100, step.ContractHash)
		happen(g, n, step)
		if step.Command != "" {
			_, err := n.answer(UserTwin, step.Command, step.Request)
			require.Equal(t, step.Error, strings.TrimPrefix(fmt.Sprint(err), "<nil>"), step.Note)
		}
		if step.QueueDrained {
			n.Release()
		}
		got, err := n.Get(100)
		require.Equal(t, step.GetError, strings.TrimPrefix(fmt.Sprint(err), "<nil>"), step.Note)
		changes, _ := n.Changes(100)
		assert.Equal(t, summary(step.Changes), summary(changes), step.Note)
		slices.SortFunc(got.Workloads, func(a, b Workload) int { return cmp.Compare(a.Name, b.Name) })
		assert.Equal(t, summary(step.Get.Workloads), summary(got.Workloads), step.Note)
		got.Workloads, step.Get.Workloads = nil, nil
		assert.Equal(t, step.Get, got, step.Note)
	}
}

func TestNodesDoWhatTheRealEnginesDid(t *testing.T) {
	paths, err := filepath.Glob("testdata/current/*.json")
	require.NoError(t, err)
	require.Len(t, paths, 18)
	for _, path := range paths {
		name := filepath.Base(path)
		t.Run("current/"+name, func(t *testing.T) { replay(t, path, false) })
		if own := "testdata/legacy/" + name; name != "volume.json" {
			if _, err := os.Stat(own); err != nil {
				own = path
			}
			t.Run("legacy/"+name, func(t *testing.T) { replay(t, own, true) })
		}
	}
}

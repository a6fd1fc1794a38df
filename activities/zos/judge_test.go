package zos

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/slipway-dev/slipway/api"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

func entry(name, kind string, version uint32, s state, message string) workload {
	return workload{Name: name, Type: kind, Version: version, Result: result{State: s, Message: message}}
}

func TestOnlyThisUpdatesEntriesCount(t *testing.T) {
	predictions := []Prediction{
		{Name: "disk", Type: "zmount", Operation: OpUpdate, Logs: true},
		{Name: "old", Type: "zmachine", Operation: OpRemove, Logs: true},
		{Name: "vm", Type: "zmachine", Operation: OpAdd, Logs: true},
	}
	job := []workload{
		entry("old", "zmachine", 2, stateDeleted, "deleted by an update"), entry("disk", "zmount", 5, stateOK, ""),
		entry("vm", "zmachine", 5, stateInit, ""), entry("vm", "zmachine", 5, stateOK, ""),
	}
	// What a reboot, a pause and a resume write.
	noise := rapid.Custom(func(t *rapid.T) workload {
		return entry(rapid.SampledFrom([]string{"disk", "old", "other"}).Draw(t, "name"), "zmount",
			rapid.Uint32Range(0, 4).Draw(t, "version"), rapid.SampledFrom([]state{stateOK, statePaused}).Draw(t, "state"), "")
	})
	rapid.Check(t, func(t *rapid.T) {
		written := rapid.IntRange(0, len(job)).Draw(t, "written")
		var entries []workload
		for _, e := range job[:written] {
			entries = slices.Concat(entries, rapid.SliceOfN(noise, 0, 3).Draw(t, "noise"), slices.Repeat([]workload{e}, rapid.IntRange(1, 2).Draw(t, "repeats")))
		}
		got := judge(predictions, 5, append(entries, rapid.SliceOfN(noise, 0, 3).Draw(t, "noise")...))
		require.Equal(t, judge(predictions, 5, job[:written]).Workloads, got.Workloads)
		require.Equal(t, written == len(job), got.Pending == "")
	})
}

func TestAWitnessMustSurelyComeLater(t *testing.T) {
	for _, c := range []struct {
		ignored string
		seen    workload
		grounds api.Grounds
	}{
		{"zmount", entry("a", "network", 1, stateInit, ""), api.Witnessed},
		{"zmount", entry("z", "zmount", 1, stateOK, ""), api.Witnessed},
		{"zmount", entry("a", "zmount", 1, stateOK, ""), api.Predicted},
		{"zmount", entry("z", "zmachine", 0, stateDeleted, "deleted by an update"), api.Predicted},
		{"zdb", entry("z", "zdb", 1, stateOK, ""), api.Witnessed},
		{"zdb", entry("z", "gateway-name-proxy", 1, stateOK, ""), api.Predicted},
	} {
		got := judge([]Prediction{{Name: "m", Type: c.ignored, Operation: OpNoAction}}, 1, []workload{c.seen}).Workloads[0]
		assert.Equal(t, []string{"no_op", string(c.grounds)}, []string{string(got.Verdict), string(got.Evidence)}, "%+v", c)
	}
}

const mismatch = "contract hash does not match deployment hash"

func TestAnErrorThatANoOpCopiesIsNoDroppedJob(t *testing.T) {
	predictions := []Prediction{
		{Name: "disk", Type: "zmount", Operation: OpNoAction, Logs: true, InError: true},
		{Name: "vm", Type: "zmachine", Operation: OpAdd, Logs: true},
	}
	got := judge(predictions, 3, []workload{entry("disk", "zmount", 3, stateError, mismatch)})
	assert.Empty(t, got.Dropped)
	assert.Equal(t, api.VerdictNoOp, got.Workloads[0].Verdict)
	assert.Equal(t, api.VerdictUnknown, got.Workloads[1].Verdict)
	assert.Equal(t, mismatch, judge(predictions, 3, []workload{entry("disk", "zmount", 0, stateError, mismatch)}).Dropped)
}

func TestAFailedCheckMayBeThatOfTheJobAhead(t *testing.T) {
	plan := Plan{Version: 2, Overlaps: true, Predictions: []Prediction{{Name: "new", Type: "zmount", Operation: OpAdd, Logs: true}}}
	entries := []workload{entry("disk", "zmount", 0, stateError, mismatch)}
	got := plan.judge(entries)
	assert.Equal(t, Judgement{
		Workloads: []api.WorkloadVerdict{{Name: "new", Verdict: api.VerdictUnknown, Evidence: api.NoEvidence}}, Dropped: mismatch, MayBeQueued: true,
	}, got)

	got = plan.judge(append(entries, entry("new", "zmount", 2, stateOK, "")))
	assert.Equal(t, api.VerdictApplied, got.Workloads[0].Verdict)
	assert.False(t, got.MayBeQueued)
}

func TestAnEditFindsFieldsInAnyCaseButNotVariables(t *testing.T) {
	got := value(`{"Size":1,"env":{"a":"1"},"mounts":null}`).merged(value(`{"size":2,"env":{"A":"2"},"mounts":[]}`), strings.EqualFold)
	assert.JSONEq(t, `{"Size":2,"env":{"a":"1","A":"2"},"mounts":[]}`, string(got))
}

func TestAURLWithCredentialsIsMasked(t *testing.T) {
	got := value(`{"flist":"https://me:pw@hub.example/a","backends":["http://10.0.0.1?token=t","http://10.0.0.2","[::1]:443"]}`).mask("", func(...string) {})
	assert.JSONEq(t, `{"flist":"[redacted]","backends":["[redacted]","http://10.0.0.2","[::1]:443"]}`, string(got))
}

func TestNullListsAreEmpty(t *testing.T) {
	var current deployment
	require.NoError(t, json.Unmarshal([]byte(`{"version":1,"signature_requirement":{"requests":null,"signatures":null},"workloads":[
		{"name":"vm","type":"zmachine","data":{"mounts":null,"env":null,"network":{"interfaces":null}},"result":{"state":"ok","data":null}}]}`), &current))
	same := api.WorkloadEdit{Name: "vm", Data: api.WorkloadData{Mounts: []api.DiskMount{}}}
	d, err := newDraft(api.UpdateDeploymentInput{Set: []api.WorkloadEdit{same}}, current, "3.14.0", nil)
	require.NoError(t, err)
	assert.Equal(t, OpNone, d.predictions[0].Operation)
	assert.True(t, holdsData(current.Workloads[0]), "a VM with no mount keeps its data on its root filesystem")
}

func TestLastJobPassed(t *testing.T) {
	ok, gone := entry("d", "zmount", 1, stateOK, ""), entry("vm", "zmachine", 0, stateDeleted, "deleted by an update")
	for name, c := range map[string]struct {
		version uint32
		log     []workload
		passed  bool
	}{
		"an entry at its version":               {1, []workload{ok}, true},
		"silence":                               {2, []workload{ok}, false},
		"its removal":                           {2, []workload{ok, gone}, true},
		"the removal of the job before":         {2, []workload{gone, ok}, false},
		"a removal that either job could write": {3, []workload{ok, gone, gone}, false},
	} {
		assert.Equal(t, c.passed, lastJobPassed(deployment{Version: c.version}, c.log), name)
	}
}

func TestADraftDependsOnNoOrderAndRaisesOnlyWhatItNames(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		current := deployment{Version: 3}
		in := api.UpdateDeploymentInput{AllowDataLoss: true}
		for i := range rapid.IntRange(1, 5).Draw(t, "disks") {
			disk := entry(fmt.Sprint("d", i), "zmount", rapid.Uint32Range(0, 3).Draw(t, "version"), stateOK, "")
			disk.Data = value(`{"size":1024,"novel":true}`)
			current.Workloads = append(current.Workloads, disk)
			switch rapid.IntRange(0, 3).Draw(t, "edit") {
			case 0:
				in.Remove = append(in.Remove, disk.Name)
			case 1:
				in.Set = append(in.Set, api.WorkloadEdit{Name: disk.Name, Size: 2048})
			case 2:
				in.Set = append(in.Set, api.WorkloadEdit{Name: disk.Name, Description: new("x")})
			}
		}
		first, err := newDraft(in, current, "3.9.0", nil)
		require.NoError(t, err)
		current.Workloads = rapid.Permutation(current.Workloads).Draw(t, "order")
		second, err := newDraft(in, current, "3.9.0", nil)
		require.NoError(t, err)
		require.Equal(t, first.next.hash(""), second.next.hash(""))

		require.Len(t, first.next.Workloads, len(current.Workloads)-len(in.Remove))
		for _, w := range first.next.Workloads {
			named := slices.ContainsFunc(in.Set, func(e api.WorkloadEdit) bool { return e.Name == w.Name })
			require.Equal(t, named, w.Version == 4)
			require.True(t, w.Data.at("novel").flag())
		}
	})
}

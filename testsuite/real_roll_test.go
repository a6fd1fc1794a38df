//go:build real

package testsuite_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

func (w realTalosWorld) keys(kv pb.KVClient, prefix string) (found []string) {
	reply, err := kv.Range(w.T.Context(), &pb.RangeRequest{Key: []byte(prefix), RangeEnd: []byte(prefix + "~"), KeysOnly: true})
	require.NoError(w.T, err)
	for _, pair := range reply.Kvs {
		found = append(found, string(pair.Key))
	}
	return found
}

// underWrites does something while keys are written through every member in turn, and checks that none which
// was acknowledged is lost. It returns those from before.
func (w realTalosWorld) underWrites(prefix string, do func()) (early []string) {
	var mu sync.Mutex
	var acknowledged []string
	var stall time.Duration
	soFar := func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(acknowledged)
	}
	writing, stop := context.WithCancel(w.T.Context())
	var writer sync.WaitGroup
	writer.Go(func() {
		for n, last := 0, time.Now(); writing.Err() == nil; n++ {
			ctx, cancel := context.WithTimeout(writing, time.Second)
			key := fmt.Sprintf("%s%06d", prefix, n)
			if _, err := w.etcd.KV(w.host(fmt.Sprintf("cp-%d", n%3+1))).Put(ctx, &pb.PutRequest{Key: []byte(key)}); err == nil {
				mu.Lock()
				acknowledged, stall, last = append(acknowledged, key), max(stall, time.Since(last)), time.Now()
				mu.Unlock()
			}
			cancel()
			time.Sleep(5 * time.Millisecond)
		}
	})
	defer writer.Wait()
	defer stop()
	harness.Eventually(w.T, "writes flow", func() bool { return len(soFar()) > 10 })
	early = soFar()
	do()
	during := len(soFar())
	harness.Eventually(w.T, "writes go on", func() bool { return len(soFar()) > during+10 })
	stop()
	writer.Wait()
	assert.Subset(w.T, w.keys(w.etcd.KV(w.host("cp-3")), prefix), acknowledged)
	w.T.Logf("%d acknowledged writes, none lost; the longest gap between two was %s", len(acknowledged), stall.Round(time.Millisecond))
	return early
}

func realBudgetHoldsAReboot(w realTalosWorld) {
	in := rebootOf("w-2")
	in.Timeout = 2 * briefWait
	report := w.Run(in)
	harness.Expect(w.T, report, api.RolledBack, api.TimedOut)
	assert.Contains(w.T, report.Error.Message, "is held by a budget")
	assert.Zero(w.T, w.Talos.Machine("w-2").Boots)
	w.kubectl("patch", "pdb", "db", "--type=merge", "-p", `{"spec": {"minAvailable": 1}}`)

	// kubectl leaves slipway's mark on the Node, so only the field's manager tells whose the later cordon is.
	harness.Expect(w.T, w.Run(&api.DrainNodeInput{Node: "w-3"}), api.Done)
	w.kubectl("uncordon", "w-3")
	w.kubectl("cordon", "w-3")
	harness.Expect(w.T, w.Run(&api.ReturnInput{Node: "w-3"}), api.Refused, api.ForeignDrain)
	w.kubectl("uncordon", "w-3")
}

func realRollUnderWrites(w realTalosWorld) {
	w.underWrites("/rolled/", func() {
		expectFleet(w.T, w.Run(rollOf(upgradeOf("", newTalos))), api.Done, counts{api.Done: 5}, 0)
	})
	w.expect("cp-1 cp-2 cp-3", "cp-1 cp-2 cp-3 w-2 w-3")
	for _, name := range []string{"cp-1", "cp-2", "cp-3", "w-2", "w-3"} {
		assert.Equal(w.T, newTalos, w.Talos.Machine(name).Version)
		assert.Equal(w.T, w.Talos.Machine(name).BootID, w.kubectl("get", "node", name, "-o", "jsonpath={.status.nodeInfo.bootID}"))
	}
	assert.Equal(w.T, "2", w.kubectl("get", "pdb", "db", "-o", "jsonpath={.status.currentHealthy}"))
}

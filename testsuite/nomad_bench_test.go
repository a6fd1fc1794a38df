//go:build real

package testsuite_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	nomadapi "github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/nomad"
	"github.com/slipway-dev/slipway/sandbox/wire"
	nt "github.com/slipway-dev/slipway/testsuite/nomadtest"
)

// volumeDeleters are three ways to stop job web and delete volume data. Each reports whether it did.
var volumeDeleters = []struct {
	name   string
	delete func(nomadSite, *nomadapi.Client) bool
}{
	{"slipway", func(s nomadSite, _ *nomadapi.Client) bool {
		return s.slipway.Start(deleteData("web")).Wait().Outcome == api.Done
	}},
	{"sleep", func(s nomadSite, client *nomadapi.Client) bool {
		stopWebWith(s, client)
		time.Sleep(5 * time.Second)
		return deleteDataWith(client) == nil
	}},
	{"retry", func(s nomadSite, client *nomadapi.Client) bool {
		stopWebWith(s, client)
		for pause := 500 * time.Millisecond; deleteDataWith(client) != nil; pause = min(2*pause, 10*time.Second) {
			time.Sleep(pause)
		}
		return true
	}},
}

func stopWebWith(s nomadSite, client *nomadapi.Client) {
	_, _, err := client.Jobs().Deregister("web", false, nil)
	require.NoError(s, err)
}

func deleteDataWith(client *nomadapi.Client) error {
	return client.CSIVolumes().DeleteOpts(&nomadapi.CSIVolumeDeleteRequest{ExternalVolumeID: "data"}, nil)
}

// BenchmarkDeleteVolume times, on real Nomad, the gap from the last claim going to the delete that works.
func BenchmarkDeleteVolume(b *testing.B) {
	cluster := nt.Real(b)
	for _, detach := range []time.Duration{300 * time.Millisecond, 2 * time.Second, 8 * time.Second} {
		for _, deleter := range volumeDeleters {
			b.Run(fmt.Sprintf("%s/%s", detach, deleter.name), func(b *testing.B) {
				var runs, done, refused, lag, worst, total float64
				for b.Loop() {
					t := timeDeletion(newNomadSite(nt.NewWorld(b, cluster), cluster.Token()), detach, deleter.delete)
					runs, refused = runs+1, refused+float64(t.refused)
					if t.done {
						done, lag, worst, total = done+1, lag+t.lag.Seconds(), max(worst, t.lag.Seconds()), total+t.total.Seconds()
					}
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(refused/runs, "refused-deletes/run")
				b.ReportMetric(runs-done, "failed-runs")
				if done > 0 {
					b.ReportMetric(lag/done, "s-after-claim")
					b.ReportMetric(worst, "worst-s-after-claim")
					b.ReportMetric(total/done, "s-after-stop")
				}
			})
		}
	}
}

type deletionTimes struct {
	done    bool
	refused int
	// lag is from the claim going, and total from the stop, to the last delete being sent.
	lag, total time.Duration
}

func timeDeletion(s nomadSite, detach time.Duration, remove func(nomadSite, *nomadapi.Client) bool) deletionTimes {
	for _, setting := range []string{"HEARTBEAT_TIMEOUT", "REQUEST_TIMEOUT", "SETTLE_TIME", "POLL_INTERVAL", "RETRY_INTERVAL"} {
		delete(s.slipway.Env, "SLIPWAY_"+setting)
	}
	s.slipway.StartWorker()
	// The time is spent in the unmount. Nomad queues a delete behind a controller's
	// detach, which would make any way of deleting look as if it had waited.
	s.runWeb(nomad.Behaviour{Unmount: detach})
	client, err := nomadapi.NewClient(&nomadapi.Config{Address: s.Address, SecretID: s.Cluster.Token(), Namespace: s.Namespace})
	require.NoError(s, err)

	var stopped, sent atomic.Pointer[time.Time]
	s.Tap.Decide(func(call wire.Call) wire.Fate {
		switch call.Name {
		case nomadStopCall:
			stopped.Store(new(time.Now()))
		case nomadDeleteCall:
			sent.Store(new(time.Now()))
		}
		return wire.Deliver
	})
	freed := make(chan time.Time, 1)
	go func() {
		for index := uint64(0); ; {
			v, meta, err := s.API.CSIVolumes().Info("data", &nomadapi.QueryOptions{WaitIndex: index})
			if err != nil || len(v.WriteAllocs) == 0 {
				freed <- time.Now()
				return
			}
			index = meta.LastIndex
		}
	}()
	done := remove(s, client)
	return deletionTimes{done: done, lag: sent.Load().Sub(<-freed), total: sent.Load().Sub(*stopped.Load()), refused: s.Disk("data").DeletesInUse}
}

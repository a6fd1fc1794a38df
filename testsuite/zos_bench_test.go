package testsuite_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/slipway-dev/slipway/testsuite/harness"
)

func zosBenchShell(w *harness.World) benchShell {
	sh := newBenchShell(w)
	for _, name := range []string{"MNEMONIC", "RELAY_URL", "SUBSTRATE_URL", "SLIPWAY_ZOS_CHAIN_LAG"} {
		sh.Env[name] = w.Env[name]
	}
	return sh
}

func BenchmarkZOSNoOp(b *testing.B) {
	worst := map[int]float64{}
	for b.Loop() {
		w := harness.New(b, "zos")
		for _, contract := range []int{zosLegacy, zosCurrent} {
			sh := zosBenchShell(w)
			began := time.Now()
			sh.start("deployment", "update", fmt.Sprint(contract), "-f", sh.File("in.yaml", zosDescribe), "--yes").Wait().Expect(0, "no_op")
			worst[contract] = max(worst[contract], time.Since(began).Seconds())
		}
	}
	b.ReportMetric(worst[zosLegacy], "s/legacy")
	b.ReportMetric(worst[zosCurrent], "s/current")
}

func BenchmarkZOSChangeReported(b *testing.B) {
	var worst float64
	for round := time.Duration(0); b.Loop(); round++ {
		w := harness.New(b, "zos")
		sh := zosBenchShell(w)
		w.ZOS.Current.Hold()
		process := sh.start("deployment", "update", "100", "-f", sh.File("in.yaml", zosAddDisk), "--yes").Until("no final entry yet")
		time.Sleep(round * 100 * time.Millisecond) // a different point of the polling cycle each round
		w.ZOS.Current.Release()
		began := time.Now()
		process.Until("verdict: applied")
		worst = max(worst, time.Since(began).Seconds())
		process.Wait().Expect(0)
	}
	b.ReportMetric(worst, "s/reported")
}

package testsuite_test

import (
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

// These run the built binary with its default timing. Each reports the worst of its rounds, unless it says otherwise.

type benchShell struct {
	*harness.Shell
	binary string
}

func newBenchShell(w *harness.World) benchShell {
	binary := os.Getenv(ownVariable)
	require.NotEmpty(w.T, binary, "run the benchmarks with `make bench`")
	return benchShell{harness.NewShell(w.T).With("MAAS_API_URL", w.Env["MAAS_API_URL"], "MAAS_API_KEY", w.Env["MAAS_API_KEY"]), binary}
}

func (s benchShell) start(args ...string) *harness.Process { return s.StartProgram(s.binary, args...) }

// The contenders take turns, and each figure is a median.
func BenchmarkOneMachineWithNothingToDo(b *testing.B) {
	all := contenders(b, true)
	var enrollers []enroller
	for _, c := range all {
		e := c.enroller(newSite(b, 1, 0), 1)
		e.enroll(1)
		enrollers = append(enrollers, e)
	}
	seconds := make([][]float64, len(all))
	for b.Loop() {
		for i, e := range enrollers {
			seconds[i] = append(seconds[i], e.again().seconds)
		}
	}
	score := newScores(b)
	for i, c := range all {
		slices.Sort(seconds[i])
		score.add(c, "s", seconds[i][len(seconds[i])/2])
	}
}

func BenchmarkColdDryRun(b *testing.B) {
	w := harness.New(b)
	var first, later float64
	for b.Loop() {
		sh := newBenchShell(w)
		for _, worst := range []*float64{&first, &later} {
			began := time.Now()
			sh.start(enrollCommand(b, "--dry-run")...).Wait().Expect(0)
			*worst = max(*worst, time.Since(began).Seconds())
		}
	}
	b.ReportMetric(first, "s/new-state")
	b.ReportMetric(later, "s/existing-state")
}

// untilWrite returns how long after a moment the next write reaches MAAS.
func untilWrite(w *harness.World, since time.Time, calls int) float64 {
	harness.Eventually(w.T, "the run moves on", func() bool { return len(w.Writes(calls)) > 0 })
	return time.Since(since).Seconds()
}

func finishCommissioning(w *harness.World) {
	w.MAAS.SetFaults(1, maas.Faults{})
	harness.Eventually(w.T, "the machine is Ready", func() bool { return row(w, "node01").Status == maas.Ready })
}

func BenchmarkNextStepAfterAStatusChange(b *testing.B) {
	var worst, resident float64
	for round := time.Duration(0); b.Loop(); round++ {
		w := harness.New(b)
		w.MAAS.SetFaults(1, maas.Faults{CommissioningHangs: true})
		process := newBenchShell(w).start(enrollCommand(b, "--yes")...).Until(commissions)
		time.Sleep(round * 100 * time.Millisecond) // a different point of the polling cycle each round
		calls := len(w.Tap.Calls())
		finishCommissioning(w)
		worst = max(worst, untilWrite(w, time.Now(), calls))
		process.Wait().Expect(0)
		resident = max(resident, residentMB(process.Cmd.ProcessState))
	}
	b.ReportMetric(worst, "s/next-step")
	b.ReportMetric(resident, "MB/resident")
}

func BenchmarkResumeAfterKill(b *testing.B) {
	var worst float64
	for b.Loop() {
		w := harness.New(b)
		sh := newBenchShell(w)
		w.MAAS.SetFaults(1, maas.Faults{CommissioningHangs: true})
		sh.start(enrollCommand(b, "--yes")...).Until("is in status Commissioning").Signal(syscall.SIGKILL).Wait()
		finishCommissioning(w)
		began, calls := time.Now(), len(w.Tap.Calls())
		process := sh.start(enrollCommand(b, "--yes")...)
		worst = max(worst, untilWrite(w, began, calls))
		process.Wait().Expect(0)
	}
	b.ReportMetric(worst, "s/moving-again")
}

func BenchmarkServeResident(b *testing.B) {
	var resident float64
	for b.Loop() {
		w := harness.New(b)
		sh := newBenchShell(w)
		serve := sh.start("serve", "--port", "0", "--ui-port", "0").Until("Ready")
		sh.start(enrollCommand(b, "--yes", "--detach")...).Wait()
		sh.start("resume", enrollID).Wait().Expect(0)
		serve.Signal(syscall.SIGTERM).Wait().Expect(0)
		resident = max(resident, residentMB(serve.Cmd.ProcessState))
	}
	b.ReportMetric(resident, "MB/resident")
}

func BenchmarkUnchangedRequests(b *testing.B) {
	for _, site := range []int{10, 2000} {
		b.Run(fmt.Sprint(site, "-machines"), func(b *testing.B) {
			w := harness.NewWith(b, sandbox.Options{Systems: []string{"maas"}, Phase: harness.Phase, Machines: site})
			for i := 2; i <= site; i++ {
				w.MAAS.Seed(maas.Seed{Server: i, Status: maas.Ready})
			}
			// The stacked example has a RAID and a volume group, which cost a request each.
			configured(w, "configure-stacked.yaml")
			sh := newBenchShell(w)
			var requests []int
			for b.Loop() {
				calls := len(w.Tap.Calls())
				result := sh.start("machine", "configure", "-f", example(b, "configure-stacked.yaml"), "--yes", "--json").Wait()
				harness.Expect(b, result.Report(), api.Unchanged)
				requests = append(requests, len(w.Tap.Calls())-calls)
			}
			b.ReportMetric(float64(slices.Max(requests)), "requests/run")
		})
	}
}

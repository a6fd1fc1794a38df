package testsuite_test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

// These take minutes each, so `make bench` runs each once.

// startFleet enrolls a whole site, 100 at a time. Commissioning and its tests take a phase each.
func startFleet(b *testing.B, machines int, hardware time.Duration, prepare func(*harness.World)) (*harness.World, *harness.Process) {
	w := harness.NewWith(b, sandbox.Options{Systems: []string{"maas"}, Phase: max(hardware/2, time.Nanosecond), Machines: machines})
	if prepare != nil {
		prepare(w)
	}
	sh := newBenchShell(w)
	return w, sh.start("fleet", "enroll", "-f", sh.File("site.csv", inventoryCSV(w, machines, nil)), "--parallel", "100", "--canary", "0", "--yes", "--json")
}

func benchmarkFleet(b *testing.B, machines int, hardware time.Duration) {
	for b.Loop() {
		w, process := startFleet(b, machines, hardware, nil)
		began := time.Now()
		for !process.Exited() {
			time.Sleep(100 * time.Millisecond)
		}
		took := time.Since(began).Seconds()
		expectFleet(b, process.Wait().Report(), api.Done, counts{api.Done: machines}, 0)
		require.False(b, slices.ContainsFunc(w.MAAS.Machines(), func(m maas.Machine) bool { return m.Commissionings != 1 }))
		b.ReportMetric(took, "s/fleet")
		b.ReportMetric(float64(machines)/took, "machines/s")
		b.ReportMetric(residentMB(process), "MB/resident")
		b.ReportMetric(float64(len(w.Tap.Calls()))/float64(machines), "requests/machine-with-waits")
		b.ReportMetric((process.Cmd.ProcessState.UserTime()+process.Cmd.ProcessState.SystemTime()).Seconds()*1000/float64(machines), "cpu-ms/machine")
	}
}

func BenchmarkFleetOfSlowHardware(b *testing.B) { benchmarkFleet(b, 1000, 30*time.Second) }

func BenchmarkFleetOfInstantHardware(b *testing.B) {
	for _, machines := range []int{200, 1000, 10_000} {
		b.Run(fmt.Sprint(machines, "-machines"), func(b *testing.B) { benchmarkFleet(b, machines, 0) })
	}
}

func BenchmarkFleetRequestsWhileWaiting(b *testing.B) {
	const machines, watched = 100, 30 * time.Second
	for b.Loop() {
		w, process := startFleet(b, machines, 0, func(w *harness.World) {
			for i := 1; i <= machines; i++ {
				w.MAAS.SetFaults(i, maas.Faults{CommissioningHangs: true})
			}
		})
		harness.Eventually(b, "all are commissioning", func() bool {
			return len(slices.DeleteFunc(w.Writes(0), func(name string) bool { return !strings.HasSuffix(name, " commission") })) == machines
		})
		time.Sleep(5 * time.Second) // each wait begins with a read
		calls := len(w.Tap.Calls())
		time.Sleep(watched)
		b.ReportMetric(float64(len(w.Tap.Calls())-calls)/watched.Seconds(), "requests/s")
		process.Signal(syscall.SIGKILL).Wait()
	}
}

package testsuite_test

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/sandbox"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

// These take minutes each, so `make bench` runs each once.

// newSite has machines whose commissioning and tests take that long together.
func newSite(b *testing.B, machines int, hardware time.Duration) *harness.World {
	return harness.NewWith(b, sandbox.Options{Systems: []string{"maas"}, Phase: max(hardware/2, time.Nanosecond), Machines: machines})
}

// unlimited lifts the limit on requests to MAAS, which with instant hardware would set the pace by itself.
func (e enroller) unlimited() enroller {
	e.sh = e.sh.With("SLIPWAY_MAAS_RATE_LIMIT", "1000000")
	return e
}

// enroll runs the command, and requires that it has commissioned each machine once.
func (e enroller) enroll(machines int) cost {
	took := e.run()
	ready := slices.DeleteFunc(e.w.MAAS.Machines(), func(m maas.Machine) bool { return m.Status != maas.Ready || m.Commissionings != 1 })
	require.Equal(e.w.T, machines, len(ready))
	return took
}

// again runs the command, and requires that it finds nothing to do.
func (e enroller) again() cost {
	took := e.run()
	require.Zero(e.w.T, took.writes)
	return took
}

// apartFromWaits counts the requests but for those that are surely a wait's: the event log, script results, and one read of each machine.
func (c cost) apartFromWaits(machines int) int {
	return len(slices.DeleteFunc(slices.Clone(c.requests), func(name string) bool {
		return strings.HasPrefix(name, "GET events/") || strings.Contains(name, "/results/")
	})) - machines
}

func BenchmarkFleetOfInstantHardware(b *testing.B) {
	machines := shrunk(b, 1000)
	for _, limit := range []string{"no-rate-limit", "default-rate-limit"} {
		b.Run(limit, func(b *testing.B) {
			for b.Loop() {
				score, lifted := newScores(b), limit == "no-rate-limit"
				for _, c := range contenders(b, lifted) {
					e := c.enroller(newSite(b, machines, 0), machines)
					if lifted {
						e = e.unlimited()
					}
					took := e.enroll(machines)
					score.add(c, "s", took.seconds)
					score.add(c, "cpu-s", took.cpuSeconds)
					score.add(c, "requests-each", float64(len(took.requests))/float64(machines))
					score.add(c, "requests-each-waits-apart", float64(took.apartFromWaits(machines))/float64(machines))
				}
			}
		})
	}
}

func BenchmarkFleetWithNothingToDo(b *testing.B) {
	for _, machines := range []int{shrunk(b, 50), shrunk(b, 1000)} {
		b.Run(fmt.Sprint(machines, "-machines"), func(b *testing.B) {
			for b.Loop() {
				score := newScores(b)
				for _, c := range contenders(b, true) {
					e := c.enroller(newSite(b, machines, 0), machines)
					e.unlimited().enroll(machines)
					took := e.again()
					score.add(c, "s", took.seconds)
					score.add(c, "requests", float64(len(took.requests)))
				}
			}
		})
	}
}

func BenchmarkFleetOfSlowHardware(b *testing.B) {
	const hardware = 30 * time.Second
	machines := shrunk(b, 1000)
	floor := math.Ceil(float64(machines)/benchWindow) * hardware.Seconds()
	for b.Loop() {
		score := newScores(b)
		for _, c := range contenders(b, false) {
			took := c.enroller(newSite(b, machines, hardware), machines).enroll(machines)
			score.add(c, "s", took.seconds)
			score.add(c, "times-the-floor", took.seconds/floor)
		}
	}
}

func BenchmarkFleetDryRun(b *testing.B) {
	machines := shrunk(b, 5000)
	for b.Loop() {
		score := newScores(b)
		for _, c := range contenders(b, false) {
			e := c.enroller(newSite(b, machines, 0), machines).unlimited()
			took := e.run("--dry-run")
			require.Zero(b, took.writes)
			score.add(c, "s", took.seconds)
			score.add(c, "MB-of-state", sizeMB(b, e.sh.Env["SLIPWAY_STATE_DIR"]))
		}
	}
}

func sizeMB(b *testing.B, dir string) (size float64) {
	require.NoError(b, fs.WalkDir(os.DirFS(dir), ".", func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			size += float64(info.Size()) / 1e6
		}
		return err
	}))
	return size
}

func BenchmarkFleetTenTimesTheSize(b *testing.B) {
	this, few := contenders(b, false)[0], shrunk(b, 1000)
	for b.Loop() {
		small := this.enroller(newSite(b, few, 0), few).unlimited().enroll(few)
		large := this.enroller(newSite(b, 10*few, 0), 10*few).unlimited().enroll(10 * few)
		b.ReportMetric(large.seconds/small.seconds/10, "time-each:large/small")
		b.ReportMetric(small.residentMB, "MB-resident:small")
		b.ReportMetric(large.residentMB, "MB-resident:large")
	}
}

func BenchmarkFleetRequestsWhileWaiting(b *testing.B) {
	const machines, watched = 100, 30 * time.Second
	for b.Loop() {
		w := newSite(b, machines, 0)
		for i := 1; i <= machines; i++ {
			w.MAAS.SetFaults(i, maas.Faults{CommissioningHangs: true})
		}
		e := contenders(b, false)[0].enroller(w, machines)
		process := e.sh.StartProgram(e.program, e.args...)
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

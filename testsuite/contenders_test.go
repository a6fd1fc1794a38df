package testsuite_test

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

// The benchmarks compare this build with whichever of these others is named.
const (
	ownVariable     = "SLIPWAY_BINARY"
	releaseVariable = "SLIPWAY_RELEASE_BINARY"
	peerVariable    = "SLIPWAY_PEER_PROVIDER"
)

// benchWindow is how many machines every contender has in hand at once.
const benchWindow = 100

// contender is a program that enrolls machines.
type contender struct {
	name, path string
	peer       bool
}

// contenders returns this build first.
func contenders(b *testing.B, withPeer bool) []contender {
	all := []contender{{name: "this", path: os.Getenv(ownVariable)}}
	require.NotEmpty(b, all[0].path, "run the benchmarks with `make bench`")
	if path := os.Getenv(releaseVariable); path != "" {
		all = append(all, contender{name: "release", path: path})
	}
	if path := os.Getenv(peerVariable); path != "" && withPeer {
		all = append(all, contender{name: "provider", path: path, peer: true})
	}
	for _, c := range all {
		require.True(b, filepath.IsAbs(c.path), "name %s by its absolute path", c.path)
	}
	return all
}

// shrunk is a number of machines, divided by SLIPWAY_BENCH_SHRINK for a cheap trial.
func shrunk(b *testing.B, machines int) int {
	by, err := strconv.Atoi(cmp.Or(os.Getenv("SLIPWAY_BENCH_SHRINK"), "1"))
	require.NoError(b, err)
	return max(machines/by, 2)
}

// enroller has a contender enroll the first machines of a site, again and again with one state.
type enroller struct {
	w       *harness.World
	sh      *harness.Shell
	program string
	args    []string
}

func (c contender) enroller(w *harness.World, machines int) enroller {
	sh := newBenchShell(w).Shell
	switch {
	case c.peer:
		return enroller{w, withProvider(w, sh, c.path, machines), "tofu", []string{"apply", "-auto-approve", "-no-color", fmt.Sprint("-parallelism=", benchWindow)}}
	case machines == 1:
		return enroller{w, sh, c.path, enrollCommand(w.T, "--yes")}
	default:
		list := sh.File("site.csv", inventoryCSV(w, machines, nil))
		return enroller{w, sh, c.path, []string{"fleet", "enroll", "-f", list, "--parallel", strconv.Itoa(benchWindow), "--canary", "0", "--yes"}}
	}
}

// withProvider writes a configuration that needs no `tofu init`, and so no network.
func withProvider(w *harness.World, sh *harness.Shell, provider string, machines int) *harness.Shell {
	plugins := w.T.TempDir()
	require.NoError(w.T, os.Symlink(provider, filepath.Join(plugins, "terraform-provider-maas")))
	var config strings.Builder
	config.WriteString("terraform {\n  required_providers {\n    maas = { source = \"localhost/peer/maas\" }\n  }\n}\n")
	for i := 1; i <= machines; i++ {
		server := w.Rack.Server(i)
		fmt.Fprintf(&config, `resource "maas_machine" "node%02d" {
  hostname         = "node%02[1]d"
  pxe_mac_address  = %q
  power_type       = "ipmi"
  power_parameters = jsonencode({ power_address = %q, power_user = %q, power_pass = %q })
}
`, i, server.PXEMAC(), server.BMC.Address, rack.BMCUser, rack.BMCPassword)
	}
	sh.File("main.tf", config.String())
	settings := sh.File("tofurc", fmt.Sprintf("provider_installation {\n  dev_overrides {\n    \"localhost/peer/maas\" = %q\n  }\n}\n", plugins))
	return sh.With("TF_CLI_CONFIG_FILE", filepath.Join(sh.Dir, settings), "CHECKPOINT_DISABLE", "1", "TF_IN_AUTOMATION", "1", "TF_INPUT", "0")
}

// cost is what one command took.
type cost struct {
	seconds, cpuSeconds, residentMB float64
	// requests are the names of its calls to MAAS.
	requests []string
	writes   int
}

// run has no time limit of its own, since a large fleet outlasts the harness's patience.
func (e enroller) run(more ...string) (c cost) {
	calls, cmd := len(e.w.Tap.Calls()), e.sh.Program(e.program, append(e.args, more...)...)
	began := time.Now()
	var said bytes.Buffer
	cmd.Stdout, cmd.Stderr = &said, &said
	require.NoError(e.w.T, cmd.Start())
	peak := watchResident(cmd.Process.Pid)
	err := cmd.Wait()
	c.seconds, c.residentMB = time.Since(began).Seconds(), cmp.Or(peak(), residentMB(cmd.ProcessState))
	require.NoError(e.w.T, err, "%s", said.Bytes()[max(said.Len()-4000, 0):])
	c.cpuSeconds = (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
	for _, call := range e.w.Tap.Calls()[calls:] {
		c.requests = append(c.requests, call.Name)
	}
	c.writes = len(e.w.Writes(calls))
	return c
}

// watchResident follows a process's peak on Linux, where residentMB is never less than that of this process and its sandbox. Elsewhere peak returns 0.
func watchResident(pid int) (peak func() float64) {
	stop, result := make(chan struct{}), make(chan float64)
	go func() {
		var kilobytes float64
		for {
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
			if _, rest, found := strings.Cut(string(status), "VmHWM:"); found {
				_, _ = fmt.Sscan(rest, &kilobytes)
			}
			select {
			case <-stop:
				result <- kilobytes * 1024 / 1e6
				return
			case <-time.After(100 * time.Millisecond):
			}
		}
	}()
	return func() float64 {
		close(stop)
		return <-result
	}
}

func residentMB(ended *os.ProcessState) float64 {
	peak := float64(ended.SysUsage().(*syscall.Rusage).Maxrss)
	if runtime.GOOS == "darwin" {
		return peak / 1e6
	}
	return peak * 1024 / 1e6
}

// scores reports each contender's figure for a measure, and this build's as a multiple of each other's.
type scores struct {
	b   *testing.B
	own map[string]float64
}

func newScores(b *testing.B) scores { return scores{b, map[string]float64{}} }

// add must have this build's figure first.
func (s scores) add(c contender, measure string, figure float64) {
	s.b.ReportMetric(figure, measure+":"+c.name)
	if own, known := s.own[measure]; known && c.name != "this" {
		s.b.ReportMetric(own/figure, measure+":this/"+c.name)
		return
	}
	s.own[measure] = figure
}

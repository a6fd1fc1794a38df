package testsuite_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/testsuite/harness"
	"github.com/slipway-dev/slipway/worker/engine"
)

const requireSlipway = `terraform {
  required_providers {
    slipway = { source = "localhost/slipway/slipway" }
  }
}
variable "bmc_password" { ephemeral = true }
`

// machineBlock is slipway_machine.node01 for server 1.
func machineBlock(server int, attributes ...string) string {
	return fmt.Sprintf(`resource "slipway_machine" "node%02d" {
  hostname         = "node%02[1]d"
  pxe_mac_address  = %q
  power_type       = "ipmi"
  power_parameters = { power_address = "198.18.%d.%d", power_user = "admin" }
  power_secrets    = { power_pass = var.bmc_password }
  %s
}
`, server, rack.MAC(server, 0), server/256, server%256, strings.Join(attributes, "\n"))
}

// forTofu keeps tofu from asking questions, and from looking for updates.
func forTofu(sh *harness.Shell) *harness.Shell {
	return sh.With("TF_VAR_bmc_password", rack.BMCPassword, "CHECKPOINT_DISABLE", "1", "TF_IN_AUTOMATION", "1", "TF_INPUT", "0", "TF_CLI_ARGS", "-no-color")
}

// planner gets a site's machines into a contender's state, and returns its `tofu plan`.
func (c contender) planner(b *testing.B, machines int) enroller {
	w, plan := newSite(b, machines, 0), []string{"plan", "-detailed-exitcode", "-no-color"}
	if c.peer {
		// It enrolls them, since its import lists every machine for each one.
		e := c.enroller(w, machines)
		e.enroll(machines)
		return enroller{w, e.sh, "tofu", plan}
	}
	var blocks, imports strings.Builder
	for i := 1; i <= machines; i++ {
		name := w.MAAS.Seed(maas.Seed{Server: i, Hostname: fmt.Sprintf("node%02d", i), Status: maas.Ready}).Hostname
		blocks.WriteString(machineBlock(i))
		fmt.Fprintf(&imports, "import {\n  to = slipway_machine.%s\n  id = %[1]q\n}\n", name)
	}
	sh := forTofu(newBenchShell(w).Shell)
	sh.File("main.tf", requireSlipway+blocks.String())
	sh.StartProgram(c.path, "provider", "install").Wait().Expect(0)
	sh.StartProgram("tofu", "init").Wait().Expect(0)
	sh.File("imports.tf", imports.String())
	enroller{w, sh, "tofu", []string{"apply", "-auto-approve"}}.run()
	sh.File("imports.tf", "")
	return enroller{w, sh.With("SLIPWAY_STATE_DIR", filepath.Join(sh.Dir, "unused")), "tofu", plan}
}

// The plans take turns, at tofu's default parallelism, and each figure is the median of three.
func BenchmarkFleetTofuPlan(b *testing.B) {
	machines := shrunk(b, 1000)
	all := slices.DeleteFunc(contenders(b, true), func(c contender) bool { return c.name == "release" })
	var planners []enroller
	for _, c := range all {
		planners = append(planners, c.planner(b, machines))
	}
	for b.Loop() {
		seconds, cpu, requests := make([][]float64, len(all)), make([][]float64, len(all)), make([]int, len(all))
		for range 3 {
			for i, e := range planners {
				took := e.again()
				require.NoFileExists(b, filepath.Join(e.sh.Env["SLIPWAY_STATE_DIR"], engine.DatabaseFile), "it starts no run")
				seconds[i], cpu[i], requests[i] = append(seconds[i], took.seconds), append(cpu[i], took.cpuSeconds), len(took.requests)
			}
		}
		score := newScores(b)
		for i, c := range all {
			b.Logf("the rounds of %s took %.1f s", c.name, seconds[i])
			slices.Sort(seconds[i])
			slices.Sort(cpu[i])
			score.add(c, "s", seconds[i][1])
			score.add(c, "cpu-s", cpu[i][1])
			score.add(c, "requests", float64(requests[i]))
		}
	}
}

//go:build real

package testsuite_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

type pipelineJob struct {
	Script    []string
	Artifacts struct{ Paths []string }
}

// run runs a job as a runner does: in a new checkout, with nothing of an earlier job but its artifacts.
func (j pipelineJob) run(t *testing.T, runner *harness.Shell, artifacts map[string]string) harness.Result {
	sh := runner.With("HOME", t.TempDir())
	sh.Dir = sh.Env["HOME"]
	require.NoError(t, os.Symlink(example(t, ""), filepath.Join(sh.Dir, "examples")))
	for name, content := range artifacts {
		sh.File(name, content)
	}
	result := sh.StartProgram("sh", "-ec", strings.Join(j.Script, "\n")).Wait()
	for _, name := range j.Artifacts.Paths {
		artifacts[name] = readBack(sh, name)
	}
	return result
}

func TestRealCIRecipe(t *testing.T) {
	var pipeline struct {
		Variables   map[string]string
		Plan, Apply pipelineJob
	}
	recipe, err := os.ReadFile(example(t, "ci/gitlab-ci.yml"))
	require.NoError(t, err)
	require.NoError(t, yaml.Unmarshal(recipe, &pipeline))

	for name, newRunner := range map[string]func(*testing.T, *harness.World) *harness.Shell{
		"a kept state directory": func(_ *testing.T, w *harness.World) *harness.Shell { return w.Shell() },
		"a shared Temporal": func(t *testing.T, w *harness.World) *harness.Shell {
			cluster := harness.OutsideCluster(t)
			worker := w.Shell().With(cluster...).With("SLIPWAY_AGE_KEY_FILE", filepath.Join(t.TempDir(), "age.key"))
			recipient := strings.TrimSpace(worker.Run("key", "rotate").Expect(0).Stdout)
			worker.Start("serve").Until("Ready")
			return harness.NewShell(t).With(cluster...).With("SLIPWAY_AGE_RECIPIENT", recipient, "SLIPWAY_DIGEST_KEY", "shared", "SLIPWAY_STATE_DIR", "")
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			runner := withSlipway(newRunner(t, w))
			for name, value := range pipeline.Variables {
				runner.Env[name] = value
			}
			artifacts := map[string]string{}
			pipeline.Apply.run(t, runner, artifacts).Expect(api.ExitInvalid, "--expect-plan is empty")
			pipeline.Plan.run(t, runner, artifacts).Expect(0)

			input, err := os.ReadFile(example(t, "enroll.yaml"))
			require.NoError(t, err)
			edited := filepath.Join(runner.Dir, runner.File("edited.yaml", strings.ReplaceAll(string(input), "node01", "other")))
			pipeline.Apply.run(t, runner.With("INPUT", edited), artifacts).Expect(api.ExitRefused, string(api.PlanChanged))
			assert.Empty(t, w.Writes(0))

			pipeline.Apply.run(t, runner, artifacts).Expect(0)
			assertEnrolled(w, 1)

			calls := len(w.Tap.Calls())
			pipeline.Plan.run(t, runner, artifacts).Expect(0)
			pipeline.Apply.run(t, runner, artifacts).Expect(0)
			assert.Empty(t, w.Writes(calls), "a pipeline with nothing to do passes")
		})
	}
}

// withSlipway returns a shell in which other programs find slipway on PATH.
func withSlipway(sh *harness.Shell) *harness.Shell {
	self, err := os.Executable()
	require.NoError(sh.T, err)
	bin := sh.T.TempDir()
	require.NoError(sh.T, os.Symlink(self, filepath.Join(bin, "slipway")))
	return sh.With("PATH", bin+":"+sh.Env["PATH"])
}

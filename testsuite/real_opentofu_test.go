//go:build real

package testsuite_test

import (
	"archive/zip"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/testsuite/harness"
	"github.com/slipway-dev/slipway/worker/engine"
)

// tofuHome is the home directory of someone who has run `slipway provider install`.
type tofuHome string

func TestRealOpenTofu(t *testing.T) {
	sh := harness.NewShell(t)
	sh.Run("provider", "install").Expect(0)
	for name, scenario := range map[string]func(*testing.T, tofuHome){
		"a wrong BMC, the corrected apply, and the destroy": tofuWrongBMC,
		"a re-commission is no drift, but other things are": tofuDrift,
		"only reinstall gives a system up":                  tofuReinstall,
		"a machine moves over untouched":                    tofuImport,
		"a failed apply taints nothing":                     tofuStuck,
		"Ctrl-C undoes, and a kill does not":                tofuSignals,
		"an apply runs what was shown, or stops":            tofuApproval,
		"one manifest scales down and destroys":             tofuCluster,
		"nodes drift, and are replaced":                     tofuClusterDrift,
		"a new version of Talos is a roll":                  tofuRoll,
		"a roll that fails stops at its node":               tofuRollFails,
		"the barrier holds on real Nomad":                   tofuVolume,
		"an outside Temporal and its policy":                tofuOutside,
		"an upgrade leaves the lock file working":           tofuUpgrade,
		"slip: a machine's resource is renamed":             tofuRename,
		"slip: a taint with create_before_destroy":          tofuDeposed,
		"slip: a cluster's resource is renamed":             tofuClusterRename,
		"slip: a create would upgrade unseen":               tofuUnseenUpgrade,
		"slip: a machine's attributes are wrong":            tofuSlips,
		"slip: a barrier names no volume that exists":       tofuNoSuchVolume,
	} {
		t.Run(name, func(t *testing.T) { scenario(t, tofuHome(sh.Dir)) })
	}
}

// project is a directory in which tofu is run.
type project struct {
	*harness.Shell
	w *harness.World
}

// newProject has no manifest yet.
func newProject(w *harness.World, home tofuHome) project {
	return project{forTofu(w.Shell()).With("HOME", string(home)), w}
}

func exampleProject(w *harness.World, home tofuHome, name string) project {
	p := newProject(w, home)
	require.NoError(w.T, os.CopyFS(p.Dir, os.DirFS(example(w.T, "opentofu/"+name))))
	p.tofu(0, "fmt", "-check")
	p.tofu(0, "init")
	return p
}

// write replaces the manifest.
func (p project) write(blocks ...string) {
	p.File("main.tf", requireSlipway+strings.Join(blocks, "\n"))
	if _, err := os.Stat(filepath.Join(p.Dir, ".terraform")); err != nil {
		p.tofu(0, "init")
	}
}

// said is what tofu has printed, without its line breaks and alignment.
type said struct {
	t    testing.TB
	text string
}

func saidBy(t testing.TB, result harness.Result) said {
	return said{t, strings.Join(strings.Fields(result.Stdout+result.Stderr), " ")}
}

func (s said) says(phrases ...string) said {
	s.t.Helper()
	for _, phrase := range phrases {
		assert.Contains(s.t, s.text, phrase)
	}
	return s
}

func (p project) tofu(code int, args ...string) said {
	p.T.Helper()
	return saidBy(p.T, p.StartProgram("tofu", args...).Wait().Expect(code))
}

func (p project) apply(code int, args ...string) said {
	p.T.Helper()
	return p.tofu(code, append([]string{"apply", "-auto-approve"}, args...)...)
}

// untouched runs tofu, and checks that it has sent no system a write.
func (p project) untouched(code int, args ...string) said {
	p.T.Helper()
	calls := len(p.w.Tap.Calls())
	output := p.tofu(code, args...)
	assert.Empty(p.T, p.w.Writes(calls))
	return output
}

// assertSettled checks for an empty plan, which needs no engine.
func (p project) assertSettled(args ...string) {
	p.T.Helper()
	unused := filepath.Join(p.T.TempDir(), "state")
	project{p.With("SLIPWAY_STATE_DIR", unused), p.w}.untouched(0, append([]string{"plan", "-detailed-exitcode"}, args...)...)
	assert.NoFileExists(p.T, filepath.Join(unused, engine.DatabaseFile))
}

// managed lists the resources of the state, each with "tainted" after it if it is.
func (p project) managed() (names []string) {
	data, _ := os.ReadFile(filepath.Join(p.Dir, "terraform.tfstate"))
	if len(data) == 0 {
		return nil
	}
	var state struct {
		Resources []struct {
			Mode, Name string
			Instances  []struct {
				Key    string `json:"index_key"`
				Status string
			}
		}
	}
	require.NoError(p.T, json.Unmarshal(data, &state))
	for _, resource := range state.Resources {
		for _, instance := range resource.Instances {
			if resource.Mode == "managed" {
				names = append(names, strings.Join(strings.Fields(resource.Name+" "+instance.Key+" "+instance.Status), " "))
			}
		}
	}
	return names
}

// assertNoSecrets searches the state, its backup and each saved plan, and then all that slipway has kept and tofu has printed.
func (p project) assertNoSecrets() {
	p.T.Helper()
	states, _ := filepath.Glob(filepath.Join(p.Dir, "*.tfstate*"))
	require.NotEmpty(p.T, states)
	kept := map[string]string{}
	for _, path := range states {
		kept[path] = readBack(p.Shell, filepath.Base(path))
	}
	plans, _ := filepath.Glob(filepath.Join(p.Dir, "*.tfplan"))
	for _, path := range plans {
		archive, err := zip.OpenReader(path)
		require.NoError(p.T, err)
		for _, file := range archive.File {
			member, err := file.Open()
			require.NoError(p.T, err)
			content, err := io.ReadAll(member)
			require.NoError(p.T, err)
			kept[path+":"+file.Name] = string(content)
		}
		require.NoError(p.T, archive.Close())
	}
	for where, content := range kept {
		for _, secret := range p.w.Secrets {
			assert.False(p.T, strings.Contains(content, secret), "%s holds the secret %q", where, secret)
		}
	}
	p.w.ScanForSecrets()
}

func tofuUpgrade(t *testing.T, _ tofuHome) {
	w := newWorld(t)
	p := newProject(w, tofuHome(t.TempDir()))
	plugins := filepath.Join(p.Dir, "my plugins")
	first := p.Run("provider", "install", "--dir", plugins).Expect(0).Stdout
	assert.Equal(t, first, p.Run("provider", "install", "--dir", plugins).Expect(0).Stdout, "one build is one version")
	p.Shell = p.With("TF_CLI_ARGS_init", "'-plugin-dir="+plugins+"'")
	p.write(`data "slipway_machines" "all" {}`)
	locked := readBack(p.Shell, ".terraform.lock.hcl")

	self, err := os.Executable()
	require.NoError(t, err)
	p.StartProgram("sh", "-c", `cp -p "$1" slipway && echo another build >>slipway && ./slipway provider install --dir "$2"`, "sh", self, plugins).Wait().Expect(0)
	p.tofu(0, "init")
	p.tofu(0, "plan")
	assert.Equal(t, locked, readBack(p.Shell, ".terraform.lock.hcl"))
	p.tofu(0, "init", "-upgrade")
	p.tofu(0, "plan")
	assert.NotEqual(t, locked, readBack(p.Shell, ".terraform.lock.hcl"))
}

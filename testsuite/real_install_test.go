//go:build real

package testsuite_test

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/testsuite/harness"
)

// assertDemoRuns runs an installed binary in an empty directory, which it must leave empty.
func assertDemoRuns(t *testing.T, binary string) {
	sh := harness.NewShell(t)
	assert.Contains(t, sh.StartProgram(binary, "demo").Wait().Expect(0).Stdout, "All of that ran on simulators")
	left, err := os.ReadDir(sh.Dir)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestRealArchive(t *testing.T) {
	out := t.TempDir()
	// Without -trimpath, the build can use what the other tests have compiled.
	tool(t, "..", "make", "dist", "DIST="+out, "VERSION=1.2.3", "TARGETS="+runtime.GOOS+"/"+runtime.GOARCH, "DIST_FLAGS=")
	name := "slipway_1.2.3_" + runtime.GOOS + "_" + runtime.GOARCH
	assert.Equal(t, name+".tar.gz: OK\n", tool(t, out, "sha256sum", "--check", "SHA256SUMS"))
	tool(t, out, "tar", "-xzf", name+".tar.gz")
	binary := filepath.Join(out, name, "slipway")
	assert.Contains(t, tool(t, out, binary, "version"), "slipway 1.2.3 ")

	notices, err := os.ReadFile(filepath.Join(out, name, "THIRD_PARTY_NOTICES.txt"))
	require.NoError(t, err)
	for _, module := range regexp.MustCompile(`\tdep\t(\S+)\t(\S+)`).FindAllStringSubmatch(tool(t, out, "go", "version", "-m", binary), -1) {
		assert.True(t, strings.Contains(string(notices), "\n"+module[1]+" "+module[2]+"\n"), "no notice for %s", module[1])
	}
	page, err := os.ReadFile(filepath.Join(out, name, "docs", "install.md"))
	require.NoError(t, err)
	parts, lesser := strings.Split(string(notices), strings.Repeat("=", 80)+"\n"), 0
	for i := 1; i+1 < len(parts); i += 2 {
		if module, _, _ := strings.Cut(parts[i], " "); strings.Contains(parts[i+1], "GNU LESSER GENERAL PUBLIC LICENSE") {
			assert.Contains(t, string(page), "`"+module+"`", "the docs name each LGPL module")
			lesser++
		}
	}
	assert.NotZero(t, lesser)
	assertDemoRuns(t, binary)
}

// This installs what is committed, not the working tree.
func TestRealInstallFromAClone(t *testing.T) {
	dir := t.TempDir()
	tool(t, dir, "git", "clone", "--quiet", "file://"+strings.TrimSpace(tool(t, ".", "git", "rev-parse", "--show-toplevel")), "clone")
	tool(t, filepath.Join(dir, "clone"), "make", "install", "PREFIX="+filepath.Join(dir, "prefix"))
	require.NoError(t, os.RemoveAll(filepath.Join(dir, "clone")))
	assertDemoRuns(t, filepath.Join(dir, "prefix", "bin", "slipway"))
}

//go:build real

package testsuite_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/internal/text"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

var (
	// A block is run unless a comment above it says why not. A line that must fail ends with "# exits N".
	shellBlock = regexp.MustCompile("(?s)(<!-- not run: [^>]+-->\n)?```sh\n(.*?)```")
	exitsWith  = regexp.MustCompile(`# .*\bexits (\d)$`)
)

const (
	rehearsing = `slipway sandbox --dir box --phase 40ms & until [ -f box/env ]; do sleep 0.1; done; . box/env`
	serving    = `slipway serve --port 0 --ui-port 0 2>serve.log & until grep -qs Ready serve.log; do sleep 0.1; done`
)

// programs are all that a page finds on its PATH, so that a block which lacks its "not run" cannot change this host.
var programs = []string{"cat", "dirname", "grep", "gzip", "mkdir", "sleep", "tar", "temporal", "tofu"}

// assumed is what a page takes for granted.
var assumed = map[string]string{
	"docs/configure.md":    "slipway machine enroll -f examples/enroll.yaml --yes",
	"docs/decommission.md": "slipway machine enroll -f examples/enroll.yaml --yes",
	"docs/runs.md":         "export SLIPWAY_SECRET_BMC=" + rack.BMCPassword + "\n" + serving,
	"docs/automation.md":   "export SLIPWAY_SECRET_BMC=" + rack.BMCPassword + "\n" + serving,
	"docs/serve.md":        "slipway list",
}

// scriptOf joins a page's blocks into a script that stops at the first line with another exit code than the page gives.
func scriptOf(page string) string {
	var script strings.Builder
	for _, block := range shellBlock.FindAllStringSubmatch(page, -1) {
		for line := range strings.Lines(strings.ReplaceAll(block[2], "\\\n", "")) {
			if line = strings.TrimSpace(line); block[1] != "" || line == "" {
				continue
			}
			want := "0"
			if code := exitsWith.FindStringSubmatch(line); code != nil {
				want = code[1]
			}
			fmt.Fprintf(&script, "%s\n[ $? = %s ] || { echo went wrong: %s; exit 1; }\n", line, want, text.Shell(line))
		}
	}
	return script.String()
}

// Each page gets a sandbox and a terminal of its own, at which every plan is approved.
func TestRealDocs(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)
	for path, page := range manual(t) {
		script := scriptOf(page)
		if script == "" {
			continue
		}
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			sh := harness.NewShell(t)
			for _, name := range programs {
				found, err := exec.LookPath(name)
				require.NoError(t, err)
				require.NoError(t, os.Symlink(found, filepath.Join(sh.Dir, name)))
			}
			require.NoError(t, os.Symlink(example(t, ""), filepath.Join(sh.Dir, "examples")))
			require.NoError(t, os.Symlink(self, filepath.Join(sh.Dir, "slipway")))
			script = "set -o pipefail; trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT\n" + rehearsing + "\n" + assumed[path] + "\n" + strings.ReplaceAll(script, "/tmp/", sh.Dir+"/")

			terminal, tty, err := pty.Open()
			require.NoError(t, err)
			defer func() { _ = terminal.Close() }()
			command := sh.With("PATH", sh.Dir, "TERM", "dumb").Program("bash", sh.File("page.sh", script))
			command.Stdin, command.Stdout, command.Stderr = tty, tty, tty
			process := sh.Launch(command)
			require.NoError(t, tty.Close())
			go func() { _, _ = io.Copy(&process.Stderr, terminal) }()
			answered := 0
			harness.Eventually(t, "the page has been run", func() bool {
				if answered < strings.Count(process.Stderr.String(), "Go ahead?") {
					answered++
					_, _ = terminal.WriteString("y\n")
				}
				return process.Exited()
			})
			process.Wait().Expect(0)
		})
	}
}

//go:build real

package testsuite_test

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

func TestRealTemporalCLI(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell().With("SLIPWAY_SECRET_BMC", rack.BMCPassword)
	startServe(sh)
	sh = sh.Source(sh.Run("env").Expect(0).Stdout)
	temporal := func(args ...string) harness.Result {
		return sh.StartProgram("temporal", append([]string{"workflow"}, args...)...).Wait()
	}
	start := func(id, file string) {
		temporal("start", "--task-queue", api.TaskQueue, "--type", api.EnrollMachine, "--workflow-id", id, "--input-file", file).Expect(0)
	}
	status := func(id string) api.Report { return sh.Run("status", id, "--json").Expect(0).Report() }

	bare := harness.NewShell(t).With("TEMPORAL_ADDRESS", sh.Env["TEMPORAL_ADDRESS"])
	assert.NotZero(t, bare.StartProgram("temporal", "workflow", "list").Wait().Code, "the bare address lets the CLI in")
	temporal("list").Expect(0)

	valid, err := os.ReadFile(example(t, "enroll.json"))
	require.NoError(t, err)
	with := func(field string) string {
		return sh.File("input.json", strings.Replace(string(valid), "{", "{"+field+",", 1))
	}
	start("misspelt", with(`"dry_rn": true`))
	sh.Run("resume", "misspelt").Expect(api.ExitInvalid, `did you mean "dry_run"?`)
	assert.Empty(t, w.Writes(0))

	start("any id: at all", with(`"require_approval": true`))
	harness.Eventually(t, "the run waits for approval", func() bool { return status("any id: at all").Waiting != nil })
	start("second", example(t, "enroll.json"))
	sh.Run("resume", "second").Expect(api.ExitBusy, "held by run any id: at all")

	approval, err := json.Marshal(api.Approval{PlanHash: status("any id: at all").PlanHash})
	require.NoError(t, err)
	temporal("update", "execute", "--workflow-id", "any id: at all", "--name", api.UpdateApprove, "--input", string(approval)).Expect(0)
	assert.Contains(t, temporal("result", "--workflow-id", "any id: at all").Expect(0).Stdout, `"outcome":"done"`)
	assertEnrolled(w, 2)

	// A command has left this run, on a task queue of its own.
	stickEnrollment(w, sh)
	assert.Contains(t, temporal("query", "--workflow-id", enrollID, "--name", api.QueryReport).Expect(0).Stdout, `"outcome":"stuck"`)
	temporal("update", "execute", "--workflow-id", enrollID, "--name", api.UpdateRetry).Expect(0)
	untilOutcome(sh, enrollID, api.Done)
	assert.Contains(t, status(enrollID).Orders[0].By, "temporal-cli")
}

// openBrowser starts Chromium, which reaches nothing but loopback.
func openBrowser(t *testing.T) context.Context {
	path, err := exec.LookPath("chromium")
	require.NoError(t, err)
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.WindowSize(1400, 1000),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP site.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.WSURLReadTimeout(harness.Patience))
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewContext(ctx, chromedp.WithErrorf(func(string, ...any) {}))
	t.Cleanup(stop)
	require.NoError(t, chromedp.Run(ctx))
	return ctx
}

// pageShows opens a page and waits for words on it.
func pageShows(browser context.Context, t *testing.T, url string, words ...string) string {
	require.NoError(t, chromedp.Run(browser, chromedp.Navigate(url)))
	return shows(browser, t, words...)
}

// shows waits for words on the open page, and returns all its text. The UI shows Markdown in frames.
func shows(browser context.Context, t *testing.T, words ...string) (shown string) {
	const allText = `[document, ...[...document.querySelectorAll("iframe")].map(f => f.contentDocument)].map(d => d?.body?.textContent ?? "").join(" ")`
	defer func() {
		if t.Failed() {
			t.Logf("the page shows: %s", strings.Join(strings.Fields(shown), " "))
		}
	}()
	// The UI asks for a run's details only once, and on a loaded machine may end up with none.
	const reloadAfter = 30 * time.Second
	loaded := time.Now()
	for _, wanted := range words {
		harness.Eventually(t, "the page shows "+wanted, func() bool {
			if time.Since(loaded) > reloadAfter {
				require.NoError(t, chromedp.Run(browser, chromedp.Reload()))
				loaded = time.Now()
			}
			return chromedp.Run(browser, chromedp.Evaluate(allText, &shown)) == nil && strings.Contains(shown, wanted)
		})
	}
	return shown
}

func TestRealWebUI(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	startServe(sh)
	command := hangEnrollment(w, sh)
	link := uiLink(t, command).String()
	printed := link + "?" + tokenLink(sh).RawQuery
	browser := openBrowser(t)

	pageShows(browser, t, link, "needs its token")
	pageShows(browser, t, printed, "EnrollMachine")
	var address string
	require.NoError(t, chromedp.Run(browser, chromedp.Location(&address)))
	assert.NotContains(t, address, "token")
	pageShows(browser, t, link+"/user-metadata", "Waiting for node01 to finish commissioning", "Add node01 to MAAS: done", "Commission node01: running")
	pageShows(browser, t, link+"/timeline", "Add node01 to MAAS", "Wait for node01 to finish commissioning")
	w.MAAS.SetFaults(1, maas.Faults{})
	command.Wait().Expect(0)
	pageShows(browser, t, link+"/history", `"outcome": "done"`)
}

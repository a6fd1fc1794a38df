//go:build real

package testsuite_test

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/testsuite/harness"
	"github.com/slipway-dev/slipway/worker/webui"
)

// untilTrue evaluates a script on the open page until it gives true.
func untilTrue(browser context.Context, t *testing.T, script string) {
	t.Helper()
	harness.Eventually(t, script, func() (done bool) { return chromedp.Run(browser, chromedp.Evaluate(script, &done)) == nil && done })
}

// press clicks what is visible and enabled, and begins with these words.
func press(browser context.Context, t *testing.T, selector, words string) {
	t.Helper()
	untilTrue(browser, t, fmt.Sprintf(`{
		const found = [...document.querySelectorAll(%q)].find(e => e.checkVisibility() && !e.disabled && e.textContent.trim().startsWith(%q));
		found?.click(); !!found }`, selector, words))
}

// fillIn types into a JSON editor, which hands its text on when it loses the focus.
func fillIn(browser context.Context, t *testing.T, within, text string) {
	t.Helper()
	editor := fmt.Sprintf("document.querySelector(%q)", within+" .cm-content[contenteditable=true]")
	untilTrue(browser, t, editor+"?.focus(); document.activeElement === "+editor)
	require.NoError(t, chromedp.Run(browser, input.InsertText(text)))
	untilTrue(browser, t, fmt.Sprintf("%s.textContent === %q", editor, text))
	untilTrue(browser, t, editor+".blur(); true")
}

func updateInUI(browser context.Context, t *testing.T, name, data string) {
	// The page has this dialog twice.
	const dialog = "#update-confirmation-modal[open]"
	press(browser, t, "button", "More Actions")
	press(browser, t, "[role=menuitem]", "Send an Update")
	press(browser, t, dialog+" [data-testid^=update-select]", "")
	press(browser, t, dialog+" [role=menuitem], "+dialog+" [role=option]", name)
	if data != "" {
		fillIn(browser, t, dialog, data)
	}
	press(browser, t, dialog+" button", "Submit")
}

func TestRealWebUIFinishesRunsThatOthersBegan(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell().With("SLIPWAY_USER", "ada@bastion")
	startServe(sh)
	for i, name := range []string{"node02", "node03", "node04"} {
		w.MAAS.Seed(maas.Seed{Server: i + 2, Status: maas.Ready, Hostname: name})
	}
	sh.Run("fleet", "decommission", "-f", sh.File("old.txt", "node02\nnode03\n"), "--yes").Expect(0)
	stickEnrollment(w, sh)
	link := tokenLink(sh)
	runs := "http://" + link.Host + "/namespaces/default/workflows"
	browser := openBrowser(t)
	pageShows(browser, t, link.String(), enrollID)

	const removal = "from-the-ui"
	form := url.Values{"workflowId": {removal}, "taskQueue": {api.TaskQueue}, "workflowType": {api.DecommissionMachine}}
	pageShows(browser, t, runs+"/start-workflow?"+form.Encode(), "Start Workflow")
	fillIn(browser, t, "main", `{"machine": "node04", "require_approval": true}`)
	press(browser, t, "[data-testid=start-workflow-button]", "")
	harness.Eventually(t, "the run waits for approval", func() bool { return sh.Run("status", removal, "--json").Report().Waiting != nil })

	pageShows(browser, t, runs, removal, enrollID, "run-fleet/decommission-old")
	var rows []string
	require.NoError(t, chromedp.Run(browser, chromedp.Evaluate(`[...document.querySelectorAll("tbody tr")].map(r => r.innerText)`, &rows)))
	assert.Len(t, rows, 5, "a fleet, its two machines and two more runs")
	for _, row := range rows {
		assert.Equal(t, strings.Contains(row, enrollID), strings.Contains(row, string(api.Stuck)), row)
	}
	if path := os.Getenv("SLIPWAY_SCREENSHOT"); path != "" {
		var picture []byte
		require.NoError(t, chromedp.Run(browser, chromedp.EmulateViewport(1700, 580), chromedp.CaptureScreenshot(&picture), chromedp.EmulateReset()))
		require.NoError(t, os.WriteFile(path, picture, 0o600))
	}

	plan := statusOf(sh, removal).PlanHash
	pageShows(browser, t, uiLink(t, sh.Start("status", removal)).String()+"/user-metadata", plan)
	updateInUI(browser, t, api.UpdateApprove, `"`+plan+`"`)
	untilOutcome(sh, removal, api.Done)
	assert.Len(t, w.MAAS.Deleted(), 3)
	assert.Equal(t, api.People{StartedBy: webui.Identity, ApprovedBy: webui.Identity}, statusOf(sh, removal).People)

	pageShows(browser, t, uiLink(t, sh.Start("status", enrollID)).String()+"/user-metadata", string(api.CommissioningFailed))
	updateInUI(browser, t, api.UpdateRetry, "")
	untilOutcome(sh, enrollID, api.Done)
	assert.Equal(t, maas.Ready, row(w, "node01").Status)
}

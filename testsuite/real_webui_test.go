//go:build real

package testsuite_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

func TestRealWebUIIsLockedFiltersAndShowsText(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	startServe(sh)
	link := tokenLink(sh)
	base := "http://" + link.Host
	w.MAAS.Seed(maas.Seed{Server: 2, Status: maas.Ready, Hostname: "node02"})
	sh.Run("machine", "decommission", "node02", "--yes").Expect(0)
	stickWithWords(w, sh, markup)
	page := uiLink(t, sh.Start("status", enrollID)).String()
	terminate := base + "/api/v1/namespaces/default/workflows/" + url.PathEscape(enrollID) + "/terminate"

	site := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(reply, `<!doctype html><a id="token" href="%s">another site</a> <a id="bare" href="%s">bare</a>
			<form method="post" action="%s"><button>go</button></form>`, link, page, terminate)
	}))
	t.Cleanup(site.Close)
	browser := openBrowser(t)
	click := func(from, selector string, words ...string) {
		pageShows(browser, t, from, "another site")
		require.NoError(t, chromedp.Run(browser, chromedp.Evaluate(fmt.Sprintf(`document.querySelector(%q).click()`, selector), nil)))
		shows(browser, t, words...)
	}

	// A link with the token opens the UI even from another site, such as a chat room.
	click(strings.Replace(site.URL, "127.0.0.1", "site.test", 1), "#token", enrollID)
	// Another port of this host gets the cookie sent along, and must be refused all the same.
	click(site.URL, "#bare", "refuses requests from other sites")
	click(site.URL, "button", "refuses requests from other sites")
	assert.Equal(t, api.Stuck, sh.Run("status", enrollID, "--json").Report().Outcome)
	pageShows(browser, t, strings.Replace(link.String(), "127.0.0.1", "site.test", 1), "answers only as")

	const removal = "decommission-machine/node02"
	for query, ids := range map[string][2]string{
		api.SearchOutcome + `="stuck"`:                   {enrollID, removal},
		api.SearchResource + `="node02"`:                 {removal, enrollID},
		`WorkflowType="` + api.DecommissionMachine + `"`: {removal, enrollID},
	} {
		assert.NotContains(t, pageShows(browser, t, base+"/namespaces/default/workflows?query="+url.QueryEscape(query), ids[0]), ids[1], query)
	}

	// The renderer curls quotes, and changes nothing else.
	pageShows(browser, t, page+"/user-metadata", strings.Split(markup, `"`)...)
	var live int
	require.NoError(t, chromedp.Run(browser, chromedp.Evaluate(
		`[...document.querySelectorAll("iframe")].flatMap(f => [...f.contentDocument.querySelectorAll("main a, main img, main .math")]).length`, &live)))
	assert.Zero(t, live)

	// The UI's own pages can still change a run.
	var status int
	require.NoError(t, chromedp.Run(browser, chromedp.Evaluate(
		fmt.Sprintf(`{const r = new XMLHttpRequest(); r.open("POST", %q, false); r.send("{}"); r.status}`, terminate), &status)))
	assert.Equal(t, http.StatusOK, status)
	harness.Eventually(t, "the run is terminated", func() bool { return len(found(sh, "--open")) == 0 })
}

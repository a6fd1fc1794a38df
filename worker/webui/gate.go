package webui

import (
	"crypto/subtle"
	"html/template"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/api"
)

// TokenParameter is the query parameter that carries the token in a link.
const TokenParameter = "token"

// landing gives the list of runs a column for slipway's outcome, unless the user has chosen columns.
// To Temporal a stuck run is running like any other. The UI keeps its columns in the browser alone.
var landing = template.Must(template.New("").Parse(`<!doctype html><script>
const key = "namespace-workflow-table-columns", columns = JSON.parse(localStorage.getItem(key)) ?? {};
columns[{{.}}] ??= ["Status", "` + api.SearchOutcome + `", "Workflow ID", "Type", "Start", "End"].map(label => ({label}));
localStorage.setItem(key, JSON.stringify(columns));
</script>`))

// gate lets a request through only if it is for this machine, from the UI's own pages, with the token.
type gate struct {
	token, cookie, namespace string
	next                     http.Handler
}

func (g *gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Referrer-Policy", "same-origin")
	cookies := r.CookiesNamed(g.cookie)
	switch {
	case !isLoopbackName(r.Host):
		http.Error(w, "The Web UI answers only as 127.0.0.1 or localhost.", http.StatusForbidden)
	case r.Method == http.MethodGet && g.opens(r.URL.Query().Get(TokenParameter)):
		g.admit(w, r)
	case isForeign(r):
		http.Error(w, "The Web UI refuses requests from other sites. Paste the link into the address bar.", http.StatusForbidden)
	case !slices.ContainsFunc(cookies, func(c *http.Cookie) bool { return g.opens(c.Value) }):
		http.Error(w, "The Web UI needs its token. Open the link that `slipway ui` prints.", http.StatusUnauthorized)
	default:
		g.next.ServeHTTP(w, r)
	}
}

func (g *gate) opens(token string) bool {
	return subtle.ConstantTimeCompare([]byte(token), []byte(g.token)) == 1
}

// admit trades the token for a cookie, and takes it out of the address bar.
func (g *gate) admit(w http.ResponseWriter, r *http.Request) {
	http.SetCookie(w, &http.Cookie{Name: g.cookie, Value: g.token, Path: "/", HttpOnly: true, SameSite: http.SameSiteStrictMode})
	w.Header().Set("Cache-Control", "no-store")
	query := r.URL.Query()
	query.Del(TokenParameter)
	// With its host, so that a path like //other.example cannot lead away.
	page := url.URL{Scheme: "http", Host: r.Host, Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: query.Encode()}
	if inBrowser := r.Header.Get("Sec-Fetch-Mode") != ""; inBrowser || isForeign(r) {
		// After a redirect the request could still count as another site's. After a refresh it is this page's.
		w.Header().Set("Refresh", "0; url="+page.String())
		w.Header().Set("Content-Type", "text/html")
		_ = landing.Execute(w, g.namespace) // it fails only if the browser has gone
		return
	}
	http.Redirect(w, r, page.String(), http.StatusSeeOther)
}

// isLoopbackName stops a site that points its own name at this machine. Any port will do, for the sake of SSH tunnels.
func isLoopbackName(host string) bool {
	return slices.Contains([]string{"127.0.0.1", "::1", "localhost"}, strings.ToLower((&url.URL{Host: host}).Hostname()))
}

// isForeign is true for a request that another site made. Another port of this machine is another site.
func isForeign(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	return origin != "" && origin != "http://"+r.Host || !slices.Contains([]string{"", "none", "same-origin"}, r.Header.Get("Sec-Fetch-Site"))
}

package maas

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// TestRecordings puts every recorded request to the simulator, and compares the replies.
func TestRecordings(t *testing.T) {
	files, err := filepath.Glob("testdata/*.json.gz")
	require.NoError(t, err)
	require.Len(t, files, 40)
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".json.gz")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			t.Logf("compared %d exchanges", newReplay(t).play(name))
		})
	}
}

// replay is a simulator whose machines move only when a recording needs them to.
type replay struct {
	*Server
	t   *testing.T
	who *account
	ids map[ref]string
	// systemIDs are the recorded ones by hostname. The simulator's rows are given them.
	systemIDs map[string]string
}

func (r *replay) play(name string) (compared int) {
	scene, exchanges := scenes[name], loadRecording(r.t, name)
	if scene.follows != "" {
		r.play(scene.follows)
	}
	r.prepare(exchanges)
	for i, e := range exchanges {
		ignored, skip := leftOutOf(name, i)
		if skip {
			continue
		}
		r.who = r.admin
		// Whoever made direct calls waited for the machines between them.
		if e.By == "direct" && !slices.Contains(scene.hurried, i) {
			r.settle()
		}
		if act := scene.before[i]; act != nil {
			act(r)
		}
		// A read is repeated as the machine moves on, until it matches.
		c := r.compare(e, ignored)
		closest := c.differences
		for len(c.differences) > 0 && e.isRead() && r.move(c.about) {
			if c = r.compare(e, ignored); len(c.differences) < len(closest) {
				closest = c.differences
			}
		}
		if len(c.differences) > 0 {
			r.t.Errorf("%s %d: %s %s\n\t%s", name, i, e.Method, e.Path, strings.Join(closest, "\n\t"))
		}
		r.ids = c.ids
		compared++
	}
	return compared
}

func (r *replay) compare(e exchange, ignored map[string]bool) *comparison {
	c := &comparison{ids: maps.Clone(r.ids), ignored: ignored, about: e.Path}
	for _, m := range nodesIn(e.Body) {
		c.about += " " + at[string](m, "system_id")
	}
	if at[[]value](e.Body, "events") != nil {
		r.compareEvents(c, e)
		return c
	}
	got := r.send(e.Method, r.translatePath(e.Path), r.translateForm(e.Form))
	c.values("status", float64(e.Status), float64(got.Status))
	c.values("Retry-After", e.RetryAfter, got.RetryAfter)
	if e.Status >= 400 && e.Body != "" {
		c.values("Content-Type", mediaOf(e), mediaOf(got))
	}
	c.values("body", e.Body, got.Body)
	return c
}

// move takes the machine whose system ID is in the text one step on.
func (r *replay) move(about string) bool {
	defer r.lock()()
	n := first(r.allNodes(), func(n *node) bool { return strings.Contains(about, n.id) })
	return n != nil && (r.advance(n) || r.runErrand(n))
}

// settle lets every machine finish its phase. MAAS does not poll a BMC meanwhile.
func (r *replay) settle() {
	defer r.lock()()
	for slices.ContainsFunc(r.allNodes(), r.advance) {
		continue
	}
}

func (r *replay) send(method, path string, f url.Values) exchange {
	request := httptest.NewRequestWithContext(r.t.Context(), method, path, strings.NewReader(f.Encode()))
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Authorization", fmt.Sprintf(
		`OAuth oauth_signature_method="PLAINTEXT", oauth_consumer_key=%q, oauth_token=%q, oauth_signature="%%26%s", oauth_timestamp="%d", oauth_nonce=%q`,
		r.who.consumer, r.who.token, r.who.secret, time.Now().Unix(), randomText(20)))
	w := httptest.NewRecorder()
	r.Handler().ServeHTTP(w, request)

	text := r.giveRecordedIDs().Replace(w.Body.String())
	got := exchange{Status: w.Code, ContentType: w.Header().Get("Content-Type"), RetryAfter: w.Header().Get("Retry-After"), Body: text}
	if mediaOf(got) == jsonMedia {
		require.NoError(r.t, json.Unmarshal([]byte(text), &got.Body))
	}
	return got
}

func (r *replay) giveRecordedIDs() *strings.Replacer {
	defer r.lock()()
	var pairs []string
	for _, n := range r.allNodes() {
		if id := r.systemIDs[n.hostname]; id != "" && id != n.id {
			pairs = append(pairs, n.id, id)
			r.edit(n, func() { n.id = id })
		}
	}
	return strings.NewReplacer(pairs...)
}

var (
	idInPath = regexp.MustCompile(`[a-z-]+/\d+\b`)
	// tables says which table an ID belongs to, by the word before it in a path or by its parameter.
	tables = map[string]string{
		"interfaces": "nic", "parents": "nic", "blockdevices": "disk", "block_devices": "disk", "partition": "partition", "partitions": "partition",
		"volume-group": "group", "subnets": "subnet", "subnet": "subnet", "vlan": "vlan", "id": "link", "link_id": "link",
	}
)

func (r *replay) translate(word, id string) string { return cmp.Or(r.ids[ref{tables[word], id}], id) }

func (r *replay) translatePath(path string) string {
	return idInPath.ReplaceAllStringFunc(path, func(part string) string {
		word, id, _ := strings.Cut(part, "/")
		return word + "/" + r.translate(word, id)
	})
}

func (r *replay) translateForm(f url.Values) url.Values {
	out := url.Values{}
	for key, values := range f {
		out[key] = each(values, func(id string) string { return r.translate(key, id) })
	}
	return out
}

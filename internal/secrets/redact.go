package secrets

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/slipway-dev/slipway/api"
)

const (
	mask = "[redacted]"
	// maxHeard bounds what a long wait remembers.
	maxHeard = 1024
)

var anyURL = regexp.MustCompile(`[A-Za-z][A-Za-z0-9+.-]*://[^\s"'<>]+`)

// Redactor hides known secrets in text.
type Redactor struct {
	mu     sync.Mutex
	values []string
	heard  []string
}

// Hide adds values, each also in the encodings in which a server may echo it.
func (r *Redactor) Hide(values ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, value := range values {
		if strings.TrimSpace(value) == "" {
			continue
		}
		quoted, _ := json.Marshal(value) // a string always encodes
		r.values = append(r.values, value, url.QueryEscape(value), url.PathEscape(value),
			string(quoted[1:len(quoted)-1]), base64.StdEncoding.EncodeToString([]byte(value)))
	}
	// Longest first, so that one secret inside another leaves no remainder.
	slices.SortFunc(r.values, func(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b)) })
	r.values = slices.Compact(r.values)
}

// Hear notes what a system said, so that Screen can tell a quotation of it from slipway's own words.
func (r *Redactor) Hear(said string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if said != "" && !slices.Contains(r.heard, said) {
		r.heard = append(r.heard[max(len(r.heard)+1-maxHeard, 0):], said)
	}
}

// Redact takes the hidden values out of a text that is all another system's.
func (r *Redactor) Redact(said string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.cut(said, place.isEcho)
}

// Screen takes the hidden values out of slipway's own text, which may quote a system.
// A value that could be an ordinary word goes only where the text repeats what was heard.
func (r *Redactor) Screen(own string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.cut(own, func(p place) bool {
		return !couldBeWording(p.value) || p.isApart() && slices.ContainsFunc(r.heard, p.quotes)
	})
}

// cut judges every place in the text as it came, so that one mask does not change the verdict on its neighbour.
func (r *Redactor) cut(text string, isSecret func(place) bool) string {
	hidden := make([]bool, len(text))
	hide := func(p place) {
		for i := range len(p.value) {
			hidden[len(p.before)+i] = true
		}
	}
	for _, value := range r.values {
		for p := range placesOf(value, text) {
			if isSecret(p) {
				hide(p)
			}
		}
	}
	// A system may hold URLs that no input of slipway's has brought.
	for _, address := range anyURL.FindAllString(text, -1) {
		for _, credential := range api.URL(address).Credentials() {
			start := strings.Index(address, "://")
			start += strings.Index(address[start:], credential)
			for p := range placesOf(address, text) {
				hide(place{before: text[:len(p.before)+max(start, 0)], value: credential})
			}
		}
	}
	var out strings.Builder
	for i := range len(text) {
		switch {
		case !hidden[i]:
			out.WriteByte(text[i])
		case i == 0 || !hidden[i-1]:
			out.WriteString(mask)
		}
	}
	return out.String()
}

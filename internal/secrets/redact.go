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
)

const (
	mask = "[redacted]"
	// A value shorter than this is hidden only as a whole word: the password
	// "no" must not turn "node01" into a riddle that gives it away.
	wordLength = 6
)

// Redactor hides known secrets in text that came from another system.
type Redactor struct {
	mu     sync.Mutex
	values []string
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

// Redact returns s without the hidden values.
func (r *Redactor) Redact(s string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, value := range r.values {
		if !strings.Contains(s, value) {
			continue
		}
		word, err := regexp.Compile(`(^|[^\pL\pN])` + regexp.QuoteMeta(value) + `($|[^\pL\pN])`)
		if len(value) >= wordLength || err != nil {
			s = strings.ReplaceAll(s, value, mask)
			continue
		}
		// Twice, because neighbours share the character between them.
		for range 2 {
			s = word.ReplaceAllString(s, "${1}"+mask+"${2}")
		}
	}
	return s
}

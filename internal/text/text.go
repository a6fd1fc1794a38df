// Package text holds the small pieces that messages for people are made of.
package text

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"mvdan.cc/sh/v3/syntax"
)

// Nearest returns up to n of the known names, the closest to name first.
func Nearest(name string, known []string, n int) []string {
	sorted := slices.Clone(known)
	slices.SortStableFunc(sorted, func(a, b string) int { return cmp.Compare(distance(name, a), distance(name, b)) })
	return sorted[:min(n, len(sorted))]
}

// Near reports whether name could be a slip of the hand for known.
func Near(name, known string) bool {
	name, known = strings.ToLower(name), strings.ToLower(known)
	if len(name) >= 3 && len(known) >= 3 && (strings.Contains(known, name) || strings.Contains(name, known)) {
		return true
	}
	return distance(name, known) <= max(2, len(known)/3)
}

// Suggest offers the known name that was probably meant, or else lists them.
func Suggest(name string, known []string) string {
	if len(known) == 0 {
		return "there is none to choose from"
	}
	nearest := Nearest(name, known, len(known))
	if i := slices.IndexFunc(nearest, func(k string) bool { return Near(name, k) }); i >= 0 {
		return fmt.Sprintf("did you mean %q?", nearest[i])
	}
	return "choose from " + Few(nearest, 12)
}

// SuggestNode offers only nodes whose names have the same stem. A name that is merely
// the nearest, as w-1 is to nomad-1, belongs to a node that the user did not mean at all.
func SuggestNode(name string, known []string) string {
	stem := func(name string) string { return strings.TrimRight(name, "0123456789-_.") }
	alike := slices.DeleteFunc(slices.Clone(known), func(k string) bool {
		return distance(stem(name), stem(k)) > min(len(stem(name)), len(stem(k)))/3+min(len(stem(k))/4, 1)
	})
	if len(alike) == 0 {
		return "`slipway machine list` shows which system and connection each node is in"
	}
	return "the nearest names are " + Few(Nearest(name, alike, 3), 3)
}

func distance(a, b string) int {
	return levenshtein.ComputeDistance(strings.ToLower(a), strings.ToLower(b))
}

// Few lists the first n items and counts the rest.
func Few(items []string, n int) string {
	return FewOf(items[:min(n, len(items))], len(items))
}

// FewOf is Few for a caller that has only the first of total items.
func FewOf(first []string, total int) string {
	if len(first) >= total {
		return strings.Join(first, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(first, ", "), total-len(first))
}

// Count writes a number with its noun: "1 disk", "2 disks".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Clip shortens s to at most n characters.
func Clip(s string, n int) string {
	runes := []rune(s)
	if len(runes) <= n {
		return s
	}
	return string(runes[:max(n-1, 0)]) + "…"
}

// Line makes s one inert line for a terminal: line breaks become spaces and
// other control characters are spelt out.
func Line(s string) string {
	var line strings.Builder
	for _, r := range s {
		switch {
		case r == '\n' || r == '\t':
			line.WriteByte(' ')
		case steers(r):
			line.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		default:
			line.WriteRune(r)
		}
	}
	return line.String()
}

var (
	listMark = regexp.MustCompile(`^(\d*)([-+:]|[.)] )`)
	// lookalikes keeps an address from becoming a link, and a flag from getting a dash. The rest of such punctuation is left easy to read.
	lookalikes = strings.NewReplacer("://", `\://`, "--", `\-\-`, "...", `\.\.\.`)
)

// Markdown makes s one line that Markdown shows as it is.
func Markdown(s string) string {
	var escaped strings.Builder
	for _, r := range strings.TrimSpace(Line(s)) {
		if strings.ContainsRune("\\`*_[]<>|~&#!$", r) {
			escaped.WriteByte('\\')
		}
		escaped.WriteRune(r)
	}
	return lookalikes.Replace(listMark.ReplaceAllString(escaped.String(), `$1\$2`))
}

// Shell quotes s as one argument for a POSIX shell, if it needs it.
func Shell(s string) string {
	// The library has a script's first word in mind. In an argument = is harmless, and at a prompt ! is not.
	probe := strings.NewReplacer("=", "_", "!", "$").Replace(s)
	if quoted, err := syntax.Quote(probe, syntax.LangPOSIX); err == nil && quoted == probe {
		return s
	}
	// The library's own quoting refuses a line break, and may choose double quotes, in which ! still acts.
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// Digest is a short fingerprint of some texts, in their order.
func Digest(texts ...string) string {
	hash := sha256.New()
	for _, text := range texts {
		_, _ = hash.Write(append([]byte(text), 0)) // a hash accepts every write
	}
	return hex.EncodeToString(hash.Sum(nil)[:8])
}

package secrets

import (
	"iter"
	"regexp"
	"slices"
	"strings"
)

// A secret may be an ordinary word. Cutting it out of a sentence that only
// happens to have that word would spoil the sentence, and give the secret away.

const (
	// wordLength is that below which a value is hidden only as a whole word: "no" is also in "node01".
	wordLength = 6
	// reach is how far from a value its neighbours are looked for.
	reach = 64
)

var (
	wording = regexp.MustCompile(`^([A-Za-z _-]{1,16}|\d{1,10})$`)
	// wordStart also follows an escape, as in %3Dno, and a one-letter flag, as in -Pno.
	wordStart = regexp.MustCompile(`(^|[^\pL\pN]|%[[:xdigit:]]{2}|\\[nrt]|(^|\s)-[A-Z])$`)
	wordEnd   = regexp.MustCompile(`^($|[^\pL\pN])`)
	lastWord  = regexp.MustCompile(`([\pL\pN]*)[^\pL\pN]*$`)
	firstWord = regexp.MustCompile(`^[^\pL\pN]*([\pL\pN]*)`)
	goesOn    = regexp.MustCompile(`^ \pL`)
	// announced is what comes before a value: a flag, a sign or a quote, or a word such as "password".
	announced = regexp.MustCompile(`(?i)(\S|=\s*|(^|\s)--?[\w-]+\s+|(pass|pwd|token|secret|key|credential|bearer|login)\w*\W+((is|was)\s+)?)$`)

	// smallWords are those that any sentence may have.
	smallWords = strings.Fields(`a all an and any are as at be but by can for from has have if in is it its no none not of off on one or the this to up was with yes`)
)

// couldBeWording reports whether slipway's own sentences could have the value by chance.
func couldBeWording(value string) bool { return len(value) < wordLength || wording.MatchString(value) }

// place is where a text has a value.
type place struct{ before, value, after string }

func placesOf(value, text string) iter.Seq[place] {
	return func(yield func(place) bool) {
		for from := 0; ; from++ {
			found := strings.Index(text[from:], value)
			if from += found; found < 0 || !yield(place{text[:from], value, text[from+len(value):]}) {
				return
			}
		}
	}
}

func (p place) left() string  { return p.before[max(len(p.before)-reach, 0):] }
func (p place) right() string { return p.after[:min(len(p.after), reach)] }

// isApart is false for a short value inside a longer word.
func (p place) isApart() bool {
	return len(p.value) >= wordLength || wordStart.MatchString(p.left()) && wordEnd.MatchString(p.right())
}

// isEcho reports whether a system's text may be repeating the secret here, as "no space left" is not.
func (p place) isEcho() bool {
	prose := slices.Contains(smallWords, strings.ToLower(p.value)) && goesOn.MatchString(p.right()) && !announced.MatchString(p.left())
	return p.isApart() && !prose
}

// quotes reports whether this place repeats an echo in what a system said. One
// neighbour is enough, since a quotation may be clipped, escaped or decoded.
func (p place) quotes(said string) bool {
	same := func(word *regexp.Regexp, a, b string) bool {
		found := word.FindStringSubmatch(a)[1]
		return found != "" && found == word.FindStringSubmatch(b)[1]
	}
	for echo := range placesOf(p.value, said) {
		// The value may be all that was said, or all of one string in JSON.
		alone := strings.TrimSpace(said) == p.value || strings.HasSuffix(echo.before, `"`) && strings.HasPrefix(echo.after, `"`)
		if echo.isEcho() && (same(lastWord, p.left(), echo.left()) || same(firstWord, p.right(), echo.right()) || alone && !goesOn.MatchString(p.right())) {
			return true
		}
	}
	return false
}

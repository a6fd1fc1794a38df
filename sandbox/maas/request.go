package maas

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// request is one authenticated call.
type request struct {
	form
	who *account
	// ids are the path's variable parts, in order.
	ids []string
	// node is the node that the path names, if it names one.
	node *node
	// postCommit talks to the BMC once the change is committed and the reply is
	// drafted. Its error replaces the reply and rolls nothing back.
	postCommit func() error
}

func (r *request) afterCommit() error {
	if r.postCommit == nil {
		return nil
	}
	return r.postCommit()
}

// form holds a call's parameters and reads them as Django does.
type form url.Values

func (f form) has(key string) bool { return len(f[key]) > 0 }

// get returns the last value of a repeated key.
func (f form) get(key string) string {
	if !f.has(key) {
		return ""
	}
	return f[key][len(f[key])-1]
}

// set copies a parameter that was sent, even an empty one.
func (f form) set(key string, field *string) {
	if f.has(key) {
		*field = strings.TrimSpace(f.get(key))
	}
}

func (f form) flag(key string) bool {
	return !slices.Contains([]string{"", "0", "false", "no", "off"}, strings.ToLower(f.get(key)))
}

func (f form) commaList(key string) []string {
	return strings.FieldsFunc(f.get(key), func(r rune) bool { return r == ',' || r == ' ' })
}

func (f form) mandatory(key string) (string, error) {
	if !f.has(key) {
		return "", badRequest("No provided %s!", key)
	}
	return f.get(key), nil
}

// number returns 0 for a parameter that is absent or empty.
func (f form) number(p problems, key string, least int) int {
	if f.get(key) == "" {
		return 0
	}
	n, err := strconv.Atoi(f.get(key))
	if err != nil {
		p.add(key, "Enter a whole number.")
	} else if n < least {
		p.add(key, "Ensure this value is greater than or equal to %d.", least)
	}
	return n
}

// choice returns fallback for a parameter that is absent or empty. Without a
// fallback the parameter is required.
func (f form) choice(p problems, key, fallback string, choices ...string) string {
	value := f.get(key)
	switch {
	case value == "" && fallback == "":
		p.add(key, required)
	case value == "":
		return fallback
	case !slices.Contains(choices, value):
		p.badChoice(key, value)
	}
	return value
}

// bytes reads a size with an optional decimal suffix, or returns 0 without one.
func (f form) bytes(p problems, key string, least, most int64) int64 {
	text := strings.ToUpper(f.get(key))
	if text == "" {
		return 0
	}
	unit := 1.0
	if power := strings.Index("KMGT", text[len(text)-1:]); power >= 0 {
		text, unit = text[:len(text)-1], []float64{1e3, 1e6, 1e9, 1e12}[power]
	}
	number, err := strconv.ParseFloat(text, 64)
	size := int64(number * unit)
	switch {
	case err != nil:
		p.add(key, "Enter a valid value.")
	case size < least:
		p.add(key, "Ensure this value is greater than or equal to %d.", least)
	case size > most:
		p.add(key, "Ensure this value is less than or equal to %d.", most)
	}
	return size
}

// isRef reports whether ref is a row's ID or its name.
func isRef(ref string, id int, name string) bool {
	return ref != "" && (ref == strconv.Itoa(id) || ref == name)
}

// withTag adds or removes a tag, and leaves the given list as it was.
func withTag(tags []string, tag string, present bool) []string {
	if present && slices.Contains(tags, tag) {
		return tags
	}
	tags = where(tags, func(t string) bool { return t != tag })
	if present {
		tags = append(tags, tag)
	}
	return tags
}

package replay_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

type object map[string]json.RawMessage

// prose are the fields that workflow code words for people. They must be there, but may say anything.
var prose = []string{"message", "hint", "summary", "details", "warnings", "leftovers", "for", "changes"}

type comparison struct {
	found        []string
	planReworded bool
}

// departures lists the stored fields that a replayed report lacks, or has another value for.
func departures(stored, replayed json.RawMessage) []string {
	var c comparison
	c.compare("report", stored, replayed)
	// The hash covers the words of the steps.
	return slices.DeleteFunc(c.found, func(found string) bool { return c.planReworded && strings.HasPrefix(found, "report.plan_hash was ") })
}

func (c *comparison) compare(path string, stored, replayed json.RawMessage) {
	var storedFields, replayedFields object
	var storedItems, replayedItems []json.RawMessage
	switch {
	case bytes.Equal(stored, replayed), string(stored) == "null":
	case json.Unmarshal(stored, &storedFields) == nil && json.Unmarshal(replayed, &replayedFields) == nil && storedFields != nil:
		c.compareFields(path, storedFields, replayedFields)
	case json.Unmarshal(stored, &storedItems) == nil && json.Unmarshal(replayed, &replayedItems) == nil && len(storedItems) == len(replayedItems) && len(storedItems) > 0:
		for i := range storedItems {
			c.compare(fmt.Sprintf("%s[%d]", path, i), storedItems[i], replayedItems[i])
		}
	default:
		c.found = append(c.found, fmt.Sprintf("%s was %s, and is %s", path, stored, replayed))
	}
}

func (c *comparison) compareFields(path string, stored, replayed object) {
	for _, name := range slices.Sorted(maps.Keys(stored)) {
		switch value, there := replayed[name]; {
		case !there:
			c.found = append(c.found, path+"."+name+" is gone")
		case !slices.Contains(prose, name):
			c.compare(path+"."+name, stored[name], value)
		case name == "summary" || name == "details":
			c.planReworded = c.planReworded || !bytes.Equal(stored[name], value)
		}
	}
}

func TestAReportMayGainFieldsAndBeReworded(t *testing.T) {
	const stored = `{"plan_hash":"a1","steps":[{"summary":"Wipe","state":"done"}],"error":{"message":"no"},"output":{"macs":[]}}`
	for name, c := range map[string]struct {
		edits []string
		want  []string
	}{
		"a new field":             {edits: []string{`"state"`, `"took":3,"state"`}},
		"a reworded message":      {edits: []string{`"no"`, `"never"`}},
		"a reworded plan":         {edits: []string{"Wipe", "Erase", "a1", "b2"}},
		"another hash of a plan":  {[]string{"a1", "b2"}, []string{`report.plan_hash was "a1", and is "b2"`}},
		"another value":           {[]string{"done", "failed"}, []string{`report.steps[0].state was "done", and is "failed"`}},
		"a renamed field":         {[]string{"macs", "addresses"}, []string{"report.output.macs is gone"}},
		"a renamed text":          {[]string{"message", "text"}, []string{"report.error.message is gone"}},
		"a longer list":           {[]string{"[]", "[1]"}, []string{"report.output.macs was [], and is [1]"}},
		"null for the empty list": {[]string{"[]", "null"}, []string{"report.output.macs was [], and is null"}},
	} {
		assert.ElementsMatch(t, c.want, departures([]byte(stored), []byte(strings.NewReplacer(c.edits...).Replace(stored))), name)
	}
}

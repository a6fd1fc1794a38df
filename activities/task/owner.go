package task

import (
	"net/url"
	"strings"
)

// Owner names a run in the marks that it leaves in a system.
type Owner struct {
	// Installation is the ID of the Temporal namespace, which is as far as locks reach.
	Installation string `json:"installation"`
	// Run is Temporal's run ID.
	Run string `json:"run"`
	// ID is the workflow ID.
	ID string `json:"id"`
}

const markPrefix = "slipway:"

// Mark is the owner as one word, for a description, a label or a drain's meta.
func (o Owner) Mark() string {
	return markPrefix + o.Installation + ":" + o.Run + ":" + strings.ReplaceAll(url.QueryEscape(o.ID), "%2F", "/")
}

// FindMark returns the owner of the first mark in a text.
func FindMark(text string) (Owner, bool) {
	for word := range strings.FieldsSeq(text) {
		rest, marked := strings.CutPrefix(word, markPrefix)
		if parts := strings.Split(rest, ":"); marked && len(parts) == 3 {
			if id, err := url.QueryUnescape(parts[2]); err == nil {
				return Owner{Installation: parts[0], Run: parts[1], ID: id}, true
			}
		}
	}
	return Owner{}, false
}

// Package memo moves an api.Memo in and out of Temporal's memo.
package memo

import (
	"encoding/json"

	commonpb "go.temporal.io/api/common/v1"

	"github.com/slipway-dev/slipway/api"
)

// Fields is a memo as Temporal keeps it: a JSON value for each key.
type Fields map[string]json.RawMessage

// Split gives each field of the memo its own key.
func Split(m api.Memo) (Fields, error) {
	whole, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	var fields Fields
	return fields, json.Unmarshal(whole, &fields)
}

// Read decodes a stored memo. A raw start may have put anything under these
// keys, so what does not fit is left empty.
func Read(stored *commonpb.Memo) api.Memo {
	fields := Fields{}
	for key, payload := range stored.GetFields() {
		if json.Valid(payload.GetData()) {
			fields[key] = payload.GetData()
		}
	}
	var m api.Memo
	if whole, err := json.Marshal(fields); err == nil {
		_ = json.Unmarshal(whole, &m)
	}
	return m
}

// Text returns the string under a key, or "".
func Text(stored *commonpb.Memo, key string) (text string) {
	_ = json.Unmarshal(stored.GetFields()[key].GetData(), &text)
	return text
}

package api

import (
	"encoding/json"
	"errors"
)

// Secret refers to a secret value without holding it in readable form.
// Exactly one of Name and Sealed is set.
type Secret struct {
	Name   string `json:"secret,omitempty" jsonschema:"The worker reads the value from SLIPWAY_SECRET_<NAME> or its secrets directory."`
	Sealed string `json:"sealed,omitempty" jsonschema:"The value, encrypted by slipway seal."`

	// plain is a value from a user's file, on its way to being sealed.
	plain string
}

// SetShorthand takes a plain value, which must be sealed before it can be sent.
func (s *Secret) SetShorthand(text string) error {
	*s = Secret{plain: text}
	return nil
}

// Plain returns the value that SetShorthand took, if any.
func (s Secret) Plain() (string, bool) { return s.plain, s.plain != "" }

// IsZero reports whether no secret was given.
func (s Secret) IsZero() bool { return s == Secret{} }

// String keeps a plain value out of formatted text.
func (s Secret) String() string { return "(secret)" }

// GoString keeps a plain value out of %#v.
func (s Secret) GoString() string { return s.String() }

// MarshalJSON refuses a plain value, so that none can reach a history.
func (s Secret) MarshalJSON() ([]byte, error) {
	if s.plain != "" {
		return nil, errors.New("a plain secret must be sealed before it is sent")
	}
	type reference Secret
	return json.Marshal(reference(s))
}

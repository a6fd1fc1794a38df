package api

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// Duration is a length of time, written as a string such as "90s" or "1h30m".
type Duration time.Duration

// MarshalText writes the duration as time.Duration does.
func (d Duration) MarshalText() ([]byte, error) {
	return []byte(time.Duration(d).String()), nil
}

// UnmarshalText reads a duration. A bare number is an error: its unit would be a guess.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(strings.ToLower(strings.Join(strings.Fields(string(text)), "")))
	if err != nil || parsed < 0 {
		return fmt.Errorf("%q is not a duration; write it with a unit, such as 90s, 10m or 1h30m", text)
	}
	*d = Duration(parsed)
	return nil
}

// LockWait is how long to wait for a lock: a Duration, or true for a day.
type LockWait Duration

// MarshalText writes the wait as a Duration.
func (w LockWait) MarshalText() ([]byte, error) { return Duration(w).MarshalText() }

// UnmarshalText reads a Duration, true or false.
func (w *LockWait) UnmarshalText(text []byte) error {
	switch strings.ToLower(string(text)) {
	case "true":
		*w = LockWait(24 * time.Hour)
	case "false":
		*w = 0
	default:
		return (*Duration)(w).UnmarshalText(text)
	}
	return nil
}

// UnmarshalJSON reads a string or a boolean.
func (w *LockWait) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) != nil {
		text = string(data)
	}
	if text == "" {
		return nil
	}
	return w.UnmarshalText([]byte(text))
}

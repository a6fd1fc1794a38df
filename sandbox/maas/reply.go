package maas

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
)

const (
	jsonMedia = "application/json"
	htmlMedia = "text/html"
)

// reply is an HTTP response. One that refuses a call travels as an error.
type reply struct {
	status int
	body   string
	// media is the body's type; the default is plain text.
	media      string
	retryAfter int
}

func (r reply) Error() string { return fmt.Sprintf("%d %s", r.status, r.body) }

func (r reply) write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", cmp.Or(r.media, "text/plain")+"; charset=utf-8")
	if r.media == binaryMedia {
		w.Header().Set("Content-Type", binaryMedia)
	}
	if r.retryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(r.retryAfter))
	}
	w.WriteHeader(r.status)
	_, _ = w.Write([]byte(r.body)) // the client may be gone
}

func replyFor(err error) reply {
	r := reply{status: http.StatusInternalServerError, body: err.Error()}
	errors.As(err, &r)
	return r
}

func respond[T any](body T) (reply, error) {
	text, err := json.Marshal(body)
	return reply{status: http.StatusOK, body: string(text), media: jsonMedia}, err
}

func noContent() (reply, error) { return reply{status: http.StatusNoContent}, nil }

func refuse(status int, format string, args ...any) error {
	return reply{status: status, body: fmt.Sprintf(format, args...)}
}

func badRequest(format string, args ...any) error {
	return refuse(http.StatusBadRequest, format, args...)
}

func conflict(format string, args ...any) error { return refuse(http.StatusConflict, format, args...) }

func notFound(model string) error {
	return refuse(http.StatusNotFound, "No %s matches the given query.", model)
}

var errForbidden error = reply{status: http.StatusForbidden}

// errTryAgain is MAAS's answer to a clash in its database, even one that will never pass.
var errTryAgain error = reply{status: http.StatusConflict, media: htmlMedia, retryAfter: 5, body: `<!DOCTYPE html PUBLIC "-//W3C//DTD XHTML 1.0 Transitional//EN" "http://www.w3.org/TR/xhtml1/DTD/xhtml1-transitional.dtd">
<html xmlns="http://www.w3.org/1999/xhtml" xml:lang="en" lang="en">
  <head>
    <title>Error: Conflict Error</title>
  </head>
  <body>
    <h2 class="p-heading--four">
      Conflict error. Try your request again, as it will most likely succeed.
    </h2>
  </body>
</html>
`}

// noField is where Django files an error that belongs to no one field.
const noField = "__all__"

const required = "This field is required."

// problems collects a form's errors by field.
type problems map[string][]string

func (p problems) add(field, format string, args ...any) {
	p[field] = append(p[field], fmt.Sprintf(format, args...))
}

func (p problems) badChoice(field, value string) {
	p.add(field, "Select a valid choice. %s is not one of the available choices.", value)
}

func (p problems) unknownRow(field string) {
	p.add(field, "Select a valid choice. That choice is not one of the available choices.")
}

func (p problems) err() error {
	if len(p) == 0 {
		return nil
	}
	r, err := respond(p)
	if err != nil {
		return err
	}
	r.status = http.StatusBadRequest
	return r
}

func invalid(field, format string, args ...any) error {
	p := problems{}
	p.add(field, format, args...)
	return p.err()
}

// quoted lists choices as MAAS's errors do.
func quoted(choices []string) string {
	return strings.Join(each(choices, func(c string) string { return "'" + c + "'" }), ", ")
}

func jsonText[T string | []string](value T) json.RawMessage {
	text, _ := json.Marshal(value) // text always encodes
	return text
}

// orNull renders a zero value as null.
func orNull[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}

// each maps a list, and renders an empty one as [] rather than null.
func each[In, Out any](in []In, f func(In) Out) []Out {
	out := make([]Out, len(in))
	for i, v := range in {
		out[i] = f(v)
	}
	return out
}

func list(in []string) []string { return append([]string{}, in...) }

// where returns a new list of the items that pass.
func where[T any](in []T, pass func(T) bool) []T {
	var out []T
	for _, v := range in {
		if pass(v) {
			out = append(out, v)
		}
	}
	return out
}

// first returns the first item that passes, or nil.
func first[T any](in []*T, pass func(*T) bool) *T {
	for _, v := range in {
		if pass(v) {
			return v
		}
	}
	return nil
}

func uri(format string, args ...any) string { return apiRoot + fmt.Sprintf(format, args...) }

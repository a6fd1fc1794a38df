package maas

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
)

// reply is an HTTP response. One that refuses a call travels as an error.
type reply struct {
	status     int
	body       string
	isJSON     bool
	retryAfter int
}

func (r reply) Error() string { return fmt.Sprintf("%d %s", r.status, r.body) }

func (r reply) write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	if r.isJSON {
		w.Header().Set("Content-Type", "application/json; charset=utf-8")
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
	return reply{status: http.StatusOK, body: string(text), isJSON: true}, err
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

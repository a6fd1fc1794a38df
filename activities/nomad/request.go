package nomad

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/front"
	"github.com/slipway-dev/slipway/internal/text"
)

// reading is the shape of the reads of Nomad's Go package.
type reading[T any] func(*nomadapi.QueryOptions) (T, *nomadapi.QueryMeta, error)

// byID adapts a read of one object.
func byID[T any](call func(string, *nomadapi.QueryOptions) (T, *nomadapi.QueryMeta, error), id string) reading[T] {
	return func(q *nomadapi.QueryOptions) (T, *nomadapi.QueryMeta, error) { return call(id, q) }
}

// read makes one bounded call. What is not found comes back as T's zero value.
func read[T any](ctx context.Context, c *Client, what, namespace string, call reading[T]) (T, error) {
	value, _, err := readWatching(ctx, c, what, namespace, call)
	return value, err
}

// blocker returns when something may have changed, or after the wait.
type blocker func(wait time.Duration)

// readWatching is read, with a blocking query for the next change to what was read.
func readWatching[T any](ctx context.Context, c *Client, what, namespace string, call reading[T]) (value T, changed blocker, err error) {
	token, headers, err := c.credentials(ctx)
	if err != nil {
		return value, nil, err
	}
	do := func(q nomadapi.QueryOptions) (T, *nomadapi.QueryMeta, error) {
		if err := c.limiter.Wait(ctx); err != nil {
			return *new(T), nil, err
		}
		ctx, cancel := context.WithTimeout(ctx, q.WaitTime+task.TimingOf(ctx).Request)
		defer cancel()
		q.Namespace, q.AuthToken, q.Headers = namespace, token, headers
		return call(q.WithContext(ctx))
	}
	value, meta, err := do(nomadapi.QueryOptions{})
	if err != nil && statusOf(err) != http.StatusNotFound {
		return value, nil, classify("read "+what, err)
	}
	if meta == nil || meta.LastIndex == 0 {
		return value, nil, nil
	}
	return value, func(wait time.Duration) {
		_, _, _ = do(nomadapi.QueryOptions{WaitIndex: meta.LastIndex, WaitTime: wait}) // the next look meets any error
	}, nil
}

// write makes one bounded call. Its error is Nomad's own, for the caller to read and then classify.
func (c *Client) write(ctx context.Context, namespace string, call func(*nomadapi.WriteOptions) error) error {
	token, headers, err := c.credentials(ctx)
	if err != nil {
		return err
	}
	if err := c.limiter.Wait(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, task.TimingOf(ctx).Request)
	defer cancel()
	return call((&nomadapi.WriteOptions{Namespace: namespace, AuthToken: token, Headers: headers}).WithContext(ctx))
}

// watch is task.Poll with blocking queries, so that a wait ends when Nomad
// changes and not at the next tick. A look with no blocker is followed by a short pause.
func watch(ctx context.Context, look func() (seen string, changed blocker, err error)) error {
	const shortestRound, shortestPause = 250 * time.Millisecond, 20 * time.Millisecond
	pause, round := shortestPause, max(task.TimingOf(ctx).Poll, shortestRound)
	return task.Poll(ctx, func() (string, error) {
		for end := time.Now().Add(round); ; {
			seen, changed, err := look()
			left := time.Until(end)
			if err != nil || seen == "" || left <= 0 {
				return seen, err
			}
			task.Seen(ctx, seen)
			if changed != nil {
				changed(max(left, shortestPause))
				continue
			}
			select {
			case <-ctx.Done():
			case <-time.After(pause):
				pause = min(pause*3/2, round)
			}
		}
	})
}

// absence is how Nomad says that an object is not there. Its router's "404 page not found" says nothing of one.
var absence = regexp.MustCompile(`(?i)\b(job|versions|volume|node|alloc|allocation|plugin|namespace|policy|token)( "[^"]*")? not found`)

// isOwn reports whether a reply is Nomad's, and not that of a proxy or a sign-in page.
func isOwn(r front.Reply) bool {
	switch {
	case r.StatusCode == http.StatusTooManyRequests:
		return true
	case r.Page():
		return false
	case r.StatusCode == http.StatusNotFound:
		return absence.MatchString(r.Words)
	case r.StatusCode == http.StatusInternalServerError:
		return !r.Stock()
	default:
		return r.StatusCode < http.StatusInternalServerError
	}
}

func statusOf(err error) int {
	answer, _ := errors.AsType[nomadapi.UnexpectedResponseError](err)
	return answer.StatusCode()
}

// wordsOf is Nomad's answer on one line, or "" if there was none.
func wordsOf(err error) string {
	answer, _ := errors.AsType[nomadapi.UnexpectedResponseError](err)
	return strings.Join(strings.Fields(answer.Body()), " ")
}

// says matches by substring, because most refusals are a 500 and forwarding adds prefixes.
func says(err error, phrases ...string) bool {
	for _, phrase := range phrases {
		if strings.Contains(wordsOf(err), phrase) {
			return true
		}
	}
	return false
}

// classify decides whether a failed call is worth repeating. action completes "cannot ...".
func classify(action string, err error) error {
	if err == nil || task.IsFinal(err) {
		return err
	}
	status := statusOf(err)
	cause := err.Error()
	if status != 0 {
		cause = fmt.Sprintf("Nomad answered %d: %s", status, text.Clip(wordsOf(err), 600))
	}
	failure := api.Errorf(api.SystemUnavailable, "cannot %s: %s", action, cause)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case untrusted:
		return task.Again(failure.WithHint("name a private CA in NOMAD_CACERT (ca_file), and the name on the certificate in NOMAD_TLS_SERVER_NAME (tls_server_name)"))
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		failure.Type = api.PermissionDenied
		return failure.WithHint("check NOMAD_TOKEN; docs/nomad.md has the policy that it needs")
	case status == 0:
		return task.Unanswered(failure.WithHint("check NOMAD_ADDR, and that the cluster is up"), err)
	case status == http.StatusTooManyRequests || says(err, "No cluster leader", "No path to region"):
		return task.Outage(task.Again(failure))
	case status >= http.StatusBadRequest && status < http.StatusInternalServerError:
		failure.Type = api.RequestRejected
		return failure
	}
	return task.Unsure(failure)
}

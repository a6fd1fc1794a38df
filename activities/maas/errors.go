package maas

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/juju/gomaasapi/v2"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/front"
	"github.com/slipway-dev/slipway/internal/text"
)

// answer is an error reply. It wraps the classified error, for callers that know what a code means for their call.
type answer struct {
	error
	status int
	words  string
	// busy is true when MAAS asked to be called again.
	busy bool
}

func (a *answer) Unwrap() error { return a.error }

// answered returns MAAS's reply if err is one with this status.
func answered(err error, status int) (*answer, bool) {
	a, ok := errors.AsType[*answer](err)
	return a, ok && a.status == status
}

var (
	noSuchObject = regexp.MustCompile(`^No \w+ matches the given query`)
	// notAbsence are MAAS's other reasons for a 404.
	notAbsence = regexp.MustCompile(`already in use|^Unknown API endpoint`)
	// aboutHardware finds MAAS's own reasons for a 503 or 504.
	aboutHardware = regexp.MustCompile(`(?i)\b(rack|bmc|power|node|machine)\b`)
)

// isOwn reports whether a reply is MAAS's, and not that of a proxy or a sign-in page.
func isOwn(r front.Reply) bool {
	switch r.StatusCode {
	case http.StatusConflict, http.StatusTooManyRequests:
		return true // a conflict in MAAS's database is a web page
	case http.StatusNotFound:
		// A missing partition gets only the stock words. The machine is read after any change to one.
		return noSuchObject.MatchString(r.Words) || notAbsence.MatchString(r.Words) || r.Words == "Not Found" && strings.Contains(r.Request.URL.Path, "/partition/")
	case http.StatusInternalServerError:
		return !r.Page() && !r.Stock()
	case http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return !r.Page() && aboutHardware.MatchString(r.Words)
	default:
		return !r.Page() && r.StatusCode < http.StatusInternalServerError
	}
}

// isGone is true only on MAAS's own word that an object is not there.
func isGone(err error) bool {
	a, ok := answered(err, http.StatusNotFound)
	return ok && !notAbsence.MatchString(a.words)
}

// powerOps reach the BMC after their transaction has committed.
var powerOps = []string{"query_power_state", "commission", "test", "abort", "deploy", "release", "power_off", "power_on"}

func (c *Client) classify(ctx context.Context, r request, err error) error {
	reply, ok := errors.AsType[gomaasapi.ServerError](err)
	if !ok {
		return c.classifySilence(r, err)
	}
	a := &answer{status: reply.StatusCode, words: words(reply.BodyMessage)}
	if id := r.systemID(); id != "" && (r.method == http.MethodPut || slices.Contains(powerOps, r.op)) {
		a.words = c.scrubber(ctx, id)(a.words)
	}
	a.words = text.Clip(task.Redact(ctx, a.words), 600)
	said := fmt.Sprintf("MAAS answered %d to %s: %s", a.status, r, a.words)
	seconds, noPause := strconv.Atoi(reply.Header.Get(retryAfter))
	a.busy = noPause == nil

	switch {
	case a.status == http.StatusTooManyRequests:
		a.error = task.Outage(task.AgainAfter(errors.New(said), time.Duration(min(seconds, 300))*time.Second))
	case a.busy:
		a.error = task.AgainAfter(errors.New(said), time.Duration(min(seconds, 300))*time.Second)
	case a.status == http.StatusUnauthorized:
		a.error = api.Errorf(api.PermissionDenied, "%s", said).WithHint("check the API key, and that this host's clock is within 5 minutes of MAAS's")
	case a.status == http.StatusForbidden:
		a.error = api.Errorf(api.PermissionDenied, "%s", said).WithHint("the key must be an administrator's, and the machine must not be locked")
	case a.status < http.StatusInternalServerError:
		a.error = api.Errorf(api.RequestRejected, "%s", said)
	case slices.Contains(powerOps, r.op) && (a.status != http.StatusGatewayTimeout || r.method == http.MethodGet):
		a.error = api.Errorf(api.BMCUnreachable, "%s", said).
			WithHint("check the BMC's address and credentials, and that a rack controller can reach it")
	case r.method == http.MethodGet:
		a.error = task.Again(errors.New(said))
	default:
		a.error = task.Unsure(errors.New(said))
	}
	return a
}

// classifySilence classifies a call that got no reply.
func (c *Client) classifySilence(r request, err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if failure, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return c.errUntrusted(failure)
	}
	silence := api.Errorf(api.SystemUnavailable, "MAAS at %s did not answer %s: %v", c.url, r, err)
	other, intercepted := errors.AsType[*front.Answer](err)
	if intercepted && !other.MayHavePassed() {
		silence = silence.WithHint("if MAAS is up, check its URL: it must not redirect, and usually ends in :5240/MAAS")
	}
	if slices.Contains(powerOps, r.op) && (errors.Is(err, context.DeadlineExceeded) || intercepted && other.Status == http.StatusGatewayTimeout) {
		// MAAS may only be waiting for a BMC that will never answer, which is not worth the run's whole timeout.
		return task.Unsure(silence.WithHint("check that MAAS is up, and that the BMC's address is right"))
	}
	return task.Unanswered(silence, err)
}

// words turns any of MAAS's three kinds of error body into a sentence.
func words(body string) string {
	var list []string
	var fields map[string][]string
	if json.Unmarshal([]byte(body), &fields) == nil {
		for _, field := range slices.Sorted(maps.Keys(fields)) {
			list = append(list, strings.TrimPrefix(field+": ", "__all__: ")+strings.Join(fields[field], " "))
		}
	} else if json.Unmarshal([]byte(body), &list) != nil {
		return strings.TrimSpace(body)
	}
	return strings.Join(list, " ")
}

// scrubber returns a function that makes MAAS's free text about a machine safe
// to store. Power drivers may echo the stored credentials, which this run need
// never have seen; if they cannot be read, the text is withheld.
func (c *Client) scrubber(ctx context.Context, systemID string) func(string) string {
	_, err := c.readPower(ctx, systemID)
	return func(said string) string {
		if err != nil && !isGone(err) && said != "" {
			return "(text withheld: it could not be checked for secrets)"
		}
		return task.Redact(ctx, said)
	}
}

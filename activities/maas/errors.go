package maas

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/juju/gomaasapi/v2"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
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

// isGone tells a missing object from MAAS's other 404, for an address in use.
func isGone(err error) bool {
	a, ok := answered(err, http.StatusNotFound)
	return ok && !strings.Contains(a.words, "already in use")
}

// powerOps reach the BMC after their transaction has committed.
var powerOps = []string{"query_power_state", "commission", "test", "abort", "deploy", "release", "power_off"}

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
	// An HTML page comes from a proxy in front of MAAS, and says nothing of the BMC.
	fromProxy := a.status == http.StatusBadGateway || strings.HasPrefix(strings.TrimSpace(reply.BodyMessage), "<") || reply.BodyMessage == ""

	switch {
	case a.busy || a.status == http.StatusTooManyRequests:
		a.error = task.AgainAfter(errors.New(said), time.Duration(min(seconds, 300))*time.Second)
	case a.status == http.StatusUnauthorized:
		a.error = api.Errorf(api.PermissionDenied, "%s", said).WithHint("check the API key, and that this host's clock is within 5 minutes of MAAS's")
	case a.status == http.StatusForbidden:
		a.error = api.Errorf(api.PermissionDenied, "%s", said).WithHint("the key must be an administrator's, and the machine must not be locked")
	case a.status < http.StatusInternalServerError:
		a.error = api.Errorf(api.RequestRejected, "%s", said)
	case slices.Contains(powerOps, r.op) && !fromProxy && (a.status != http.StatusGatewayTimeout || r.method == http.MethodGet):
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
	if errors.Is(err, errRedirect) {
		return api.Errorf(api.InvalidSettings, "%s: %v", c.url, err).WithHint("set the URL of MAAS to its final address")
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return api.Errorf(api.InvalidSettings, "the certificate of %s is not trusted: %v", c.url, err).
			WithHint("for a private CA, set MAAS_API_CACERT or the connection's ca_file")
	}
	silence := fmt.Errorf("MAAS at %s did not answer %s: %w", c.url, r, err)
	if op, ok := errors.AsType[*net.OpError](err); r.method == http.MethodGet || ok && op.Op == "dial" {
		return task.Again(silence)
	}
	return task.Unsure(silence)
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

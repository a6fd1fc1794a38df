package maas

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	gomaas "github.com/canonical/gomaasclient/client"
	"github.com/juju/gomaasapi/v2"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/front"
)

// request is one call to MAAS's API.
type request struct {
	method string
	path   []string
	op     string
	params url.Values
}

// at starts a request for a path, such as at("machines", id).
func at(path ...string) request { return request{path: path, params: url.Values{}} }

func (r request) do(op string) request {
	r.op = op
	return r
}

func (r request) with(name string, values ...string) request {
	r.params = maps.Clone(r.params)
	r.params[name] = values
	return r
}

// withAny is with for an optional parameter: an empty value is left out.
func (r request) withAny(name, value string) request {
	if value == "" {
		return r
	}
	return r.with(name, value)
}

func (r request) String() string {
	return strings.TrimSpace(r.method + " " + strings.Join(r.path, "/") + " " + r.op)
}

// systemID is the machine that the request is about, if any.
func (r request) systemID() string {
	if len(r.path) > 1 && (r.path[0] == "machines" || r.path[0] == "nodes") {
		return r.path[1]
	}
	return ""
}

func get[T any](ctx context.Context, c *Client, r request) (T, error) {
	return exchange[T](ctx, c, http.MethodGet, r)
}

func post[T any](ctx context.Context, c *Client, r request) (T, error) {
	return exchange[T](ctx, c, http.MethodPost, r)
}

func put[T any](ctx context.Context, c *Client, r request) (T, error) {
	return exchange[T](ctx, c, http.MethodPut, r)
}

// exchange decodes into this package's own small types: gomaasclient's fail a whole reply on one odd field.
func exchange[T any](ctx context.Context, c *Client, method string, r request) (reply T, err error) {
	body, err := c.send(ctx, method, r)
	if err != nil {
		return reply, err
	}
	if err := json.Unmarshal(body, &reply); err != nil {
		odd := fmt.Errorf("the answer of %s to %s %s is not MAAS's JSON: %w", c.url, method, r, err)
		if !json.Valid(body) {
			return reply, task.Outage(odd)
		}
		return reply, odd
	}
	return reply, nil
}

// segment is all that may go into a path: the client does not escape, so "" or ".." would address something else.
var segment = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_-]*$`)

// send is the one way to MAAS. Every call passes the guard, and every error is classified.
func (c *Client) send(ctx context.Context, method string, r request) ([]byte, error) {
	r.method = method
	if i := slices.IndexFunc(r.path, func(s string) bool { return !segment.MatchString(s) }); i >= 0 {
		return nil, api.Errorf(api.Internal, "%q cannot be part of a MAAS path", r.path[i])
	}
	if b := batchOf(ctx); b != nil && method == http.MethodGet {
		return b.get(ctx, c, r)
	}
	if err := c.guard(ctx, r); err != nil {
		return nil, err
	}
	if err := c.limiter.Wait(ctx); err != nil {
		return nil, task.Again(err)
	}
	callCtx, cancel := context.WithTimeout(ctx, task.TimingOf(ctx).Request)
	defer cancel()
	maas, err := c.open(callCtx)
	if err != nil {
		return nil, err
	}
	uri := &url.URL{Path: strings.Join(r.path, "/") + "/"}
	if n := len(r.path); n > 1 && r.path[n-2] == "partition" {
		uri.Path = strings.TrimSuffix(uri.Path, "/") // the one path without a final slash
	}
	var body []byte
	switch method {
	case http.MethodGet:
		body, err = maas.Get(uri, r.op, maps.Clone(r.params))
	case http.MethodPost:
		body, err = maas.Post(uri, r.op, r.params, nil)
	case http.MethodPut:
		body, err = maas.Put(uri, r.params, nil)
	default:
		err = maas.Delete(uri)
	}
	if err != nil {
		return nil, c.classify(ctx, r, err)
	}
	return body, nil
}

// open builds a client for one call, which is the only way to give it a context.
func (c *Client) open(ctx context.Context) (*gomaasapi.Client, error) {
	key, err := task.Reveal(ctx, c.key)
	if err != nil {
		return nil, err
	}
	key = strings.TrimSpace(key)
	parts := strings.Split(key, ":")
	task.Hide(ctx, parts...)
	if len(parts) != 3 {
		// Checked here because the client's own error repeats the key.
		return nil, api.Errorf(api.InvalidSettings, "the API key for MAAS is missing or malformed").
			WithHint("set MAAS_API_KEY, or the connection's api_key, to an administrator's key: three parts joined by colons")
	}
	client, err := gomaas.GetClientWithTransport(c.url, key, "2.0", &callTransport{ctx: ctx, next: front.Screen(task.Listen(c.transport), isOwn)})
	if err != nil {
		return nil, api.Errorf(api.InvalidSettings, "cannot make a client for %s: %v", c.url, err)
	}
	return &client.Machine.(*gomaas.Machine).APIClient.AuthClient, nil
}

// retryAfter is where callTransport keeps the Retry-After header, out of the client's sight.
const retryAfter = "Slipway-Retry-After"

// callTransport takes the client's bad habits away: it has no context,
// and it silently sends a POST again.
type callTransport struct {
	ctx  context.Context
	next http.RoundTripper
}

func (t *callTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.WithContext(t.ctx)
	if r.ContentLength == 0 {
		// The client's empty body would be sent in chunks, which MAAS's server may not read.
		r.Body = http.NoBody
	}
	response, err := t.next.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	response.Header.Set(retryAfter, response.Header.Get("Retry-After"))
	response.Header.Del("Retry-After")
	return response, nil
}

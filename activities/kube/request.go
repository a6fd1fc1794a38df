package kube

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/front"
	"github.com/slipway-dev/slipway/internal/reach"
)

// session is one activity's way to the cluster. An API server uses only its own
// machine's etcd, so the kubeconfig's stops working when that machine leaves.
// Reads therefore go to whichever answers, and a write to the one that just did.
type session struct {
	*Client
	hosts []string
}

// via starts a session that may also use the API servers of these control planes.
func (c *Client) via(controlPlanes []string) *session {
	s := &session{Client: c, hosts: []string{c.config.Host}}
	for _, address := range controlPlanes {
		if dial, ok := c.addresses.Dial(address, apiPort); ok && c.verified && "https://"+dial != c.config.Host {
			s.hosts = append(s.hosts, "https://"+dial)
		}
	}
	if last := c.last.Load(); last != nil {
		s.prefer(*last)
	}
	return s
}

func (s *session) prefer(host string) {
	if i := slices.Index(s.hosts, host); i > 0 {
		s.hosts = slices.Concat([]string{host}, s.hosts[:i], s.hosts[i+1:])
	}
}

type request struct {
	method, path string
	query        url.Values
	body         []byte
}

func (s *session) call(ctx context.Context, host string, r request) ([]byte, error) {
	client, err := s.server(host)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, task.TimingOf(ctx).Request)
	defer cancel()
	// Left to itself the client sleeps through a budget's Retry-After, ten times over.
	call := client.Verb(r.method).AbsPath(r.path).MaxRetries(0)
	for name := range r.query {
		call.Param(name, r.query.Get(name))
	}
	switch {
	case r.method == http.MethodPatch:
		call.SetHeader("Content-Type", string(types.MergePatchType)).Body(r.body)
	case r.body != nil:
		call.SetHeader("Content-Type", "application/json").Body(r.body)
	}
	result := call.Do(ctx)
	body, _ := result.Raw() // Error has the same error, with the server's Status in it
	return body, result.Error()
}

// get reads an object. Its error is not classified yet.
func get[T any](ctx context.Context, s *session, path string, query url.Values) (*T, error) {
	type answer struct {
		body    []byte
		refusal error
	}
	if err := s.limiter.Wait(ctx); err != nil {
		return nil, err
	}
	patience := min(task.TimingOf(ctx).Request/40, 500*time.Millisecond)
	got, host, errs := reach.First(ctx, patience, s.hosts, func(ctx context.Context, host string) (answer, error) {
		body, err := s.call(ctx, host, request{method: http.MethodGet, path: path, query: query})
		if code := codeOf(err); code >= http.StatusBadRequest && code < http.StatusInternalServerError {
			return answer{refusal: err}, nil
		}
		return answer{body: body}, err
	})
	if errs != nil {
		return nil, errs[0]
	}
	s.last.Store(&host)
	if s.prefer(host); got.refusal != nil {
		return nil, got.refusal
	}
	object := new(T)
	return object, json.Unmarshal(got.body, object)
}

// list reads every page of a collection.
func list[T any](ctx context.Context, s *session, path, fieldSelector string) ([]T, error) {
	query := url.Values{}
	if fieldSelector != "" {
		query.Set("fieldSelector", fieldSelector)
	}
	return listBy[T](ctx, s, path, query)
}

// listBy is list for any selectors.
func listBy[T any](ctx context.Context, s *session, path string, query url.Values) ([]T, error) {
	var all []T
	query.Set("limit", "500")
	for {
		page, err := get[struct {
			Metadata metav1.ListMeta `json:"metadata"`
			Items    []T             `json:"items"`
		}](ctx, s, path, query)
		if err != nil {
			return nil, classify(err, "list "+path)
		}
		if all = append(all, page.Items...); page.Metadata.Continue == "" {
			return all, nil
		}
		// A copy, since a slower read of the last page may still be using it.
		query = maps.Clone(query)
		query.Set("continue", page.Metadata.Continue)
	}
}

// send writes to the API server that answered the last read. Its error is not classified yet.
func send[T any](ctx context.Context, s *session, r request, body T) ([]byte, error) {
	var err error
	if r.body, err = json.Marshal(body); err != nil {
		return nil, api.Errorf(api.Internal, "encode a request: %v", err)
	}
	if err := s.limiter.Wait(ctx); err != nil {
		return nil, err
	}
	return s.call(ctx, s.hosts[0], r)
}

func codeOf(err error) int {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return int(status.ErrStatus.Code)
	}
	return 0
}

// isOwn reports whether a reply is an API server's, and not that of a proxy or a sign-in page.
// An API server gives each request an audit ID, and nearly every reply is an object with a kind.
func isOwn(r front.Reply) bool {
	// Any other JSON would read as an empty list. A custom resource starts with its apiVersion.
	object := strings.HasPrefix(r.Words, "{") && (strings.Contains(r.Words, `"kind"`) || r.StatusCode/100 == 2 && strings.Contains(r.Words, `"apiVersion"`))
	return object || r.Header.Get("Audit-Id") != "" || r.StatusCode == http.StatusTooManyRequests
}

// isGone reports whether the server says that it has no object of that name. Another 404 is about the path.
func isGone(err error, name string) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsNotFound(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Name == name
}

// classify judges the error of a request. In a change, silence leaves the outcome unknown.
func classify(err error, what string) error {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch code := codeOf(err); {
	case err == nil || task.IsFinal(err):
		return err
	case isSignedOut(err):
		return api.Errorf(api.PermissionDenied, "the kubeconfig's OIDC token has run out, and was not renewed").WithHint("sign in again, and restart the worker")
	case untrusted:
		return task.Again(api.Errorf(api.SystemUnavailable, "no trusted Kubernetes API server would %s: %v", what, err).
			WithHint("give the cluster's CA as the kubeconfig's certificate-authority"))
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return api.Errorf(api.PermissionDenied, "Kubernetes refused to %s: %v", what, err).WithHint(rbacHint)
	case code == http.StatusNotFound:
		return task.Outage(task.Again(fmt.Errorf("no Kubernetes API server would %s: %w", what, err)))
	case code == http.StatusConflict || code == http.StatusTooManyRequests || code == http.StatusGone:
		seconds, _ := apierrors.SuggestsClientDelay(err)
		return task.AgainAfter(fmt.Errorf("could not %s just now: %w", what, err), time.Duration(min(seconds, 60))*time.Second)
	case code >= http.StatusBadRequest && code < http.StatusInternalServerError:
		return api.Errorf(api.RequestRejected, "Kubernetes refused to %s: %v", what, err)
	}
	failure := fmt.Errorf("no Kubernetes API server would %s: %w", what, err)
	if codeOf(err) == http.StatusInternalServerError {
		return failure
	}
	return task.Unanswered(failure, err)
}

const rbacHint = "check the kubeconfig's credential; examples/rbac.yaml has the rights that slipway needs"

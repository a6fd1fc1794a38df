package kube

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"

	"github.com/slipway-dev/slipway/sandbox/wire"
)

const reviews = "selfsubjectaccessreviews"

// request is a path such as /api/v1/namespaces/NAMESPACE/RESOURCE/NAME/SUB, taken apart.
type request struct {
	*http.Request
	group, namespace, resource, name, sub string
}

func parse(r *http.Request) request {
	parts := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
	parsed, prefix := request{Request: r}, 2
	if parts[0] == "apis" && len(parts) > 1 {
		parsed.group, prefix = parts[1], 3
	}
	parts = parts[min(prefix, len(parts)):]
	if len(parts) > 2 && parts[0] == "namespaces" {
		parsed.namespace, parts = parts[1], parts[2:]
	}
	parts = append(parts, "", "", "")
	parsed.resource, parsed.name, parsed.sub = parts[0], parts[1], parts[2]
	return parsed
}

func (r request) dryRun() bool { return r.URL.Query().Get("dryRun") == metav1.DryRunAll }

func (r request) reads() bool { return r.Method == http.MethodGet || r.resource == reviews }

func (r request) groupResource() schema.GroupResource {
	return schema.GroupResource{Resource: r.resource}
}

func describe(raw *http.Request) wire.Call {
	r := parse(raw)
	name := r.Method + " " + cmp.Or(r.resource, r.group)
	if r.name != "" {
		name += strings.TrimSuffix("/{name}/"+r.sub, "/")
	}
	if r.dryRun() {
		name += " dry run"
	}
	return wire.Call{System: "kube", Name: name, Write: !r.reads() && !r.dryRun()}
}

func (s *Server) handler(health func() Health) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, raw *http.Request) {
		state := health()
		if state == Down {
			panic(http.ErrAbortHandler)
		}
		defer s.lock()()
		code, reply, err := s.serve(parse(raw), state)
		w.Header().Set("Audit-Id", rand.Text())
		if errors.Is(err, errNoGroup) {
			http.NotFound(w, raw)
			return
		}
		if failure, ok := errors.AsType[*apierrors.StatusError](err); ok {
			status := failure.ErrStatus
			status.Kind, status.APIVersion = "Status", "v1"
			if code, reply = int(status.Code), &status; status.Details != nil && status.Details.RetryAfterSeconds > 0 {
				w.Header().Set("Retry-After", strconv.Itoa(int(status.Details.RetryAfterSeconds)))
			}
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(code)
		_ = json.NewEncoder(w).Encode(reply) // the client may be gone
	})
}

// serve returns a reply that encodes as JSON, a *StatusError or errNoGroup.
func (s *Server) serve(r request, state Health) (code int, reply any, err error) {
	token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	if token == s.IDToken() {
		token = s.admin
	}
	kinds := s.served()
	i := slices.IndexFunc(kinds, func(k *kind) bool { return k.plural == r.resource })
	switch {
	case token != s.admin && token != s.viewer:
		return 0, nil, apierrors.NewUnauthorized("Unauthorized")
	case slices.Contains(s.forbidden, cmp.Or(r.resource, r.group)):
		return 0, nil, forbidden(r)
	case r.resource == "":
		return s.discover(r.URL.Path)
	case r.resource == reviews:
		return review(r, token == s.admin)
	case !r.reads() && token != s.admin:
		return 0, nil, forbidden(r)
	case state == NoEtcd:
		return 0, nil, apierrors.NewTimeoutError("request did not complete within the allotted timeout", 0)
	case r.group != "" && !slices.ContainsFunc(kinds, func(k *kind) bool { return k.version.Group == r.group }):
		return 0, nil, errNoGroup
	case i < 0:
		return 0, nil, errNoRoute
	case r.name == "" && r.Method == http.MethodGet:
		return s.list(r, kinds[i])
	case r.name == "" && r.Method == http.MethodPost:
		return s.create(r, kinds[i])
	case r.sub == "eviction" && s.terminating[r.namespace]:
		return 0, nil, namespaceTerminating(r)
	}
	if r.resource == "leases" {
		s.renewLease(r.name)
	}
	o, ok := s.objects[key{kinds[i], r.namespace, r.name}]
	pod, isPod := o.(*corev1.Pod)
	switch {
	case !ok:
		return 0, nil, apierrors.NewNotFound(r.groupResource(), r.name)
	case r.Method == http.MethodPost && r.sub == "eviction" && isPod:
		var eviction policyv1.Eviction
		if err := decode(r, &eviction); err != nil {
			return 0, nil, err
		}
		return http.StatusCreated, success(http.StatusCreated, nil), s.evict(pod, eviction.DeleteOptions, r.dryRun())
	case r.sub != "":
		return 0, nil, errNoRoute
	case r.Method == http.MethodGet && wantsTable(r):
		return http.StatusOK, table([]Object{o}), nil
	case r.Method == http.MethodGet:
		return http.StatusOK, o, nil
	case r.Method == http.MethodPatch:
		return s.patch(r, o)
	case r.Method == http.MethodDelete:
		return s.delete(r, o)
	default:
		return 0, nil, apierrors.NewMethodNotSupported(r.groupResource(), r.Method)
	}
}

// errNoGroup is answered in plain text, so that only the audit ID tells it from a proxy's 404.
var errNoGroup = errors.New("no such API group")

var errNoRoute = apierrors.NewGenericServerResponse(http.StatusNotFound, "", schema.GroupResource{}, "", "", 0, false)

func success(code int32, details *metav1.StatusDetails) *metav1.Status {
	return &metav1.Status{TypeMeta: metav1.TypeMeta{Kind: "Status", APIVersion: "v1"}, Status: metav1.StatusSuccess, Code: code, Details: details}
}

// decoder reads JSON, and the protobuf that kubectl sends. With an empty scheme it fills the object that it is given.
var decoder = serializer.NewCodecFactory(runtime.NewScheme()).UniversalDeserializer()

func decode(r request, into runtime.Object) error {
	body, err := io.ReadAll(r.Body)
	if err == nil && len(body) > 0 {
		_, _, err = decoder.Decode(body, nil, into)
	}
	if err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	return nil
}

func review(r request, admin bool) (int, any, error) {
	var asked authorizationv1.SelfSubjectAccessReview
	err := decode(r, &asked)
	what := asked.Spec.ResourceAttributes
	asked.Status.Allowed = admin || what != nil && (what.Verb == "get" || what.Verb == "list")
	return http.StatusCreated, &asked, err
}

func forbidden(r request) error {
	verb := map[string]string{http.MethodGet: "list", http.MethodPost: "create", http.MethodPatch: "patch", http.MethodDelete: "delete"}[r.Method]
	scope := "at the cluster scope"
	if r.namespace != "" {
		scope = fmt.Sprintf("in the namespace %q", r.namespace)
	}
	return apierrors.NewForbidden(r.groupResource(), r.name,
		fmt.Errorf(`User "slipway" cannot %s resource %q in API group %q %s`, verb, strings.TrimSuffix(r.resource+"/"+r.sub, "/"), r.group, scope)) //nolint:staticcheck // Kubernetes's words
}

func namespaceTerminating(r request) error {
	err := apierrors.NewForbidden(r.groupResource(), r.name, fmt.Errorf("unable to create new content in namespace %s because it is being terminated", r.namespace))
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{
		Type: corev1.NamespaceTerminatingCause, Message: "namespace " + r.namespace + " is being terminated", Field: "metadata.namespace",
	}}
	return err
}

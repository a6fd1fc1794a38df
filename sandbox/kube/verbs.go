package kube

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

type objectList struct {
	metav1.TypeMeta
	Metadata metav1.ListMeta `json:"metadata"`
	Items    []Object        `json:"items"`
}

func fieldsOf(o Object) fields.Set {
	set := fields.Set{"metadata.name": o.GetName(), "metadata.namespace": o.GetNamespace()}
	if pod, ok := o.(*corev1.Pod); ok {
		set["spec.nodeName"] = pod.Spec.NodeName
	}
	return set
}

func (s *Server) list(r request, k *kind) (int, any, error) {
	query := r.URL.Query()
	byField, fieldErr := fields.ParseSelector(query.Get("fieldSelector"))
	byLabel, labelErr := labels.Parse(query.Get("labelSelector"))
	if err := errors.Join(fieldErr, labelErr); err != nil {
		return 0, nil, apierrors.NewBadRequest(err.Error())
	}
	if query.Has("watch") {
		return 0, nil, apierrors.NewMethodNotSupported(r.groupResource(), "watch")
	}
	for _, term := range byField.Requirements() {
		if !fieldsOf(k.empty()).Has(term.Field) {
			return 0, nil, apierrors.NewBadRequest(fmt.Sprintf(`%q is not a known field selector: only "metadata.name", "metadata.namespace"`, term.Field))
		}
	}
	list := objectList{TypeMeta: metav1.TypeMeta{Kind: k.name() + "List", APIVersion: k.version.String()}, Items: []Object{}}
	for _, o := range all[Object](s) {
		if kindOf(o) == k && (r.namespace == "" || r.namespace == o.GetNamespace()) && byField.Matches(fieldsOf(o)) && byLabel.Matches(labels.Set(o.GetLabels())) {
			list.Items = append(list.Items, o)
		}
	}
	if wantsTable(r) {
		return http.StatusOK, table(list.Items), nil
	}
	skip, _ := strconv.Atoi(query.Get("continue")) // absent on the first page
	list.Items = list.Items[min(max(skip, 0), len(list.Items)):]
	if limit, _ := strconv.Atoi(query.Get("limit")); limit > 0 && limit < len(list.Items) {
		list.Items, list.Metadata.Continue = list.Items[:limit], strconv.Itoa(skip+limit)
	}
	list.Metadata.ResourceVersion = strconv.Itoa(s.version)
	return http.StatusOK, list, nil
}

func (s *Server) create(r request, k *kind) (int, any, error) {
	o := k.empty()
	if err := decode(r, o); err != nil {
		return 0, nil, err
	}
	o.SetNamespace(r.namespace)
	o.SetUID("")
	if _, taken := s.objects[keyOf(o)]; taken {
		return 0, nil, apierrors.NewAlreadyExists(r.groupResource(), o.GetName())
	}
	if pod, ok := o.(*corev1.Pod); ok {
		if pod.Status.Phase = corev1.PodPending; s.kubelets[pod.Spec.NodeName] {
			pod.Status.Phase = corev1.PodRunning
			setReady(pod, true)
		}
	}
	if !r.dryRun() {
		s.put(o)
	}
	return http.StatusCreated, o, nil
}

// patch treats a strategic merge patch as a plain one, which differs only for lists.
func (s *Server) patch(r request, old Object) (int, any, error) {
	o := kindOf(old).empty()
	if err := applyPatch(r, old, o); err != nil {
		return 0, nil, apierrors.NewGenericServerResponse(http.StatusUnprocessableEntity, "", schema.GroupResource{}, "", err.Error(), 0, false)
	}
	s.mutate(old, o)
	switch {
	case o.GetResourceVersion() != old.GetResourceVersion():
		return 0, nil, apierrors.NewConflict(r.groupResource(), r.name,
			errors.New("the object has been modified; please apply your changes to the latest version and try again"))
	case o.GetUID() != old.GetUID():
		return 0, nil, apierrors.NewInvalid(schema.GroupKind{Kind: kindOf(o).name()}, r.name,
			field.ErrorList{field.Invalid(field.NewPath("metadata", "uid"), o.GetUID(), "field is immutable")})
	case r.dryRun():
	case o.GetDeletionTimestamp() != nil && len(old.GetFinalizers()) > 0 && len(o.GetFinalizers()) == 0:
		s.remove(o)
	default:
		s.put(o)
	}
	return http.StatusOK, o, nil
}

func applyPatch(r request, old, into Object) error {
	patch, readErr := io.ReadAll(r.Body)
	document, err := json.Marshal(old)
	if err := errors.Join(readErr, err); err != nil {
		return err
	}
	if r.Header.Get("Content-Type") == string(types.JSONPatchType) {
		var operations jsonpatch.Patch
		if operations, err = jsonpatch.DecodePatch(patch); err == nil {
			document, err = operations.Apply(document)
		}
	} else {
		document, err = jsonpatch.MergePatch(document, patch)
	}
	if err != nil {
		return err
	}
	return json.Unmarshal(document, into)
}

func (s *Server) delete(r request, o Object) (int, any, error) {
	var options metav1.DeleteOptions
	if err := decode(r, &options); err != nil {
		return 0, nil, err
	}
	if err := checkPreconditions(o, &options); err != nil || r.dryRun() {
		return http.StatusOK, o, err
	}
	if pod, ok := o.(*corev1.Pod); ok {
		s.deletePod(pod, &options)
		return http.StatusOK, pod, nil
	}
	if len(o.GetFinalizers()) > 0 {
		o.SetDeletionTimestamp(new(metav1.Now()))
		s.put(o)
		return http.StatusOK, o, nil
	}
	s.remove(o)
	return http.StatusOK, success(0, &metav1.StatusDetails{Name: r.name, Kind: r.resource, UID: o.GetUID()}), nil
}

func (s *Server) remove(o Object) {
	s.drop(o)
	if _, ok := o.(*corev1.Node); ok {
		s.collectPods(o.GetName())
	}
}

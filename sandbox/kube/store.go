package kube

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Object is a pointer to a Kubernetes object of a kind that the server keeps.
type Object interface {
	metav1.Object
	runtime.Object
}

type kind struct {
	version    schema.GroupVersion
	plural     string
	short      string
	namespaced bool
	goType     reflect.Type
}

var kinds = []*kind{
	{corev1.SchemeGroupVersion, "nodes", "no", false, reflect.TypeFor[*corev1.Node]()},
	{corev1.SchemeGroupVersion, "pods", "po", true, reflect.TypeFor[*corev1.Pod]()},
	{corev1.SchemeGroupVersion, "persistentvolumes", "pv", false, reflect.TypeFor[*corev1.PersistentVolume]()},
	{corev1.SchemeGroupVersion, "persistentvolumeclaims", "pvc", true, reflect.TypeFor[*corev1.PersistentVolumeClaim]()},
	{policyv1.SchemeGroupVersion, "poddisruptionbudgets", "pdb", true, reflect.TypeFor[*policyv1.PodDisruptionBudget]()},
	{storagev1.SchemeGroupVersion, "volumeattachments", "va", false, reflect.TypeFor[*storagev1.VolumeAttachment]()},
	{coordinationv1.SchemeGroupVersion, "leases", "lease", true, reflect.TypeFor[*coordinationv1.Lease]()},
	{longhorn, "volumes", "lhv", true, reflect.TypeFor[*Volume]()},
	{longhorn, "replicas", "lhr", true, reflect.TypeFor[*Replica]()},
	{rook, "cephclusters", "ceph", true, reflect.TypeFor[*CephCluster]()},
}

func (k *kind) name() string { return k.goType.Elem().Name() }

func (k *kind) empty() Object { return reflect.New(k.goType.Elem()).Interface().(Object) }

func kindOf(o Object) *kind {
	return kinds[slices.IndexFunc(kinds, func(k *kind) bool { return k.goType == reflect.TypeOf(o) })]
}

type key struct {
	kind            *kind
	namespace, name string
}

func keyOf(o Object) key { return key{kindOf(o), o.GetNamespace(), o.GetName()} }

// put stores an object, new or changed.
func (s *Server) put(o Object) {
	k := kindOf(o)
	if o.GetUID() == "" {
		o.SetUID(types.UID(fmt.Sprintf("%08x-0000-4000-8000-%012x", rand.Uint32(), s.version)))
		o.SetCreationTimestamp(metav1.Now())
		o.SetGeneration(1)
	}
	if k.namespaced && o.GetNamespace() == "" {
		o.SetNamespace(metav1.NamespaceDefault)
	}
	s.version++
	o.SetResourceVersion(strconv.Itoa(s.version))
	o.GetObjectKind().SetGroupVersionKind(k.version.WithKind(k.name()))
	s.objects[keyOf(o)], s.installed[k.version] = o, true
}

func (s *Server) drop(o Object) {
	s.version++
	delete(s.objects, keyOf(o))
}

// current returns the stored object with o's name and UID.
func current[T Object](s *Server, o T) (T, bool) {
	stored, ok := s.objects[keyOf(o)].(T)
	return stored, ok && stored.GetUID() == o.GetUID()
}

func find[T Object](s *Server, namespace, name string) (found T, ok bool) {
	found, ok = s.objects[key{kindOf(found), namespace, name}].(T)
	return found, ok
}

// all lists the stored objects of one type, sorted as etcd sorts them.
func all[T Object](s *Server) []T {
	var list []T
	for _, o := range s.objects {
		if typed, ok := o.(T); ok {
			list = append(list, typed)
		}
	}
	slices.SortFunc(list, func(a, b T) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return list
}

// Put stores copies of objects as they are, status included.
func (s *Server) Put(objects ...Object) {
	defer s.lock()()
	for _, o := range objects {
		s.put(o.DeepCopyObject().(Object))
	}
}

// Delete removes an object at once.
func (s *Server) Delete(o Object) {
	defer s.lock()()
	s.drop(o)
}

// List returns copies of all objects of one type, such as *corev1.Node.
func List[T Object](s *Server) []T {
	defer s.lock()()
	list := all[T](s)
	for i, o := range list {
		list[i] = o.DeepCopyObject().(T)
	}
	return list
}

// Get returns a copy of an object, or nil.
func Get[T Object](s *Server, namespace, name string) T {
	defer s.lock()()
	o, ok := find[T](s, namespace, name)
	if !ok {
		return o
	}
	return o.DeepCopyObject().(T)
}

// Evictions lists the pods that were evicted, oldest first.
func (s *Server) Evictions() []string {
	defer s.lock()()
	return slices.Clone(s.evictions)
}

// Forbid takes every user's right to a resource or an API group's discovery away.
func (s *Server) Forbid(resourceOrGroup string) {
	defer s.lock()()
	s.forbidden = append(s.forbidden, resourceOrGroup)
}

// TerminateNamespace starts deleting a namespace, and never finishes.
func (s *Server) TerminateNamespace(name string) {
	defer s.lock()()
	s.terminating[name] = true
}

package kube

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The custom resources of Longhorn and Rook. No operator runs: a status is whatever was put there.
var (
	longhorn = schema.GroupVersion{Group: "longhorn.io", Version: "v1beta2"}
	rook     = schema.GroupVersion{Group: "ceph.rook.io", Version: "v1"}
)

// Volume is a Longhorn volume.
type Volume struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		State      string `json:"state"`
		Robustness string `json:"robustness"`
	} `json:"status"`
}

// Replica is one copy of a Longhorn volume.
type Replica struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		VolumeName string `json:"volumeName"`
		NodeID     string `json:"nodeID"`
		HealthyAt  string `json:"healthyAt"`
		FailedAt   string `json:"failedAt"`
	} `json:"spec"`
}

// CephCluster is a Ceph cluster of Rook's.
type CephCluster struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		Ceph struct {
			Health      string `json:"health"`
			LastChecked string `json:"lastChecked"`
		} `json:"ceph"`
	} `json:"status"`
}

// DeepCopyObject returns a copy.
func (v *Volume) DeepCopyObject() runtime.Object {
	return &Volume{v.TypeMeta, *v.DeepCopy(), v.Status}
}

// DeepCopyObject returns a copy.
func (r *Replica) DeepCopyObject() runtime.Object {
	return &Replica{r.TypeMeta, *r.DeepCopy(), r.Spec}
}

// DeepCopyObject returns a copy.
func (c *CephCluster) DeepCopyObject() runtime.Object {
	return &CephCluster{c.TypeMeta, *c.DeepCopy(), c.Status}
}

// LonghornVolume makes a volume, and a good replica of it on each node.
func LonghornVolume(name, state, robustness string, nodes ...string) []Object {
	volume := &Volume{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "longhorn-system"}}
	volume.Status.State, volume.Status.Robustness = state, robustness
	objects := []Object{volume}
	for _, node := range nodes {
		replica := &Replica{ObjectMeta: metav1.ObjectMeta{Name: name + "-r-" + node, Namespace: volume.Namespace}}
		replica.Spec.VolumeName, replica.Spec.NodeID, replica.Spec.HealthyAt = name, node, "2026-01-01T00:00:00Z"
		objects = append(objects, replica)
	}
	return objects
}

// Ceph makes the cluster rook-ceph, as of a check.
func Ceph(health, lastChecked string) *CephCluster {
	cluster := &CephCluster{ObjectMeta: metav1.ObjectMeta{Name: "rook-ceph", Namespace: "rook-ceph"}}
	cluster.Status.Ceph.Health, cluster.Status.Ceph.LastChecked = health, lastChecked
	return cluster
}

// served lists the kinds that the server has. A custom group's come with its first object.
func (s *Server) served() []*kind {
	return slices.DeleteFunc(slices.Clone(kinds), func(k *kind) bool {
		return (k.version == longhorn || k.version == rook) && !s.installed[k.version]
	})
}

package kube

import (
	"context"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// Volume is lasting data that only a node's disks hold.
type Volume struct {
	// Name is what consent goes by, such as "volume pv-1 of claim default/data" or "path /var/db".
	Name string `json:"name"`
	// Writers are the controllers of the pods that mount a path.
	Writers []string `json:"writers,omitempty"`
}

func (v Volume) String() string {
	if len(v.Writers) == 0 {
		return v.Name
	}
	return v.Name + " (written by " + strings.Join(v.Writers, " and ") + ")"
}

// holdings is what tells where a cluster keeps its data.
type holdings struct {
	nodes   []corev1.Node
	volumes []corev1.PersistentVolume
	stores
}

func (s *session) holdings(ctx context.Context) (h holdings, err error) {
	if h, err = s.persistentVolumes(ctx); err == nil {
		h.stores, err = s.stores(ctx)
	}
	return h, err
}

// persistentVolumes is holdings without the stores.
func (s *session) persistentVolumes(ctx context.Context) (h holdings, err error) {
	if h.nodes, err = list[corev1.Node](ctx, s, nodesPath, ""); err == nil {
		h.volumes, err = list[corev1.PersistentVolume](ctx, s, "/api/v1/persistentvolumes", "")
	}
	return h, err
}

// lostWith lists the volumes that go with a node, which runs pods, when all of leaving go.
func (h holdings) lostWith(node string, leaving []string, pods []corev1.Pod) (lost []Volume) {
	stranded := StrandedVolumes(h.volumes, h.nodes, node, leaving)
	for _, name := range slices.Concat(stranded, hostPathVolumes(h.volumes, pods), h.lastReplicas(h.nodes, node, leaving)) {
		lost = append(lost, Volume{Name: name})
	}
	return append(lost, hostPaths(pods)...)
}

// staysInCluster is false for a Node that is leaving. One that another run has cordoned is on its way out too.
func staysInCluster(n corev1.Node, leaving []string) bool {
	return !slices.Contains(leaving, n.Name) && (!n.Spec.Unschedulable || n.Annotations[CordonAnnotation] == "")
}

func volumeName(volume *corev1.PersistentVolume) string {
	return "volume " + volume.Name + " of claim " + volume.Spec.ClaimRef.Namespace + "/" + volume.Spec.ClaimRef.Name
}

// hostPathVolumes lists the pods' persistent volumes that are a hostPath with no affinity, and so lie wherever the pod runs.
func hostPathVolumes(volumes []corev1.PersistentVolume, pods []corev1.Pod) (names []string) {
	for _, volume := range volumes {
		claim := volume.Spec.ClaimRef
		if claim != nil && volume.Spec.HostPath != nil && volume.Spec.NodeAffinity == nil && slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
			return pod.Namespace == claim.Namespace && slices.Contains(claimsOf(&pod), claim.Name)
		}) {
			names = append(names, volumeName(&volume))
		}
	}
	return names
}

// hostPaths lists the paths that ordinary pods can write to. What a finished pod wrote is still there.
func hostPaths(pods []corev1.Pod) (paths []Volume) {
	writers := map[string][]string{}
	for _, pod := range pods {
		for _, volume := range pod.Spec.Volumes {
			if !belongsToNode(&pod) && volume.HostPath != nil && holdsData(volume.HostPath) && isWritten(&pod, volume.Name) {
				name := "path " + path.Clean(volume.HostPath.Path)
				writers[name] = append(writers[name], identify(&pod).Controller)
			}
		}
	}
	for name, controllers := range writers {
		slices.Sort(controllers)
		paths = append(paths, Volume{Name: name, Writers: slices.Compact(controllers)})
	}
	slices.SortFunc(paths, func(a, b Volume) int { return strings.Compare(a.Name, b.Name) })
	return paths
}

// holdsData is false for what no reboot would keep either.
func holdsData(source *corev1.HostPathVolumeSource) bool {
	if kind := source.Type; kind != nil && (*kind == corev1.HostPathSocket || *kind == corev1.HostPathCharDev) {
		return false
	}
	return !slices.ContainsFunc([]string{"/dev/", "/proc/", "/sys/", "/run/", "/var/run/"}, func(root string) bool {
		return strings.HasPrefix(path.Clean(source.Path)+"/", root)
	})
}

func isWritten(pod *corev1.Pod, volume string) bool {
	return slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume && !m.ReadOnly })
	})
}

// StrandedVolumes lists the volumes in use that a node can reach and no node that stays can.
func StrandedVolumes(volumes []corev1.PersistentVolume, nodes []corev1.Node, node string, leaving []string) (stranded []string) {
	for _, volume := range volumes {
		claim, affinity := volume.Spec.ClaimRef, volume.Spec.NodeAffinity
		if claim == nil || affinity == nil || affinity.Required == nil {
			continue
		}
		selector := nodeaffinity.NewLazyErrorNodeSelector(affinity.Required)
		reaches := func(n corev1.Node) bool {
			matches, _ := selector.Match(&n) // a term that cannot be parsed matches no node, as in the scheduler
			return matches
		}
		here := slices.ContainsFunc(nodes, func(n corev1.Node) bool { return n.Name == node && reaches(n) })
		if here && !slices.ContainsFunc(nodes, func(n corev1.Node) bool { return staysInCluster(n, leaving) && reaches(n) }) {
			stranded = append(stranded, volumeName(&volume))
		}
	}
	return stranded
}

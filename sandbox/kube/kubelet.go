package kube

import (
	"cmp"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	controlPlaneLabel = "node-role.kubernetes.io/control-plane"
	// talosCordon marks a cordon that Talos lifts with its next boot, whoever has set it since.
	talosCordon = "talos.dev/cordoned"
)

// StaleAnnotation keeps a pod from starting again after a reboot, and leaves it its old status.
const StaleAnnotation = "sandbox.slipway.dev/stale"

// Kubelet is what a machine reports of itself.
type Kubelet struct {
	Name, Address                 string
	MachineID, BootID, SystemUUID string
	ControlPlane                  bool
	// OS is Talos if not given.
	OS string
}

// Node is the object that the kubelet registers.
func (k Kubelet) Node() *corev1.Node {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: k.Name, Labels: map[string]string{corev1.LabelHostname: k.Name}},
		Status: corev1.NodeStatus{
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: k.Address}, {Type: corev1.NodeHostName, Address: k.Name}},
			NodeInfo:   corev1.NodeSystemInfo{MachineID: k.MachineID, BootID: k.BootID, SystemUUID: k.SystemUUID, OSImage: cmp.Or(k.OS, "Talos (v1.13.9)"), KubeletVersion: "v1.34.3"},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now()}},
		},
	}
	if k.ControlPlane {
		node.Labels[controlPlaneLabel] = ""
	}
	return node
}

// StartKubelet registers a Node. If the name is taken it adopts that Node, with its UID and its cordon.
func (s *Server) StartKubelet(k Kubelet) {
	defer s.lock()()
	node := k.Node()
	if old, ok := find[*corev1.Node](s, "", k.Name); ok {
		old.Status = node.Status
		node = old
	}
	if metav1.HasAnnotation(node.ObjectMeta, talosCordon) {
		node.Spec.Unschedulable = false
		delete(node.Annotations, talosCordon)
	}
	s.put(node)
	s.kubelets[k.Name] = true
	s.restoreDaemons(k.Name)
	for _, pod := range s.podsOn(k.Name) {
		if pod.DeletionTimestamp != nil {
			s.stopPod(pod)
		} else if pod.Status.Phase == corev1.PodRunning {
			setReady(pod, true)
			s.put(pod)
			s.restartContainers(pod, k.BootID)
		}
	}
}

// restartContainers takes a phase, during which the pod has the status of the last boot.
func (s *Server) restartContainers(pod *corev1.Pod, boot string) {
	s.later(func() {
		if pod, ok := current(s, pod); ok && s.kubelets[pod.Spec.NodeName] && !metav1.HasAnnotation(pod.ObjectMeta, StaleAnnotation) {
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: pod.Labels["app"], ContainerID: "containerd://" + boot}}
			s.put(pod)
		}
	})
}

// renewLease stands for the kubelet's heartbeat, and is called when someone looks.
func (s *Server) renewLease(node string) {
	if s.kubelets[node] {
		renewed := metav1.NewMicroTime(time.Now().Truncate(s.options.Phase))
		s.put(&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: node, Namespace: corev1.NamespaceNodeLease}, Spec: coordinationv1.LeaseSpec{RenewTime: &renewed}})
	}
}

// StopKubelet silences a node. A phase later it and its pods turn unready.
func (s *Server) StopKubelet(name string) {
	defer s.lock()()
	delete(s.kubelets, name)
	s.noteOutages()
	s.later(func() {
		node, ok := find[*corev1.Node](s, "", name)
		if !ok || s.kubelets[name] {
			return
		}
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, Message: "Kubelet stopped posting node status."}}
		s.put(node)
		for _, pod := range s.podsOn(name) {
			setReady(pod, false)
			s.put(pod)
		}
	})
}

// Drain is the drain of Talos's graceful reset: it cordons, evicts what it may, and reports whether nothing is left.
func (s *Server) Drain(name string) bool {
	defer s.lock()()
	node, ok := find[*corev1.Node](s, "", name)
	if !ok {
		return true
	}
	if !node.Spec.Unschedulable {
		node.Spec.Unschedulable = true
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, talosCordon, "true")
		s.put(node)
	}
	drained := true
	for _, pod := range s.podsOn(name) {
		if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind != "DaemonSet" {
			drained = false
			_ = s.evict(pod, nil, false) // a budget's refusal is retried by the next pass
		}
	}
	return drained
}

func (s *Server) podsOn(node string) []*corev1.Pod {
	var pods []*corev1.Pod
	for _, pod := range all[*corev1.Pod](s) {
		if pod.Spec.NodeName == node {
			pods = append(pods, pod)
		}
	}
	return pods
}

// stopPod lets a terminating pod go, which takes a running kubelet and no finalizer.
func (s *Server) stopPod(pod *corev1.Pod) {
	s.later(func() {
		if pod, ok := current(s, pod); ok && s.kubelets[pod.Spec.NodeName] && len(pod.Finalizers) == 0 {
			s.dropPod(pod)
		}
	})
}

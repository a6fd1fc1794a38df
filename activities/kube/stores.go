package kube

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// stores are Longhorn and Rook, which keep copies of volumes on the nodes' own disks.
type stores struct {
	longhorn []longhornVolume
	// replicas are by the name of their volume.
	replicas map[string][]longhornReplica
	ceph     []cephCluster
	// blocking are the budgets that Rook sets while placement groups are not clean.
	blocking []string
}

type longhornVolume struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		State      string `json:"state"`
		Robustness string `json:"robustness"`
	} `json:"status"`
}

type longhornReplica struct {
	Spec struct {
		VolumeName string `json:"volumeName"`
		NodeID     string `json:"nodeID"`
		HealthyAt  string `json:"healthyAt"`
		FailedAt   string `json:"failedAt"`
	} `json:"spec"`
}

func (r longhornReplica) good() bool { return r.Spec.HealthyAt != "" && r.Spec.FailedAt == "" }

type cephCluster struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		External struct {
			Enable bool `json:"enable"`
		} `json:"external"`
	} `json:"spec"`
	Status struct {
		Ceph struct {
			Health      string `json:"health"`
			LastChecked string `json:"lastChecked"`
		} `json:"ceph"`
	} `json:"status"`
}

// groupPath returns the path of an API group, or "" if the server says that it has none. Every user may ask
// this, whereas a list is forbidden to one without the right whether or not the group is there.
func (s *session) groupPath(ctx context.Context, name string) (string, error) {
	group, err := get[metav1.APIGroup](ctx, s, "/apis/"+name, nil)
	switch {
	case codeOf(err) == http.StatusNotFound:
		return "", nil
	case err != nil:
		return "", classify(err, "look for the API group "+name)
	default:
		return "/apis/" + group.PreferredVersion.GroupVersion, nil
	}
}

func (s *session) stores(ctx context.Context) (found stores, err error) {
	if err := found.readLonghorn(ctx, s); err != nil {
		return found, err
	}
	err = found.readRook(ctx, s)
	return found, err
}

func (st *stores) readLonghorn(ctx context.Context, s *session) error {
	group, err := s.groupPath(ctx, "longhorn.io")
	if group == "" {
		return err
	}
	if st.longhorn, err = list[longhornVolume](ctx, s, group+"/volumes", ""); err != nil {
		return err
	}
	replicas, err := list[longhornReplica](ctx, s, group+"/replicas", "")
	st.replicas = map[string][]longhornReplica{}
	for _, replica := range replicas {
		st.replicas[replica.Spec.VolumeName] = append(st.replicas[replica.Spec.VolumeName], replica)
	}
	return err
}

func (st *stores) readRook(ctx context.Context, s *session) error {
	group, err := s.groupPath(ctx, "ceph.rook.io")
	if group == "" {
		return err
	}
	if st.ceph, err = list[cephCluster](ctx, s, group+"/cephclusters", ""); err != nil {
		return err
	}
	// An external cluster keeps nothing on these nodes.
	st.ceph = slices.DeleteFunc(st.ceph, func(c cephCluster) bool { return c.Spec.External.Enable })
	for _, cluster := range st.ceph {
		budgets, err := list[policyv1.PodDisruptionBudget](ctx, s, "/apis/policy/v1/namespaces/"+cluster.Namespace+"/poddisruptionbudgets", "")
		if err != nil {
			return err
		}
		for _, budget := range budgets {
			if strings.HasPrefix(budget.Name, "rook-ceph-osd-") {
				st.blocking = append(st.blocking, budget.Name)
			}
		}
	}
	return nil
}

// names lists the stores that are in use.
func (st *stores) names() (names []string) {
	if len(st.longhorn) > 0 {
		names = append(names, "Longhorn")
	}
	if len(st.ceph) > 0 {
		names = append(names, "Rook")
	}
	return names
}

// problems says what keeps the stores from being healthy.
func (st *stores) problems(nodes []corev1.Node) (found []string) {
	for _, volume := range st.longhorn {
		// A detached volume's robustness is unknown, unless it is faulted.
		attached, robustness := volume.Status.State == "attached", cmp.Or(volume.Status.Robustness, "unknown")
		if attached && robustness != "healthy" || robustness == "degraded" || robustness == "faulted" {
			found = append(found, "Longhorn volume "+volume.Name+" is "+robustness)
			continue
		}
		for _, replica := range st.replicas[volume.Name] {
			// Its status is from before that node went.
			if attached && replica.good() && !slices.ContainsFunc(nodes, func(n corev1.Node) bool { return n.Name == replica.Spec.NodeID }) {
				found = append(found, "Longhorn volume "+volume.Name+" still counts a replica on "+replica.Spec.NodeID)
			}
		}
	}
	for _, cluster := range st.ceph {
		if health := cluster.Status.Ceph.Health; health != "HEALTH_OK" {
			found = append(found, "Ceph cluster "+cluster.Name+" is "+cmp.Or(health, "of unknown health"))
		}
	}
	for _, budget := range st.blocking {
		found = append(found, "Rook still blocks drains with the budget "+budget)
	}
	return found
}

// lastReplicas lists the Longhorn volumes that have a replica on a node, and would have no good one left.
func (st *stores) lastReplicas(nodes []corev1.Node, node string, leaving []string) (lost []string) {
	for _, volume := range st.longhorn {
		here, elsewhere := false, false
		for _, replica := range st.replicas[volume.Name] {
			// Even a replica that has failed is what a faulted volume is salvaged from.
			here = here || replica.Spec.NodeID == node
			elsewhere = elsewhere || replica.good() && replica.Spec.NodeID != node && slices.ContainsFunc(nodes, func(n corev1.Node) bool {
				// Only an attached volume is rebuilt between one node and the next.
				return n.Name == replica.Spec.NodeID && (volume.Status.State == "attached" || staysInCluster(n, leaving))
			})
		}
		if here && !elsewhere {
			lost = append(lost, "Longhorn volume "+volume.Name)
		}
	}
	return lost
}

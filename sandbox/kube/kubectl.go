package kube

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/version"
)

// discover answers the paths by which kubectl learns what the server has.
func (s *Server) discover(path string) (int, any, error) {
	groups := metav1.APIGroupList{TypeMeta: metav1.TypeMeta{Kind: "APIGroupList", APIVersion: "v1"}}
	resources := metav1.APIResourceList{TypeMeta: metav1.TypeMeta{Kind: "APIResourceList", APIVersion: "v1"}}
	for _, k := range s.served() {
		served := metav1.GroupVersionForDiscovery{GroupVersion: k.version.String(), Version: k.version.Version}
		group := metav1.APIGroup{Name: k.version.Group, Versions: []metav1.GroupVersionForDiscovery{served}, PreferredVersion: served}
		if path == "/apis/"+group.Name {
			group.Kind, group.APIVersion = "APIGroup", "v1"
			return http.StatusOK, group, nil
		}
		if group.Name != "" && !slices.ContainsFunc(groups.Groups, func(g metav1.APIGroup) bool { return g.Name == group.Name }) {
			groups.Groups = append(groups.Groups, group)
		}
		if path == "/api/"+served.GroupVersion || path == "/apis/"+served.GroupVersion {
			resources.GroupVersion = served.GroupVersion
			resources.APIResources = append(resources.APIResources, metav1.APIResource{
				Name: k.plural, SingularName: strings.ToLower(k.name()), ShortNames: []string{k.short}, Kind: k.name(), Namespaced: k.namespaced,
				Verbs: []string{"create", "delete", "get", "list", "patch"},
			})
		}
	}
	switch {
	case path == "/version":
		return http.StatusOK, version.Info{Major: "1", Minor: "34", GitVersion: "v1.34.3"}, nil
	case path == "/api":
		return http.StatusOK, metav1.APIVersions{TypeMeta: metav1.TypeMeta{Kind: "APIVersions"}, Versions: []string{"v1"}}, nil
	case path == "/apis":
		return http.StatusOK, groups, nil
	case resources.GroupVersion != "":
		return http.StatusOK, resources, nil
	default:
		return 0, nil, errNoGroup
	}
}

func wantsTable(r request) bool { return strings.Contains(r.Header.Get("Accept"), "as=Table") }

// table is what `kubectl get` prints.
func table(objects []Object) *metav1.Table {
	t := &metav1.Table{TypeMeta: metav1.TypeMeta{Kind: "Table", APIVersion: "meta.k8s.io/v1"}}
	for _, o := range objects {
		columns, cells := []string{"Name"}, []any{o.GetName()}
		switch o := o.(type) {
		case *corev1.Node:
			columns, cells = append(columns, "Status"), append(cells, nodeStatus(o))
		case *corev1.Pod:
			status := string(o.Status.Phase)
			if o.DeletionTimestamp != nil {
				status = "Terminating"
			}
			columns, cells = append(columns, "Status", "Node"), append(cells, status, cmp.Or(o.Spec.NodeName, "<none>"))
		}
		t.ColumnDefinitions = nil
		for _, column := range columns {
			t.ColumnDefinitions = append(t.ColumnDefinitions, metav1.TableColumnDefinition{Name: column, Type: "string"})
		}
		t.Rows = append(t.Rows, metav1.TableRow{Cells: cells, Object: runtime.RawExtension{Object: o}})
	}
	return t
}

func nodeStatus(node *corev1.Node) string {
	status := "NotReady"
	if len(node.Status.Conditions) > 0 && node.Status.Conditions[0].Status == corev1.ConditionTrue {
		status = "Ready"
	}
	if node.Spec.Unschedulable {
		status += ",SchedulingDisabled"
	}
	return status
}

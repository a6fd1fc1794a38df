package kube_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/slipway-dev/slipway/sandbox/kube"
)

// exchange is a request to a real kube-apiserver 1.34.3, and its reply.
type exchange struct {
	Request struct {
		Method, Path string
		Body         json.RawMessage
	}
	Status     int
	RetryAfter string `json:"retry_after"`
	Reply      json.RawMessage
}

// gist is what a client could act on in a reply: all of a Status, and the telling parts of an object.
type gist struct {
	Message, Reason string
	Code            int
	Details         metav1.StatusDetails
	Metadata        struct {
		UID               string
		DeletionTimestamp *present
		Finalizers        []string
	}
	Spec struct{ Unschedulable bool }
}

type present struct{}

func (*present) UnmarshalJSON([]byte) error { return nil }

func gistOf(t *testing.T, reply []byte) (g gist) {
	require.NoError(t, json.Unmarshal(reply, &g))
	// The real server repeats the cause of a validation error.
	g.Details.Causes = g.Details.Causes[:min(len(g.Details.Causes), 1)]
	return g
}

func pod(name string, uid types.UID, changes ...func(*corev1.Pod)) *corev1.Pod {
	p := kube.Pod(name, name, "w1", changes...)
	p.UID = uid
	return p
}

func counted(app string, allowed, healthy int32) *policyv1.PodDisruptionBudget {
	budget := kube.Budget(app, 1)
	budget.Status = policyv1.PodDisruptionBudgetStatus{ObservedGeneration: 1, DisruptionsAllowed: allowed, CurrentHealthy: healthy, DesiredHealthy: 1}
	return budget
}

func node(uid types.UID, finalizers ...string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "w1", UID: uid, Finalizers: finalizers}}
}

// before is the state that each recording's note describes. A case without an entry follows from the one before it.
func before() map[string][]kube.Object {
	unready := func(p *corev1.Pod) { p.Status.Conditions = nil }
	in := func(phase corev1.PodPhase) func(*corev1.Pod) { return func(p *corev1.Pod) { p.Status.Phase = phase } }
	second, always := counted("two", 1, 2), counted("u2", 0, 0)
	second.Name, always.Spec.UnhealthyPodEvictionPolicy = "second", new(policyv1.AlwaysAllow)
	return map[string][]kube.Object{
		"accepted":                    {pod("plain", "1b105079-c490-4979-847f-faffa1fab0c6")},
		"wrong-uid":                   {pod("uid", "4b21b40d-91a9-4f48-a5c2-839897fc115b")},
		"budget-not-computed":         {pod("a", "5dfcc65c-8079-4200-ac26-57621aa416af"), kube.Budget("a", 1)},
		"budget-exhausted":            {counted("a", 0, 1)},
		"budget-allows-dry-run":       {counted("a", 1, 2)},
		"budget-allows":               {counted("a", 1, 2)},
		"two-budgets":                 {pod("two", ""), counted("two", 1, 2), second},
		"pending-pod":                 {pod("pend", "", in(corev1.PodPending)), counted("pend", 0, 1)},
		"finished-pod":                {pod("done", "", in(corev1.PodSucceeded)), counted("done", 0, 1)},
		"unready-budget-unmet":        {pod("u1", "", unready), counted("u1", 0, 0)},
		"unready-budget-met":          {counted("u1", 0, 1)},
		"unready-always-allow":        {pod("u2", "", unready), always},
		"daemonset-pod":               {pod("ds", "", kube.ControlledBy("DaemonSet"))},
		"mirror-pod":                  {pod("mirror", "", func(p *corev1.Pod) { p.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "x"} })},
		"grace-zero":                  {pod("z", "")},
		"cordon-wrong-uid-merge":      {kube.Budget("so that the Node's version is not 1", 1), node("2d6cbbde-aa2f-47b1-b4c4-84136944bc00")},
		"delete-after-reregistration": {node("2a76c9f0-9ba2-40fe-a997-16e7301437f8")},
		"delete-with-finalizer":       {node("2a76c9f0-9ba2-40fe-a997-16e7301437f8", "example.com/hold")},
	}
}

func TestRepliesMatchTheRecordings(t *testing.T) {
	server := kube.New(kube.Options{NoControllers: true})
	defer server.Close()
	server.TerminateNamespace("going")
	address, err := server.Listen(func() kube.Health { return kube.Up })
	require.NoError(t, err)

	for _, file := range []string{"eviction.json", "node.json"} {
		data, err := os.ReadFile(path.Join("testdata", file))
		require.NoError(t, err)
		// Token by token, because the order of the cases matters.
		cases := json.NewDecoder(bytes.NewReader(data))
		_, err = cases.Token()
		for require.NoError(t, err); cases.More(); {
			key, _ := cases.Token()
			name, kubeconfig := key.(string), server.Kubeconfig(address)
			var recorded exchange
			require.NoError(t, cases.Decode(&recorded))
			if server.Put(before()[name]...); name == "not-permitted" {
				kubeconfig = server.ViewerKubeconfig(address)
			}
			got := replay(t, kubeconfig, recorded)
			assert.Equal(t, recorded.Status, got.Status, name)
			assert.Equal(t, recorded.RetryAfter, got.RetryAfter, name)
			if name != "budget-afterwards" {
				assert.Equal(t, gistOf(t, recorded.Reply), gistOf(t, got.Reply), name)
				continue
			}
			var want policyv1.PodDisruptionBudgetStatus
			var budget policyv1.PodDisruptionBudget
			require.NoError(t, cmp.Or(json.Unmarshal(recorded.Reply, &want), json.Unmarshal(got.Reply, &budget)))
			assert.Equal(t, []int32{want.DisruptionsAllowed, want.CurrentHealthy}, []int32{budget.Status.DisruptionsAllowed, budget.Status.CurrentHealthy})
		}
	}
}

func replay(t *testing.T, kubeconfig []byte, recorded exchange) (got exchange) {
	config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	require.NoError(t, err)
	client, err := rest.HTTPClientFor(config)
	require.NoError(t, err)
	request, err := http.NewRequestWithContext(t.Context(), recorded.Request.Method, config.Host+recorded.Request.Path, bytes.NewReader(recorded.Request.Body))
	require.NoError(t, err)
	if strings.HasPrefix(string(recorded.Request.Body), "[") {
		request.Header.Set("Content-Type", string(types.JSONPatchType))
	}
	response, err := client.Do(request)
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	require.NoError(t, json.NewDecoder(response.Body).Decode(&got.Reply))
	got.Status, got.RetryAfter = response.StatusCode, response.Header.Get("Retry-After")
	return got
}

//go:build real

package realcluster

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/slipway-dev/slipway/sandbox/kube"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

// Kubernetes is a real API server and controller manager. It stands in itself for the scheduler and the kubelets.
type Kubernetes struct {
	// Admin and Slipway are kubeconfigs. The user "slipway" starts with no rights.
	Admin, Slipway string
	Core           *coreclient.CoreV1Client

	mu       sync.Mutex
	kubelets map[string]kube.Kubelet
	// registered holds the boots that have registered, since a running kubelet does so only once.
	registered map[string]bool
}

// NewKubernetes returns a cluster that takes kubelets, and has yet to be started.
func NewKubernetes() *Kubernetes {
	return &Kubernetes{kubelets: map[string]kube.Kubelet{}, registered: map[string]bool{}}
}

// Start runs the programs on an etcd, and returns once every kubelet has its Node.
func (k *Kubernetes) Start(t testing.TB, etcdURL string) {
	dir, address := t.TempDir(), freeAddress(t)
	write := func(name string, content []byte) string {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		return filepath.Join(dir, name)
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	der, err := x509.MarshalECPrivateKey(key)
	require.NoError(t, err)
	keyFile := write("accounts.key", pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}))
	admin, user := rand.Text(), rand.Text()
	kubeconfig := func(name, token string) string {
		return write(name, fmt.Appendf(nil, "current-context: c\ncontexts: [{name: c, context: {cluster: c, user: u}}]\nusers: [{name: u, user: {token: %s}}]\n"+
			"clusters: [{name: c, cluster: {server: 'https://%s', certificate-authority: apiserver.crt}}]\n", token, address))
	}
	k.Admin, k.Slipway = kubeconfig("admin", admin), kubeconfig("slipway", user)

	_, port, _ := net.SplitHostPort(address)
	_, err = start(t, dir, "kube-apiserver", "--etcd-servers="+etcdURL, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
		"--endpoint-reconciler-type=none", "--secure-port="+port, "--cert-dir="+dir, "--service-cluster-ip-range=10.96.0.0/16",
		"--service-account-issuer=https://kubernetes.default.svc", "--service-account-key-file="+keyFile, "--service-account-signing-key-file="+keyFile,
		"--token-auth-file="+write("tokens", []byte(admin+",admin,1,system:masters\n"+user+",slipway,2\n")), "--authorization-mode=RBAC")
	require.NoError(t, err)
	harness.Eventually(t, "kube-apiserver is ready", func() bool {
		config, err := clientcmd.BuildConfigFromFlags("", k.Admin)
		if err == nil {
			config.QPS = -1
			k.Core, err = coreclient.NewForConfig(config)
		}
		return err == nil && k.Core.RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error() == nil
	})
	_, err = start(t, dir, "kube-controller-manager", "--kubeconfig="+k.Admin, "--leader-elect=false", "--secure-port=0",
		"--controllers=disruption,podgc,serviceaccount,replicaset,nodelifecycle", "--node-monitor-period=1s", "--node-monitor-grace-period=12s")
	require.NoError(t, err)

	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		for tick := 0; t.Context().Err() == nil; tick++ {
			k.sync(t.Context(), tick%8 == 0)
			time.Sleep(250 * time.Millisecond)
		}
	})
	harness.Eventually(t, "the Nodes and the default service account exist", func() bool {
		_, err := k.Core.ServiceAccounts(metav1.NamespaceDefault).Get(t.Context(), "default", metav1.GetOptions{})
		k.mu.Lock()
		defer k.mu.Unlock()
		return err == nil && len(k.registered) == len(k.kubelets)
	})
}

// StartKubelet registers a Node, and keeps it and its pods going.
func (k *Kubernetes) StartKubelet(kubelet kube.Kubelet) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.kubelets[kubelet.Name] = kubelet
}

// StopKubelet ends a Node's heartbeats.
func (k *Kubernetes) StopKubelet(name string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.kubelets, name)
}

// Drain does nothing: slipway never asks for a graceful reset.
func (k *Kubernetes) Drain(string) bool { return true }

// sync is one pass of the kubelets and the scheduler. What fails is tried again by the next.
func (k *Kubernetes) sync(ctx context.Context, heartbeat bool) {
	k.mu.Lock()
	kubelets := maps.Clone(k.kubelets)
	k.mu.Unlock()
	for _, kubelet := range kubelets {
		if !k.registered[kubelet.BootID] {
			_, err := k.Core.Nodes().Create(ctx, kubelet.Node(), metav1.CreateOptions{})
			k.mu.Lock()
			if err == nil || apierrors.IsAlreadyExists(err) {
				k.registered[kubelet.BootID] = true
			}
			k.mu.Unlock()
		} else if status, err := json.Marshal(corev1.Node{Status: kubelet.Node().Status}); heartbeat && err == nil {
			_, _ = k.Core.Nodes().Patch(ctx, kubelet.Name, types.MergePatchType, status, metav1.PatchOptions{}, "status")
		}
	}
	pods := k.Core.Pods(metav1.NamespaceDefault)
	listed, err := pods.List(ctx, metav1.ListOptions{})
	if err != nil {
		return
	}
	for _, pod := range listed.Items {
		switch _, running := kubelets[pod.Spec.NodeName]; {
		case pod.Spec.NodeName == "":
			k.schedule(ctx, pod, kubelets)
		case running && pod.DeletionTimestamp != nil:
			_ = pods.Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0))
		case running && pod.Status.Phase != corev1.PodRunning:
			pod.Status = kube.Pod("", "", "").Status
			_, _ = pods.UpdateStatus(ctx, &pod, metav1.UpdateOptions{})
		}
	}
}

// schedule binds a pod to the first worker that is not cordoned.
func (k *Kubernetes) schedule(ctx context.Context, pod corev1.Pod, kubelets map[string]kube.Kubelet) {
	for _, name := range slices.Sorted(maps.Keys(kubelets)) {
		if node, err := k.Core.Nodes().Get(ctx, name, metav1.GetOptions{}); err == nil && !node.Spec.Unschedulable && !kubelets[name].ControlPlane {
			binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Name: name}}
			_ = k.Core.Pods(pod.Namespace).Bind(ctx, binding, metav1.CreateOptions{})
			return
		}
	}
}

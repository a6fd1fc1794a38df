// Package kube holds slipway's activities on Kubernetes, and the pure rules
// that say what a node's removal would cost.
package kube

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/front"
	"github.com/slipway-dev/slipway/internal/pace"
	"github.com/slipway-dev/slipway/internal/reach"
	"github.com/slipway-dev/slipway/internal/text"
)

// System is Kubernetes's name in connections, pins and locks.
const System = "kube"

const (
	apiPort = 6443
	// userAgent is also what Kubernetes records as the manager of the fields that slipway writes.
	userAgent = "slipway"
)

// Tasks are this package's activities.
var Tasks = task.NewSet[*Client](System)

// Settings say how to reach one Kubernetes cluster.
type Settings struct {
	Kubeconfig string `json:"kubeconfig" jsonschema:"The path of a kubeconfig, or several as in KUBECONFIG."`
	Context    string `json:"context,omitempty" jsonschema:"The context to use; the file's current one if not given."`
	// AddressMap is for a cluster behind NAT, or with its API servers on another port.
	AddressMap map[string]string `json:"address_map,omitempty" jsonschema:"For each control plane's own address, the host and port at which its API server is reached."`
	RateLimit  int               `json:"rate_limit,omitempty" jsonschema:"The most requests a second; 200 if not given."`
}

// SettingsFromEnv reads KUBECONFIG, as kubectl does. It returns nil if that is not set.
func SettingsFromEnv(getenv func(string) string) *Settings {
	if getenv("KUBECONFIG") == "" {
		return nil
	}
	return &Settings{
		Kubeconfig: getenv("KUBECONFIG"), Context: getenv("SLIPWAY_KUBE_CONTEXT"),
		AddressMap: reach.SplitMap(getenv("SLIPWAY_KUBE_ADDRESS_MAP")), RateLimit: pace.Parse(getenv("SLIPWAY_KUBE_RATE_LIMIT")),
	}
}

// Client is a worker's connection to one Kubernetes cluster.
type Client struct {
	config    *rest.Config
	addresses reach.Map
	limiter   *pace.Limiter
	pin       string
	// verified is true when the cluster's own CA vouches for an API server, so that any of them may be used.
	verified bool
	// last is the API server that answered last.
	last atomic.Pointer[string]
}

// NewClient reads the kubeconfig. It makes no call.
func NewClient(settings Settings) (*Client, error) {
	invalid := func(format string, args ...any) error {
		return api.Errorf(api.InvalidSettings, "the kubeconfig %s %s", settings.Kubeconfig, fmt.Sprintf(format, args...))
	}
	rules := &clientcmd.ClientConfigLoadingRules{Precedence: filepath.SplitList(settings.Kubeconfig)}
	if len(rules.Precedence) == 1 {
		if _, err := os.Stat(settings.Kubeconfig); err != nil {
			return nil, invalid("cannot be read: %v", err)
		}
	}
	loaded, err := rules.Load()
	if err != nil {
		// The parser's own words could quote a token.
		return nil, invalid("cannot be read as YAML; try `kubectl config view`")
	}
	// The deferred loader is avoided, since it falls back to the cluster that this process runs in.
	config, err := clientcmd.NewNonInteractiveClientConfig(*loaded, settings.Context, &clientcmd.ConfigOverrides{}, rules).ClientConfig()
	if err == nil {
		err = rest.LoadTLSFiles(config)
	}
	if err != nil {
		return nil, invalid("cannot be used: %v", err)
	}
	c := &Client{config: config, pin: config.Host}
	if server, err := url.Parse(config.Host); err == nil && server.User != nil {
		return nil, invalid("has a password in its server's URL; give it under `users`")
	}
	if ca, _ := pem.Decode(config.CAData); ca != nil {
		digest := sha256.Sum256(ca.Bytes)
		c.pin, c.verified = fmt.Sprintf("ca-%x", digest[:8]), !config.Insecure
	}
	if c.addresses, err = reach.NewMap(settings.AddressMap, apiPort); err != nil {
		return nil, api.Errorf(api.InvalidSettings, "the address map for Kubernetes: %v", err)
	}
	if c.limiter, err = pace.New("Kubernetes", settings.RateLimit, 200); err != nil {
		return nil, err
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		// An eviction's Retry-After is about one disruption budget.
		return front.Screen(c.limiter.Heed(task.Listen(next), func(r *http.Request) bool { return !strings.HasSuffix(r.URL.Path, "/eviction") }), isOwn)
	})

	if err := useAuthProvider(config, settings); err != nil {
		return nil, invalid("cannot be used: %v", err)
	}

	// Bodies are plain JSON. The scheme needs only Status, to decode errors.
	scheme := runtime.NewScheme()
	config.GroupVersion = &schema.GroupVersion{Version: "v1"}
	metav1.AddToGroupVersion(scheme, *config.GroupVersion)
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	// A negative QPS switches the library's own limiter off.
	config.UserAgent, config.WarningHandler, config.QPS = userAgent, rest.NoWarnings{}, -1
	return c, nil
}

// ClusterName is the address of the cluster's API.
func (c *Client) ClusterName() string { return c.config.Host }

// Pin is the digest of the cluster's CA, which stays while API servers come and go. Without a CA it is the URL.
func (c *Client) Pin() string { return c.pin }

// Check counts the Nodes. It asks for no right to change them: a kubeconfig may be set for other uses.
func (c *Client) Check(ctx context.Context) (string, error) {
	found, err := c.survey(ctx, nil)
	if err == nil && found.Trouble != nil {
		err = found.Trouble
	}
	described := "Kubernetes at " + c.config.Host + ", with " + text.Count(len(found.Nodes), "Node")
	var notReady []string
	for _, node := range found.Nodes {
		if !node.Ready {
			notReady = append(notReady, node.Name)
		}
	}
	if len(notReady) > 0 {
		described += "; not Ready: " + text.Few(notReady, 5)
	}
	return described, err
}

// server returns a client for one API server.
func (c *Client) server(host string) (*rest.RESTClient, error) {
	config := rest.CopyConfig(c.config)
	if host != config.Host {
		// Every API server's certificate has this name, whatever address reaches it.
		config.Host, config.ServerName = host, cmp.Or(config.ServerName, "kubernetes")
	}
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, api.Errorf(api.InvalidSettings, "the kubeconfig cannot be used: %v", err)
	}
	return client, nil
}

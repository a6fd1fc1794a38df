// Package talos holds slipway's activities on Talos machines and their etcd,
// and the pure rules that judge a change of membership.
package talos

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/client"
	clientconfig "github.com/siderolabs/talos/pkg/machinery/client/config"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/pace"
	"github.com/slipway-dev/slipway/internal/reach"
	"github.com/slipway-dev/slipway/internal/text"
)

// System is Talos's name in connections, pins and locks.
const System = "talos"

const (
	apiPort   = 50000
	adminRole = "os:admin"
)

// Tasks are this package's activities.
var Tasks = task.NewSet[*Client](System)

// Settings say how to reach one Talos cluster.
type Settings struct {
	Talosconfig string `json:"talosconfig" jsonschema:"The path of a talosconfig with the os:admin role."`
	Context     string `json:"context,omitempty" jsonschema:"The context to use; the file's current one if not given."`
	// AddressMap is for a cluster behind NAT.
	AddressMap map[string]string `json:"address_map,omitempty" jsonschema:"For each node's own address, the host and port at which its Talos API is reached."`
	RateLimit  int               `json:"rate_limit,omitempty" jsonschema:"The most visits to machines a second, each of a few calls; 200 if not given."`
}

// SettingsFromEnv reads TALOSCONFIG, as talosctl does. It returns nil if that is not set.
func SettingsFromEnv(getenv func(string) string) *Settings {
	if getenv("TALOSCONFIG") == "" {
		return nil
	}
	return &Settings{
		Talosconfig: getenv("TALOSCONFIG"), Context: getenv("SLIPWAY_TALOS_CONTEXT"),
		AddressMap: reach.SplitMap(getenv("SLIPWAY_TALOS_ADDRESS_MAP")), RateLimit: pace.Parse(getenv("SLIPWAY_TALOS_RATE_LIMIT")),
	}
}

// Client is a worker's connection to one Talos cluster. It holds no open
// connection: machines reboot under it, and each look must see them afresh.
type Client struct {
	endpoints, nodes []string
	addresses        reach.Map
	pin              string
	// context is the name of the talosconfig's context.
	context  string
	roots    *x509.CertPool
	identity tls.Certificate
	// limiter counts visits and not calls: a wait between the calls of a probe could make a live machine pass for dead.
	limiter *pace.Limiter
}

// NewClient reads the talosconfig. It makes no call.
func NewClient(settings Settings) (*Client, error) {
	invalid := func(format string, args ...any) *api.Error {
		return api.Errorf(api.InvalidSettings, "the talosconfig %s %s", settings.Talosconfig, fmt.Sprintf(format, args...))
	}
	data, err := os.ReadFile(settings.Talosconfig)
	if err != nil {
		return nil, invalid("cannot be read: %v", err)
	}
	// The parser's own words could quote the key.
	config, err := parseTalosconfig(data)
	if err != nil {
		return nil, invalid("is not YAML as `talosctl gen config` writes it")
	}
	name := cmp.Or(settings.Context, config.Context)
	chosen := config.Contexts[name]
	if chosen == nil {
		return nil, invalid("has no context %q; %s", name, text.Suggest(name, slices.Sorted(maps.Keys(config.Contexts))))
	}
	ca, _ := base64.StdEncoding.DecodeString(chosen.CA) // judged by what it decodes to
	c := &Client{roots: x509.NewCertPool(), pin: fingerprint(ca), nodes: chosen.Nodes, context: name}
	identity, err := client.CertificateFromConfigContext(chosen)
	if err != nil || identity == nil || !c.roots.AppendCertsFromPEM(ca) {
		return nil, invalid("needs a valid ca, crt and key in context %q", name).WithHint("slipway uses a client certificate, and cannot sign in through Omni")
	}
	c.identity = *identity
	for _, endpoint := range chosen.Endpoints {
		c.endpoints = append(c.endpoints, strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(endpoint), "https://"), "/"))
	}
	if len(c.endpoints) == 0 {
		return nil, invalid("has no endpoints in context %q", name).WithHint("add the control planes with `talosctl config endpoint ADDRESS...`")
	}
	if c.addresses, err = reach.NewMap(settings.AddressMap, apiPort); err != nil {
		return nil, api.Errorf(api.InvalidSettings, "the address map for Talos: %v", err)
	}
	if c.limiter, err = pace.New("Talos", settings.RateLimit, 200); err != nil {
		return nil, err
	}
	return c, nil
}

// parseTalosconfig survives the library's panic over an empty context.
func parseTalosconfig(data []byte) (config *clientconfig.Config, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("parse a talosconfig: %v", cause)
		}
	}()
	return clientconfig.FromBytes(data)
}

func fingerprint(certificatePEM []byte) string {
	block, _ := pem.Decode(certificatePEM)
	if block == nil {
		return ""
	}
	digest := sha256.Sum256(block.Bytes)
	return fmt.Sprintf("ca-%x", digest[:8])
}

// ClusterName is the talosconfig's name for the cluster.
func (c *Client) ClusterName() string { return c.context }

// Pin is the digest of the cluster's CA, which stays while endpoints come and go.
func (c *Client) Pin() string { return c.pin }

// Check names the cluster and probes its members: etcd lists a dead one like any other.
func (c *Client) Check(ctx context.Context) (string, error) {
	found, err := c.survey(ctx, SurveyRequest{Probe: true})
	if err == nil && found.Trouble != nil {
		err = found.Trouble
	}
	if err == nil {
		err = found.Etcd.whole()
	}
	return fmt.Sprintf("Talos cluster %s, with %s", found.Name, text.Count(len(found.Etcd.Members), "etcd member")), err
}

// requireAdmin finds out from the certificate what would otherwise fail halfway through a run.
func (c *Client) requireAdmin() error {
	const renew = "make a new talosconfig with `talosctl config new --roles os:admin`"
	switch leaf := c.identity.Leaf; {
	case time.Now().After(leaf.NotAfter):
		return api.Errorf(api.PermissionDenied, "the talosconfig's certificate expired on %s", leaf.NotAfter.Format(time.DateOnly)).WithHint(renew)
	case !slices.Contains(leaf.Subject.Organization, adminRole):
		return api.Errorf(api.PermissionDenied, "the talosconfig has the role %s, but slipway needs %s", strings.Join(leaf.Subject.Organization, ", "), adminRole).WithHint(renew)
	default:
		return nil
	}
}

package talos

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"reflect"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/reach"
)

// ReadConfigs reads machine configs, checks that they are for this cluster and, if asked, has the machines validate them.
var ReadConfigs = task.Read(Tasks, "TalosReadConfigs", "Read the machine configs", (*Client).readConfigs)

// ConfigsRequest is the input of ReadConfigs.
type ConfigsRequest struct {
	// ClusterID may be empty while it is not known.
	ClusterID string       `json:"cluster_id"`
	Joiners   []api.Joiner `json:"joiners"`
	// Shared is the config of the joiners that have none.
	Shared api.Secret `json:"shared,omitzero"`
	// TryOn has the hardware of each machine that is to get its config as a dry run, by address.
	TryOn map[string]Hardware `json:"try_on,omitempty"`
}

// Intent is what a machine config makes of a machine. It holds no secret.
type Intent struct {
	ControlPlane bool `json:"control_plane,omitempty"`
	// Hostname is empty when DHCP or Talos chooses it.
	Hostname string `json:"hostname,omitempty"`
	// Wants is nil in a plan of the first edition.
	Wants *Wants `json:"wants,omitempty"`
}

func (i Intent) matches(now Intent) bool {
	if i.Wants == nil {
		now.Wants = nil
	}
	return reflect.DeepEqual(i, now)
}

// document is the little that slipway reads of a config. The machine validates
// the rest, so that a config for a newer Talos than slipway knows still works.
type document struct {
	Kind      string    `yaml:"kind"`
	Name      string    `yaml:"name"`
	Hostname  string    `yaml:"hostname"`
	ClusterID string    `yaml:"clusterID"`
	Addresses yaml.Node `yaml:"addresses"`
	Installer struct {
		Image string `yaml:"image"`
	} `yaml:"installer"`
	Machine *struct {
		Type string `yaml:"type"`
		CA   struct {
			Crt string `yaml:"crt"`
		} `yaml:"ca"`
		Network struct {
			Hostname   string `yaml:"hostname"`
			Interfaces []link `yaml:"interfaces"`
		} `yaml:"network"`
		Install install `yaml:"install"`
	} `yaml:"machine"`
	Cluster struct {
		ID string `yaml:"id"`
	} `yaml:"cluster"`
}

func (c *Client) readConfigs(ctx context.Context, in ConfigsRequest) ([]Intent, error) {
	intents := make([]Intent, len(in.Joiners))
	configs, errs := make([]string, len(in.Joiners)), make([]error, len(in.Joiners))
	for i, joiner := range in.Joiners {
		joiner.Config = cmp.Or(joiner.Config, in.Shared)
		var err error
		if configs[i], intents[i], err = c.readConfig(ctx, joiner, in.ClusterID); err != nil {
			return nil, err
		}
	}
	each(len(configs), func(i int) {
		address := in.Joiners[i].Address
		if hardware, try := in.TryOn[address]; try {
			_, errs[i] = c.sendConfig(ctx, Target{Machine: Machine{Address: reach.Canonical(address), Hardware: hardware}}, configs[i], true)
		}
	})
	return intents, cmp.Or(errs...)
}

func (c *Client) readConfig(ctx context.Context, joiner api.Joiner, clusterID string) (config string, intent Intent, err error) {
	if config, err = task.Reveal(ctx, joiner.Config); err != nil {
		return "", intent, err
	}
	bad := func(kind api.ErrorType, what string) *api.Error {
		return api.Errorf(kind, "the machine config of %s %s", joiner.Address, what)
	}
	documents, secrets, err := parseConfig(config)
	task.Hide(ctx, secrets...)
	if err != nil {
		// The parser's own words could quote a secret.
		return "", intent, bad(api.InvalidInput, "is not a Talos machine config in YAML"+lineNumber.FindString(" "+err.Error())).
			WithHint("give the content of a file such as worker.yaml, not its path; on the command line, use --config-file")
	}
	var main document
	var joins string
	for _, d := range documents {
		switch {
		case d.Kind == "HostnameConfig":
			intent.Hostname = d.Hostname
		case d.Kind == "DiscoveryIdentityConfig":
			joins = d.ClusterID
		case d.Kind == "" && d.Machine != nil:
			main = d
		}
	}
	if main.Machine == nil {
		return "", intent, bad(api.InvalidInput, "has no `machine` section").WithHint("give a whole config, not a patch")
	}
	intent.Hostname, intent.ControlPlane = cmp.Or(intent.Hostname, main.Machine.Network.Hostname), main.Machine.Type == "controlplane"
	intent.Wants, joins = wantsOf(documents), cmp.Or(joins, main.Cluster.ID)
	ca, _ := base64.StdEncoding.DecodeString(main.Machine.CA.Crt) // judged by what it decodes to
	switch {
	case main.Machine.Type == "init":
		err = bad(api.InvalidInput, "has machine.type init, which could found a second cluster").WithHint("set machine.type to controlplane")
	case !intent.ControlPlane && main.Machine.Type != "worker" && main.Machine.Type != "join":
		err = bad(api.InvalidInput, "needs machine.type controlplane or worker")
	case fingerprint(ca) != c.pin || clusterID != "" && joins != "" && joins != clusterID:
		err = bad(api.ClusterMismatch, "is for another cluster than the talosconfig: its machine.ca or its cluster ID differs").
			WithHint("generate it from this cluster's secrets")
	}
	return config, intent, err
}

var (
	lineNumber = regexp.MustCompile(` line \d+`)
	secretKey  = regexp.MustCompile(`(?i)key|token|secret|password|auth|content`)
)

// parseConfig also returns the values that Talos must not be allowed to echo in an error.
func parseConfig(config string) (documents []document, secrets []string, err error) {
	var collect func(node *yaml.Node, secret bool)
	collect = func(node *yaml.Node, secret bool) {
		if node.Kind == yaml.ScalarNode && (secret && len(node.Value) > 5 || len(node.Value) > 40) {
			secrets = append(secrets, strings.Split(node.Value, "\n")...)
		}
		for i, child := range node.Content {
			if node.Kind != yaml.MappingNode {
				collect(child, secret)
			} else if i%2 == 1 {
				collect(child, secret || secretKey.MatchString(node.Content[i-1].Value))
			}
		}
	}
	for decoder := yaml.NewDecoder(strings.NewReader(config)); ; {
		var node yaml.Node
		var d document
		if err = decoder.Decode(&node); err == nil {
			collect(&node, false)
			err = node.Decode(&d)
		}
		if errors.Is(err, io.EOF) {
			return documents, secrets, nil
		} else if err != nil {
			return nil, secrets, err
		}
		documents = append(documents, d)
	}
}

// Package worker wires workflows and activities to settings, connections and secrets.
package worker

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"go.temporal.io/sdk/contrib/envconfig"

	"github.com/slipway-dev/slipway/activities/checks"
	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/activities/webhook"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
)

// OwnAddressVariable is set by `slipway env` beside TEMPORAL_ADDRESS, to say that the address is the embedded engine's.
const OwnAddressVariable = "SLIPWAY_ENGINE_ADDRESS"

// Settings are what the environment and the config file say.
type Settings struct {
	// Getenv reads the environment that the settings came from.
	Getenv   func(string) string
	StateDir string
	// Outside is the Temporal cluster to use, or nil for the embedded engine.
	Outside *envconfig.ClientConfigProfile
	Timing  task.Timing
	Config  Config
}

// Config is the config file.
type Config struct {
	Connections  map[string]ConnectionConfig `json:"connections,omitempty" jsonschema:"Named connections, for the connection field of an input."`
	SecretsDir   string                      `json:"secrets_dir,omitempty" jsonschema:"A directory with a file for each named secret."`
	SnapshotDir  string                      `json:"snapshot_dir,omitempty" jsonschema:"Where etcd snapshots are saved."`
	ReceiptDir   string                      `json:"receipt_dir,omitempty" jsonschema:"Where the receipts of decommissions are saved."`
	Webhook      *webhook.Settings           `json:"webhook,omitempty" jsonschema:"Called when a run is stuck, waits for approval, or ends."`
	BeforeErase  []checks.Check              `json:"before_erase,omitempty" jsonschema:"Programs that must pass before a decommission erases a machine."`
	Tasks        []checks.Check              `json:"tasks,omitempty" jsonschema:"Programs that node maintain can run on a drained node, by name."`
	HealthChecks []checks.Check              `json:"health_checks,omitempty" jsonschema:"Programs that must pass once a maintained node is back in service."`
	Policy       Policy                      `json:"policy,omitzero" jsonschema:"Rules for every run that this worker begins."`
}

// Policy holds for a run however it was started.
type Policy struct {
	RequireApproval api.ApprovalPolicy `json:"require_approval,omitempty" jsonschema:"Which plans wait for an approval, even with --yes."`
}

// Holds reports whether any plan waits for approval.
func (p Policy) Holds() bool {
	return p.RequireApproval == api.ApproveIrreversible || p.RequireApproval == api.ApproveAlways
}

// AtLeast returns the stricter of two policies.
func (p Policy) AtLeast(other Policy) Policy {
	rank := func(p Policy) int { return slices.Index(p.RequireApproval.Values(), string(p.RequireApproval)) }
	if rank(other) > rank(p) {
		return other
	}
	return p
}

// Validate leaves a connection to be checked when it is used, so that a broken one does not block the others.
func (c *Config) Validate() api.Problems {
	problems := c.Programs().Validate()
	for _, name := range slices.Sorted(maps.Keys(c.Connections)) {
		if c.Connections[name].MaxUnavailable < 0 {
			problems.Addf("connections."+name+".max_unavailable", "must be 1 or more")
		}
	}
	return problems
}

// Programs are those that the config names.
func (c *Config) Programs() *checks.Client {
	return &checks.Client{BeforeErase: c.BeforeErase, Tasks: c.Tasks, HealthChecks: c.HealthChecks}
}

// Load reads the settings. It touches no state and makes no call.
func Load(getenv func(string) string) (*Settings, error) {
	s := &Settings{Getenv: getenv, StateDir: cmp.Or(getenv("SLIPWAY_STATE_DIR"), xdgPath(getenv, "XDG_STATE_HOME", ".local/state"))}
	for _, load := range []func() error{s.loadTiming, s.loadConfig, s.loadTemporal} {
		if err := load(); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// SnapshotDir is where etcd snapshots go. A worker of an outside cluster makes none up, since nobody would know to look there.
func (s *Settings) SnapshotDir() string {
	dir := cmp.Or(s.Getenv("SLIPWAY_SNAPSHOT_DIR"), s.Config.SnapshotDir)
	if dir == "" && s.Outside == nil && s.StateDir != "" {
		return filepath.Join(s.StateDir, "snapshots")
	}
	return dir
}

// ReceiptDir is where receipts go. As with snapshots, a worker of an outside cluster makes none up.
func (s *Settings) ReceiptDir() string {
	dir := cmp.Or(s.Getenv("SLIPWAY_RECEIPT_DIR"), s.Config.ReceiptDir)
	if dir == "" && s.Outside == nil && s.StateDir != "" {
		return filepath.Join(s.StateDir, "receipts")
	}
	return dir
}

// xdgPath is slipway's directory under an XDG base directory, or "" without a home.
func xdgPath(getenv func(string) string, variable, underHome string) string {
	switch {
	case getenv(variable) != "":
		return filepath.Join(getenv(variable), "slipway")
	case getenv("HOME") != "":
		return filepath.Join(getenv("HOME"), underHome, "slipway")
	default:
		return ""
	}
}

func (s *Settings) loadTiming() error {
	for _, setting := range []struct {
		variable string
		value    *time.Duration
		standard time.Duration
	}{
		{"SLIPWAY_HEARTBEAT_TIMEOUT", &s.Timing.Heartbeat, 8 * time.Second},
		// Longer than the 60 s that MAAS gives a BMC to answer.
		{"SLIPWAY_REQUEST_TIMEOUT", &s.Timing.Request, 90 * time.Second},
		{"SLIPWAY_SETTLE_TIME", &s.Timing.Settle, 20 * time.Second},
		{"SLIPWAY_POLL_INTERVAL", &s.Timing.Poll, 500 * time.Millisecond},
		{"SLIPWAY_RETRY_INTERVAL", &s.Timing.Retry, time.Second},
		{"SLIPWAY_APPROVAL_TIMEOUT", &s.Timing.Approval, time.Hour},
	} {
		*setting.value = setting.standard
		if text := s.Getenv(setting.variable); text != "" {
			if err := (*api.Duration)(setting.value).UnmarshalText([]byte(text)); err != nil || *setting.value < time.Millisecond {
				return api.Errorf(api.InvalidSettings, "%s is %q, but must be a duration of 1ms or more, such as %s", setting.variable, text, setting.standard)
			}
		}
	}
	return nil
}

func (s *Settings) loadConfig() error {
	path := s.Getenv("SLIPWAY_CONFIG")
	optional := path == ""
	if optional {
		dir := xdgPath(s.Getenv, "XDG_CONFIG_HOME", ".config")
		if dir == "" {
			return nil
		}
		path = filepath.Join(dir, "config.yaml")
	}
	file, err := os.Open(path)
	if optional && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return api.Errorf(api.InvalidSettings, "the config file cannot be read: %v", err)
	}
	defer func() { _ = file.Close() }()
	parsed, err := input.Read(path, file)
	if err == nil {
		err = input.Decode(parsed, &s.Config).Err()
	}
	if err != nil {
		return api.Errorf(api.InvalidSettings, "%v", err)
	}
	return nil
}

// lookup adapts getenv to envconfig.
type lookup func(string) string

func (l lookup) Environ() []string { return os.Environ() }

func (l lookup) LookupEnv(name string) (string, bool) { return l(name), l(name) != "" }

func (s *Settings) loadTemporal() error {
	profile, err := envconfig.LoadClientConfigProfile(envconfig.LoadClientConfigProfileOptions{EnvLookup: lookup(s.Getenv)})
	if err != nil {
		return api.Errorf(api.InvalidSettings, "the TEMPORAL_* settings cannot be read: %v", err)
	}
	own := profile.Address != "" && profile.Address == s.Getenv(OwnAddressVariable)
	if !own && (profile.Address != "" || s.Getenv("TEMPORAL_PROFILE") != "") {
		s.Outside = &profile
	}
	return nil
}

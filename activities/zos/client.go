// Package zos holds slipway's activities on ThreeFold's Zero-OS and TFChain,
// and the pure rules that plan and judge an update. Deployments hold secrets,
// so they stay inside the activities: a history gets names, versions, hashes and verdicts.
package zos

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"
	substrate "github.com/threefoldtech/tfchain/clients/tfchain-client-go"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// System is the grid's name in connections, pins and locks.
const System = "zos"

// Tasks are this package's activities.
var Tasks = task.NewSet[*Client](System)

// Settings say how to reach one network of the grid.
type Settings struct {
	Mnemonic api.Secret `json:"mnemonic,omitzero"`
	// Network is main, test, qa or dev. It has no default.
	Network string `json:"network,omitempty"`
	// KeyType is sr25519, the default, or ed25519.
	KeyType string `json:"key_type,omitempty"`
	// SubstrateURL and RelayURL replace the network's own. They come as a pair.
	SubstrateURL string `json:"substrate_url,omitempty"`
	RelayURL     string `json:"relay_url,omitempty"`
	// ChainLag is how long a new hash is left before the node is told, since the node's view of the chain may be behind.
	ChainLag string `json:"chain_lag,omitempty"`
}

// SettingsFromEnv returns nil without MNEMONIC, since NETWORK alone could be any program's variable.
func SettingsFromEnv(getenv func(string) string) *Settings {
	if getenv("MNEMONIC") == "" {
		return nil
	}
	settings := &Settings{
		Network: getenv("NETWORK"), KeyType: getenv("KEY_TYPE"),
		SubstrateURL: getenv("SUBSTRATE_URL"), RelayURL: getenv("RELAY_URL"), ChainLag: getenv("SLIPWAY_ZOS_CHAIN_LAG"),
	}
	_ = settings.Mnemonic.SetShorthand(getenv("MNEMONIC")) // never fails
	return settings
}

// Client is a worker's connection to one network. It dials when it is first used.
type Client struct {
	mnemonic     api.Secret
	keyType      string
	chain, relay *url.URL
	lag          time.Duration

	// life ends the relay connection.
	life  context.Context
	close context.CancelFunc
	// mu guards chainConn, and dialling guards peer.
	mu        sync.Mutex
	chainConn *substrate.Substrate
	dialling  sync.Mutex
	peer      caller
}

// NewClient checks the settings. It makes no call.
func NewClient(s Settings) (*Client, error) {
	// The grid's libraries would log to standard error.
	zerolog.SetGlobalLevel(zerolog.Disabled)
	invalid := func(format string, args ...any) error { return api.Errorf(api.InvalidSettings, format, args...) }
	c := &Client{mnemonic: s.Mnemonic, keyType: cmp.Or(strings.ToLower(s.KeyType), "sr25519")}
	if c.keyType != "sr25519" && c.keyType != "ed25519" {
		return nil, invalid("the key type for ZOS must be sr25519 or ed25519")
	}
	// A node accepts a chain endpoint that is up to 12 s behind.
	if (*api.Duration)(&c.lag).UnmarshalText([]byte(cmp.Or(s.ChainLag, "12s"))) != nil {
		return nil, invalid("the chain lag for ZOS must be a duration, such as 12s")
	}
	infix, known := map[string]string{"main": "", "test": ".test", "qa": ".qa", "dev": ".dev"}[strings.ToLower(s.Network)]
	switch {
	case s.SubstrateURL != "" && s.RelayURL != "":
	case s.SubstrateURL != "" || s.RelayURL != "":
		return nil, invalid("set both SUBSTRATE_URL and RELAY_URL for ZOS, or neither")
	case !known:
		return nil, invalid("NETWORK, or the connection's network, must be main, test, qa or dev")
	default:
		s.SubstrateURL, s.RelayURL = "wss://tfchain"+infix+".grid.tf/ws", "wss://relay"+infix+".grid.tf"
	}
	for raw, parsed := range map[*string]**url.URL{&s.SubstrateURL: &c.chain, &s.RelayURL: &c.relay} {
		u, err := url.Parse(strings.TrimRight(*raw, "/"))
		// They are stored and shown, so they may hold nothing that could be a credential.
		if err != nil || u.Scheme != "ws" && u.Scheme != "wss" || u.Host == "" || strings.ContainsAny(*raw, "@?#") {
			return nil, invalid("the URLs of ZOS's chain and relay must be like wss://host/path, with no user, password or query")
		}
		u.Host, *parsed = strings.ToLower(u.Host), u
	}
	c.life, c.close = context.WithCancel(context.Background())
	return c, nil
}

// Pin is the chain's URL, since a contract's ID means something only on one chain.
func (c *Client) Pin() string { return c.chain.String() }

// Check names the twin, if the chain knows it and the relay answers.
func (c *Client) Check(ctx context.Context) (string, error) {
	twin, err := c.twin(ctx)
	if err != nil {
		return "", err
	}
	_, err = c.connect(ctx)
	return fmt.Sprintf("twin %d, on relay %s", twin.ID, c.relay.Hostname()), err
}

// Close hangs up.
func (c *Client) Close() error {
	c.close()
	c.dropChain(nil)
	return nil
}

func (c *Client) identity(ctx context.Context) (identity substrate.Identity, phrase string, err error) {
	if phrase, err = task.Reveal(ctx, c.mnemonic); err != nil {
		return nil, "", err
	}
	phrase = strings.Join(strings.Fields(phrase), " ")
	task.Hide(ctx, phrase)
	from := substrate.NewIdentityFromSr25519Phrase
	if c.keyType == "ed25519" {
		from = substrate.NewIdentityFromEd25519Phrase
	}
	// An empty phrase would give the well-known development key, and the library's errors quote words.
	if identity, err = from(phrase); err != nil || phrase == "" {
		return nil, "", api.Errorf(api.InvalidSettings, "the mnemonic for ZOS is missing or malformed").
			WithHint("set MNEMONIC, or the connection's mnemonic, to the twin's words or to 0x and 64 hex digits")
	}
	return identity, phrase, nil
}

// bounded gives a deadline to a call that takes no context, or ignores it. The call itself may run on.
func bounded[T any](ctx context.Context, call func() (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	ctx, cancel := context.WithTimeout(ctx, task.TimingOf(ctx).Request)
	defer cancel()
	ended := make(chan outcome, 1)
	if ctx.Err() == nil {
		go func() {
			value, err := call()
			ended <- outcome{value, err}
		}()
	}
	select {
	case o := <-ended:
		return o.value, o.err
	case <-ctx.Done():
		return *new(T), ctx.Err()
	}
}

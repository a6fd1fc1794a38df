// Package maas holds slipway's activities on Canonical's MAAS, and the pure
// rules that plan them.
package maas

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/pace"
)

// System is MAAS's name in connections, pins and locks.
const System = "maas"

// Tasks are this package's activities.
var Tasks = task.NewSet[*Client](System).WithBriefReads()

// Settings say how to reach one MAAS.
type Settings struct {
	URL    string     `json:"url"`
	APIKey api.Secret `json:"api_key,omitzero"`
	// CAFile holds the certificates to trust in place of the system's.
	CAFile          string `json:"ca_file,omitempty"`
	CertFingerprint string `json:"cert_fingerprint,omitempty" jsonschema:"The SHA-256 fingerprint of the one certificate to trust, whatever its name and issuer. It takes the place of ca_file."`
	RateLimit       int    `json:"rate_limit,omitempty" jsonschema:"The most requests a second; 100 if not given."`
}

// SettingsFromEnv reads the variables that Terraform's provider reads. It returns nil if they name no MAAS.
func SettingsFromEnv(getenv func(string) string) *Settings {
	if getenv("MAAS_API_URL") == "" {
		return nil
	}
	settings := &Settings{
		URL: getenv("MAAS_API_URL"), CAFile: getenv("MAAS_API_CACERT"), CertFingerprint: getenv(fingerprintVariable),
		RateLimit: pace.Parse(getenv("SLIPWAY_MAAS_RATE_LIMIT")),
	}
	_ = settings.APIKey.SetShorthand(getenv("MAAS_API_KEY")) // never fails
	return settings
}

// Client is a worker's connection to one MAAS.
type Client struct {
	url       string
	key       api.Secret
	transport http.RoundTripper
	limiter   *pace.Limiter
	site      siteCache
	watcher   watcher
}

// NewClient checks the settings. It makes no call.
func NewClient(settings Settings) (*Client, error) {
	endpoint, err := canonicalURL(settings.URL)
	if err != nil {
		return nil, err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if transport.TLSClientConfig, err = settings.tlsConfig(endpoint); err != nil {
		return nil, err
	}
	limiter, err := pace.New("MAAS", settings.RateLimit, 100)
	if err != nil {
		return nil, err
	}
	// What MAAS says about a call to a BMC concerns only that machine.
	siteWide := func(r *http.Request) bool { return !slices.Contains(powerOps, r.URL.Query().Get("op")) }
	return &Client{url: endpoint, key: settings.APIKey, limiter: limiter, transport: limiter.Heed(transport, siteWide)}, nil
}

// canonicalURL gives one MAAS one spelling, since pins and locks compare it.
func canonicalURL(raw string) (string, error) {
	parsed, err := url.Parse(strings.TrimSpace(raw))
	if err != nil || parsed.Host == "" || parsed.User != nil || (parsed.Scheme != "http" && parsed.Scheme != "https") {
		return "", api.Errorf(api.InvalidSettings, "the URL of MAAS is malformed").
			WithHint("write it like http://maas.example:5240/MAAS, with no user or password")
	}
	defaultPort := map[string]string{"http": ":80", "https": ":443"}[parsed.Scheme]
	path := strings.TrimSuffix(strings.TrimRight(parsed.Path, "/"), "/api/2.0")
	if path == "" {
		path = "/MAAS"
	}
	return parsed.Scheme + "://" + strings.TrimSuffix(strings.ToLower(parsed.Host), defaultPort) + path, nil
}

// Pin is the URL of the MAAS.
func (c *Client) Pin() string { return c.url }

// Check reports MAAS's version and whose key this is.
func (c *Client) Check(ctx context.Context) (string, error) {
	user, err := c.requireAdmin(ctx)
	if err != nil {
		return "", err
	}
	version, err := get[struct {
		Version string `json:"version"`
	}](ctx, c, at("version"))
	return fmt.Sprintf("MAAS %s, as administrator %s", version.Version, user), err
}

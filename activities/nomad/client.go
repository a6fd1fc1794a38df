package nomad

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/front"
	"github.com/slipway-dev/slipway/internal/pace"
)

// Settings say how to reach one Nomad cluster. All but RateLimit stand for Nomad's own NOMAD_* variables.
type Settings struct {
	Address   string     `json:"address"`
	Token     api.Secret `json:"token,omitzero"`
	Namespace string     `json:"namespace,omitempty"`
	Region    string     `json:"region,omitempty"`
	// HTTPAuth is "user:password", for a proxy in front of Nomad.
	HTTPAuth      api.Secret `json:"http_auth,omitzero"`
	CAFile        string     `json:"ca_file,omitempty"`
	CAPath        string     `json:"ca_path,omitempty"`
	CertFile      string     `json:"cert_file,omitempty"`
	KeyFile       string     `json:"key_file,omitempty"`
	TLSServerName string     `json:"tls_server_name,omitempty"`
	SkipVerify    bool       `json:"skip_verify,omitempty"`
	RateLimit     int        `json:"rate_limit,omitempty" jsonschema:"The most requests a second; 500 if not given."`
}

// SettingsFromEnv reads the variables that the nomad command reads. It returns
// nil without NOMAD_ADDR, rather than guess at a local agent.
func SettingsFromEnv(getenv func(string) string) *Settings {
	if getenv("NOMAD_ADDR") == "" {
		return nil
	}
	s := &Settings{
		Address: getenv("NOMAD_ADDR"), Namespace: getenv("NOMAD_NAMESPACE"), Region: getenv("NOMAD_REGION"),
		CAFile: getenv("NOMAD_CACERT"), CAPath: getenv("NOMAD_CAPATH"), CertFile: getenv("NOMAD_CLIENT_CERT"), KeyFile: getenv("NOMAD_CLIENT_KEY"),
		TLSServerName: getenv("NOMAD_TLS_SERVER_NAME"), RateLimit: pace.Parse(getenv("SLIPWAY_NOMAD_RATE_LIMIT")),
	}
	s.SkipVerify, _ = strconv.ParseBool(getenv("NOMAD_SKIP_VERIFY")) // anything else verifies
	_ = s.Token.SetShorthand(getenv("NOMAD_TOKEN"))                  // never fails
	_ = s.HTTPAuth.SetShorthand(getenv("NOMAD_HTTP_AUTH"))
	return s
}

// Client is a worker's connection to one Nomad cluster.
type Client struct {
	api             *nomadapi.Client
	limiter         *pace.Limiter
	pin, namespace  string
	token, httpAuth api.Secret

	// specs spares reading every job of a namespace again before each delete.
	mu    sync.Mutex
	specs map[string]map[string]spec
}

// NewClient checks the settings. It makes no call.
func NewClient(s Settings) (*Client, error) {
	address, err := canonicalAddress(s.Address)
	if err != nil {
		return nil, err
	}
	c := &Client{pin: address, namespace: s.Namespace, token: s.Token, httpAuth: s.HTTPAuth, specs: map[string]map[string]spec{}}
	if c.namespace == "" || c.namespace == nomadapi.AllNamespacesNamespace {
		c.namespace = nomadapi.DefaultNamespace
	}
	if s.Region != "" && s.Region != nomadapi.GlobalRegion {
		c.pin += "?region=" + url.QueryEscape(s.Region)
	}
	if c.limiter, err = pace.New("Nomad", s.RateLimit, 500); err != nil {
		return nil, err
	}
	transport, address := newTransport(address)
	client := &http.Client{Transport: transport}
	if err := nomadapi.ConfigureTLS(client, &nomadapi.TLSConfig{
		CACert: s.CAFile, CAPath: s.CAPath, ClientCert: s.CertFile, ClientKey: s.KeyFile, TLSServerName: s.TLSServerName, Insecure: s.SkipVerify,
	}); err != nil {
		return nil, api.Errorf(api.InvalidSettings, "the TLS settings for Nomad cannot be used: %v", err)
	}
	client.Transport = front.Screen(c.limiter.Heed(task.Listen(transport), nil), isOwn)
	if c.api, err = nomadapi.NewClient(&nomadapi.Config{Address: address, Region: s.Region, HttpClient: client}); err != nil {
		return nil, api.Errorf(api.InvalidSettings, "the settings for Nomad cannot be used: %v", err)
	}
	return c, nil
}

// newTransport replaces that of Nomad's Go package, whose errors drop Retry-After. It also returns the address to put in URLs.
func newTransport(address string) (*http.Transport, string) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	// HTTP/1 only, as that package has it.
	transport.ForceAttemptHTTP2, transport.TLSNextProto = false, map[string]func(string, *tls.Conn) http.RoundTripper{}
	transport.TLSClientConfig, transport.MaxIdleConnsPerHost = &tls.Config{MinVersion: tls.VersionTLS12}, 16
	socket, ok := strings.CutPrefix(address, "unix://")
	if !ok {
		return transport, address
	}
	transport.Proxy = nil
	transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}
	return transport, "http://127.0.0.1"
}

// canonicalAddress gives one cluster one spelling, since pins and locks compare it.
func canonicalAddress(raw string) (string, error) {
	parsed, err := url.Parse(strings.TrimSpace(raw))
	switch {
	case err != nil || parsed.User != nil:
	case parsed.Scheme == "unix" && parsed.Path != "":
		return "unix://" + parsed.Path, nil
	case parsed.Host != "" && (parsed.Scheme == "http" || parsed.Scheme == "https"):
		defaultPort := map[string]string{"http": ":80", "https": ":443"}[parsed.Scheme]
		return parsed.Scheme + "://" + strings.TrimSuffix(strings.ToLower(parsed.Host), defaultPort), nil
	}
	return "", api.Errorf(api.InvalidSettings, "the address of Nomad is malformed").
		WithHint("write it like https://nomad.example:4646; a user and password go in NOMAD_HTTP_AUTH")
}

// Pin is the cluster's address and region.
func (c *Client) Pin() string { return c.pin }

// site names the cluster by its first server. Nomad tells no ordinary token its ID.
func (c *Client) site(ctx context.Context, _ task.None) (string, error) {
	peers, err := read(ctx, c, "the servers", "", func(q *nomadapi.QueryOptions) (peers []string, meta *nomadapi.QueryMeta, err error) {
		meta, err = c.api.Raw().Query("/v1/status/peers", &peers, q)
		return peers, meta, err
	})
	if err == nil && len(peers) == 0 {
		err = task.Again(api.Errorf(api.SystemUnavailable, "Nomad names no server"))
	}
	if err != nil {
		return "", err
	}
	return slices.Min(peers), nil
}

// credentials returns what one call is to carry, and keeps it out of errors.
func (c *Client) credentials(ctx context.Context) (token string, headers map[string]string, err error) {
	token, err = task.Reveal(ctx, c.token)
	login, loginErr := task.Reveal(ctx, c.httpAuth)
	if user, password, _ := strings.Cut(login, ":"); login != "" {
		task.Hide(ctx, password)
		headers = map[string]string{"Authorization": "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))}
	}
	return strings.TrimSpace(token), headers, cmp.Or(err, loginErr)
}

// Check says which of the two workflows the token is enough for.
func (c *Client) Check(ctx context.Context) (string, error) {
	r, err := c.rights(ctx)
	if err != nil {
		return "", err
	}
	deleting, draining := r.lacksToDelete(c.namespace), r.lacksToDrain()
	switch {
	case len(deleting) > 0 && len(draining) > 0:
		return "", errLacks("delete volumes or drain nodes", append(deleting, draining...))
	case len(deleting) > 0:
		return "the token can drain nodes; to delete volumes it lacks " + strings.Join(deleting, ", "), nil
	case len(draining) > 0:
		return "the token can delete volumes; to drain nodes it lacks " + strings.Join(draining, ", "), nil
	}
	return "the token can delete volumes in namespace " + c.namespace + " and drain nodes", nil
}

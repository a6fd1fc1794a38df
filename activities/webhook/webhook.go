// Package webhook tells another system that a run is stuck, waits for approval, or has ended.
package webhook

import (
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"go.temporal.io/sdk/temporal"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/secrets"
	"github.com/slipway-dev/slipway/internal/text"
)

// Activity is the registered name of Client.Send.
const Activity = "CallWebhook"

// Settings say where events go.
type Settings struct {
	URL    api.Secret `json:"url" jsonschema:"Where to post. It is kept as secret as a password, since many such URLs are one."`
	Secret api.Secret `json:"secret,omitzero" jsonschema:"The key that signs each body."`
	CAFile string     `json:"ca_file,omitempty" jsonschema:"The certificates to trust in place of the system's."`
}

// SettingsFromEnv returns nil if the variables name no webhook.
func SettingsFromEnv(getenv func(string) string) *Settings {
	if getenv("SLIPWAY_WEBHOOK_URL") == "" {
		return nil
	}
	settings := &Settings{CAFile: getenv("SLIPWAY_WEBHOOK_CACERT")}
	_ = settings.URL.SetShorthand(getenv("SLIPWAY_WEBHOOK_URL")) // never fails
	_ = settings.Secret.SetShorthand(getenv("SLIPWAY_WEBHOOK_SECRET"))
	return settings
}

// Client posts to one webhook. A nil one is a worker that has none.
type Client struct {
	url, key string
	http     *http.Client
}

// NewClient checks the settings. It makes no call.
func NewClient(settings Settings, vault *secrets.Vault) (*Client, error) {
	address, err := vault.Reveal(settings.URL)
	key, keyErr := vault.Reveal(settings.Secret)
	if err = cmp.Or(err, keyErr); err != nil {
		return nil, api.Errorf(api.InvalidSettings, "the webhook cannot be used: %v", err)
	}
	address = strings.TrimSpace(address)
	if !isWellFormed(address) {
		return nil, api.Errorf(api.InvalidSettings, "the URL of the webhook is malformed").
			WithHint("write SLIPWAY_WEBHOOK_URL, or webhook.url in the config file, like https://hooks.example/slipway, and a # in a password as %%23")
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if settings.CAFile != "" {
		pem, err := os.ReadFile(settings.CAFile)
		if err != nil {
			return nil, api.Errorf(api.InvalidSettings, "the CA file for the webhook cannot be read: %v", err)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
			return nil, api.Errorf(api.InvalidSettings, "the CA file for the webhook, %s, holds no PEM certificate", settings.CAFile)
		}
	}
	// A redirect would turn the POST into a GET, or carry the event to a host that nobody chose.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{url: address, key: key, http: &http.Client{Transport: transport, CheckRedirect: stay}}, nil
}

// isWellFormed refuses a #, which in a password would make the user's name the host.
func isWellFormed(address string) bool {
	parsed, err := url.Parse(address)
	return err == nil && parsed.Host != "" && (parsed.Scheme == "http" || parsed.Scheme == "https") && !strings.Contains(parsed.Fragment, "@")
}

// Send posts an event. Its errors go into history, so they hold neither the URL nor the receiver's words.
func (c *Client) Send(ctx context.Context, event api.Event) error {
	if c == nil {
		return final("the process that carried the run on has none set up")
	}
	event.Text = describe(event)
	body, err := json.Marshal(event)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return final("its URL is malformed")
	}
	request.Header.Set("Content-Type", "application/json")
	if c.key != "" {
		mac := hmac.New(sha256.New, []byte(c.key))
		mac.Write(body)
		request.Header.Set(api.SignatureHeader, "sha256="+hex.EncodeToString(mac.Sum(nil)))
	}
	response, err := c.http.Do(request)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return final("its certificate is not trusted; for a private CA, set SLIPWAY_WEBHOOK_CACERT")
	}
	if err != nil {
		return errors.New("it did not answer")
	}
	_ = response.Body.Close()
	switch code := response.StatusCode; {
	case code/100 == 2:
		return nil
	case code/100 == 5, code == http.StatusTooManyRequests, code == http.StatusRequestTimeout:
		return fmt.Errorf("it answered %d", code)
	default:
		return final(fmt.Sprintf("it answered %d", code))
	}
}

func final(message string) error {
	return temporal.NewNonRetryableApplicationError(message, string(api.RequestRejected), nil)
}

// chat keeps a name from becoming a link or a mention in a chat room.
var chat = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "@", "@\u200b", "](", "]\u200b(")

func describe(event api.Event) string {
	line := event.ID + ": " + string(event.Outcome)
	if event.Event == api.EventApproval {
		line = event.ID + ": waits for approval of plan " + event.PlanHash
	}
	if event.Error != nil {
		line += ": " + event.Error.Message
	}
	return chat.Replace(text.Line(text.Clip(line, 500)))
}

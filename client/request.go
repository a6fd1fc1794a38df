package client

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
)

// digest identifies a request, so that a repeated one finds its open run.
func (c *Client) digest(in api.Input, pins api.Pins) (digest string, err error) {
	var key []byte
	if c.options.DigestKey != nil {
		if key, err = c.options.DigestKey(); err != nil {
			return "", err
		}
	}
	if list, ok := in.(machineList); ok {
		in = list.Request()
	}
	// A drain looks in Nomad first, so the same request is meant whichever other systems a shell has.
	if key := api.PinKey("nomad", in.Common().ConnectionName()); in.Workflow() == api.DrainNodeWorkflow && pins[key] != "" {
		pins = api.Pins{key: pins[key]}
	}
	// How long to wait is not part of what is asked.
	options := *in.Common()
	defer func() { *in.Common() = options }()
	in.Common().Timeout, in.Common().WaitForLock = 0, 0
	// A secret counts by its plain value, since sealing gives another text each time.
	restore, err := c.replacePlainSecrets(in, func(plain string) (api.Secret, error) { return api.Secret{Sealed: plain}, nil })
	defer restore()
	if err != nil {
		return "", err
	}
	mac := hmac.New(sha256.New, key)
	err = json.NewEncoder(mac).Encode(struct {
		Input api.Input
		Pins  api.Pins
	}{in, pins})
	return hex.EncodeToString(mac.Sum(nil)), err
}

// replacePlainSecrets changes the input until restore is called, which is due after an error too.
func (c *Client) replacePlainSecrets(in api.Input, replace func(string) (api.Secret, error)) (restore func(), err error) {
	originals := map[*api.Secret]api.Secret{}
	restore = func() {
		for secret, original := range originals {
			*secret = original
		}
	}
	for _, field := range input.Secrets(in) {
		plain, ok := field.Secret.Plain()
		if !ok {
			continue
		}
		if c.options.Seal == nil || c.options.DigestKey == nil {
			return restore, api.Errorf(api.InvalidSettings, "%s is a plain secret, and this client has no keys", field.Path).
				WithHint("give the secret's name, or a value from `slipway seal`")
		}
		originals[field.Secret] = *field.Secret
		if *field.Secret, err = replace(plain); err != nil {
			break
		}
	}
	return restore, err
}

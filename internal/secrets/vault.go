// Package secrets resolves, seals and hides secret values.
package secrets

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"filippo.io/age"
	"golang.org/x/text/encoding"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// EnvPrefix starts the only environment variables that an input can name.
const EnvPrefix = "SLIPWAY_SECRET_"

var secretName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)

// Vault turns references into values, and values into sealed references.
type Vault struct {
	// Getenv reads the worker's environment.
	Getenv func(string) string
	// Dir holds a file for each named secret. It may be empty.
	Dir string
	// Identities unseal. Any of them may fit, which is how keys are rotated.
	Identities []age.Identity
	// Recipient is what new values are sealed to.
	Recipient age.Recipient
	// Reload, if set, is asked for both at each use, so that a rotation reaches a worker that is running.
	Reload func() ([]age.Identity, age.Recipient, error)
}

// keys falls back on those that the vault began with while the files cannot be read.
func (v *Vault) keys() ([]age.Identity, age.Recipient) {
	if v.Reload != nil {
		if identities, recipient, err := v.Reload(); err == nil {
			return identities, recipient
		}
	}
	return v.Identities, v.Recipient
}

// Seal encrypts a value for the worker.
func (v *Vault) Seal(value string) (api.Secret, error) {
	_, recipient := v.keys()
	if recipient == nil {
		return api.Secret{}, api.Errorf(api.InvalidSettings, "there is no key to seal secrets with").
			WithHint("with an outside Temporal cluster, set SLIPWAY_AGE_KEY_FILE on workers and SLIPWAY_AGE_RECIPIENT where commands run")
	}
	var sealed bytes.Buffer
	w, err := age.Encrypt(&sealed, recipient)
	if err != nil {
		return api.Secret{}, fmt.Errorf("seal a secret: %w", err)
	}
	if _, err := io.WriteString(w, value); err != nil {
		return api.Secret{}, fmt.Errorf("seal a secret: %w", err)
	}
	if err := w.Close(); err != nil {
		return api.Secret{}, fmt.Errorf("seal a secret: %w", err)
	}
	return api.Secret{Sealed: base64.StdEncoding.EncodeToString(sealed.Bytes())}, nil
}

// Reveal returns a secret's value. An unset secret is the empty string.
func (v *Vault) Reveal(secret api.Secret) (string, error) {
	switch {
	case secret.Sealed != "":
		return v.unseal(secret.Sealed)
	case secret.Name != "":
		return v.lookup(secret.Name)
	default:
		value, _ := secret.Plain()
		return value, nil
	}
}

func (v *Vault) unseal(sealed string) (string, error) {
	unreadable := api.Errorf(api.SecretUnavailable, "a sealed value is damaged, or was sealed to a key that this worker does not have").
		WithHint("seal it again with `slipway seal`, using the worker's state directory or SLIPWAY_AGE_RECIPIENT")
	identities, _ := v.keys()
	r, err := age.Decrypt(base64.NewDecoder(base64.StdEncoding, strings.NewReader(sealed)), identities...)
	if err != nil {
		return "", unreadable
	}
	value, err := io.ReadAll(r)
	if err != nil {
		return "", unreadable
	}
	return string(value), nil
}

func (v *Vault) lookup(name string) (string, error) {
	if !secretName.MatchString(name) {
		return "", api.Errorf(api.InvalidInput, "a secret's name may hold only letters, digits, dots, hyphens and underscores")
	}
	variable := EnvPrefix + strings.NewReplacer("-", "_", ".", "_").Replace(strings.ToUpper(name))
	for _, candidate := range []string{EnvPrefix + name, variable} {
		if value := v.Getenv(candidate); value != "" {
			return value, nil
		}
	}
	missing := api.Errorf(api.SecretUnavailable, "secret %q is not set", name).
		WithHint("set %s where the worker runs, or put a file named %s in its secrets directory", variable, name)
	if v.Dir == "" {
		return "", missing
	}
	data, err := os.ReadFile(filepath.Join(v.Dir, name))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", api.Errorf(api.SecretUnavailable, "secret %q cannot be read: %v", name, err)
	}
	if value := FromFile(data); value != "" {
		return value, nil
	}
	return "", missing
}

// FromFile is the value in a secret's file: decoded by its byte order mark, if it has one, and,
// if it is one line, without the line ending that editors add.
func FromFile(data []byte) string {
	value := string(text.Decode(data, encoding.Nop))
	if line := strings.TrimRight(value, "\r\n"); !strings.Contains(line, "\n") {
		return line
	}
	return value
}

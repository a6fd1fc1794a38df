package worker

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"filippo.io/age"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/secrets"
	"github.com/slipway-dev/slipway/worker/statedir"
)

// OpenState opens the state directory, and sets it up if it is new.
func (s *Settings) OpenState() (statedir.Dir, error) {
	if s.StateDir == "" {
		return "", api.Errorf(api.InvalidSettings, "there is no home directory to keep state in").WithHint("set SLIPWAY_STATE_DIR")
	}
	return statedir.Open(s.StateDir)
}

// SecretsDir has a file for each named secret. Only the embedded engine has one by default.
func (s *Settings) SecretsDir() string {
	dir := cmp.Or(s.Getenv("SLIPWAY_SECRETS_DIR"), s.Config.SecretsDir)
	if dir == "" && s.Outside == nil && s.StateDir != "" {
		return filepath.Join(s.StateDir, "secrets")
	}
	return dir
}

// Vault loads the sealing keys. The embedded engine has its own. Workers of an
// outside cluster must share theirs, so there none is ever made up.
func (s *Settings) Vault() (*secrets.Vault, error) {
	vault := &secrets.Vault{Getenv: s.Getenv, Dir: s.SecretsDir()}
	files, err := s.keyFiles()
	if err != nil {
		return nil, err
	}
	vault.Reload = func() ([]age.Identity, age.Recipient, error) { return s.readKeys(files) }
	vault.Identities, vault.Recipient, err = vault.Reload()
	return vault, err
}

// keyFiles lists the files of sealing keys. A state directory's own is the last.
func (s *Settings) keyFiles() (files []string, err error) {
	if path := s.Getenv("SLIPWAY_AGE_KEY_FILE"); path != "" {
		files = append(files, path)
	}
	if s.Outside != nil {
		return files, nil
	}
	dir, err := s.OpenState()
	return append(files, dir.Path(statedir.SealingKey)), err
}

func (s *Settings) readKeys(files []string) (identities []age.Identity, recipient age.Recipient, err error) {
	for _, path := range files {
		more, err := readIdentities(path)
		if err != nil {
			return nil, nil, err
		}
		identities = append(identities, more...)
	}
	if len(identities) > 0 {
		if first, ok := identities[0].(*age.X25519Identity); ok {
			recipient = first.Recipient()
		}
	}
	if text := s.Getenv("SLIPWAY_AGE_RECIPIENT"); text != "" {
		if recipient, err = age.ParseX25519Recipient(strings.TrimSpace(text)); err != nil {
			return nil, nil, api.Errorf(api.InvalidSettings, "SLIPWAY_AGE_RECIPIENT is not an age public key, which starts with age1")
		}
	}
	return identities, recipient, nil
}

type keyFile struct {
	file       []byte
	identities []age.Identity
}

// parsedKeys spares each use of a key the parsing, which costs as much as unsealing. The file is still read, since it may have been rotated.
var parsedKeys = struct {
	sync.Mutex
	byPath map[string]keyFile
}{byPath: map[string]keyFile{}}

func readIdentities(path string) ([]age.Identity, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, api.Errorf(api.InvalidSettings, "the sealing key cannot be read: %v", err).
			WithHint("restore it from a backup; sealed secrets and open runs need it")
	}
	parsedKeys.Lock()
	defer parsedKeys.Unlock()
	if last, known := parsedKeys.byPath[path]; known && bytes.Equal(last.file, data) {
		return slices.Clone(last.identities), nil
	}
	identities, err := age.ParseIdentities(bytes.NewReader(data))
	if err != nil {
		// The parser's error may quote the file.
		return nil, api.Errorf(api.InvalidSettings, "%s does not hold age keys, one AGE-SECRET-KEY-1... a line", path)
	}
	parsedKeys.byPath[path] = keyFile{data, slices.Clone(identities)}
	return identities, nil
}

// DigestKey keys the digest of a request, so that a stored digest is no help in guessing a password.
func (s *Settings) DigestKey() ([]byte, error) {
	if key := s.Getenv("SLIPWAY_DIGEST_KEY"); key != "" {
		return []byte(key), nil
	}
	dir, err := s.OpenState()
	if err != nil {
		return nil, err
	}
	key, err := os.ReadFile(dir.Path(statedir.DigestKey))
	if err != nil {
		return nil, fmt.Errorf("read the digest key: %w", err)
	}
	return key, nil
}

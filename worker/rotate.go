package worker

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"filippo.io/age"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/worker/statedir"
)

// RotateKey puts a new sealing key before the others, and returns its public half.
func (s *Settings) RotateKey() (recipient string, err error) {
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		return "", err
	}
	return identity.Recipient().String(), s.editKeys(func(lines []string) ([]string, error) {
		return slices.Insert(lines, 0, identity.String()), nil
	})
}

// RetireKeys deletes every sealing key but the first, and counts them.
func (s *Settings) RetireKeys() (retired int, err error) {
	err = s.editKeys(func(lines []string) ([]string, error) {
		keys := slices.DeleteFunc(lines, func(line string) bool { return !strings.HasPrefix(line, "AGE-") })
		if len(keys) == 0 {
			return nil, api.Errorf(api.InvalidSettings, "there is no sealing key")
		}
		newest, err := age.ParseX25519Identity(keys[0])
		inUse := strings.TrimSpace(s.Getenv("SLIPWAY_AGE_RECIPIENT"))
		if inUse != "" && (err != nil || inUse != newest.Recipient().String()) {
			return nil, api.Errorf(api.InvalidSettings, "SLIPWAY_AGE_RECIPIENT is not the newest key").
				WithHint("set it to what `slipway key rotate` printed, everywhere, before you retire the others")
		}
		retired = len(keys) - 1
		return keys[:1], nil
	})
	return retired, err
}

// editKeys rewrites the file whose first key values are sealed to. It makes one that is not there.
func (s *Settings) editKeys(edit func(lines []string) ([]string, error)) error {
	files, err := s.keyFiles()
	if err != nil {
		return err
	}
	if len(files) == 0 {
		return api.Errorf(api.InvalidSettings, "with an outside Temporal cluster the keys are in the workers' file").WithHint("set SLIPWAY_AGE_KEY_FILE")
	}
	path := files[0]
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	dir := statedir.Dir(filepath.Dir(path))
	unlock, err := dir.Lock()
	if err != nil {
		return err
	}
	defer unlock()
	var lines []string
	// A state directory's own key is never just missing, and a new one must not hide the loss.
	if data, err := os.ReadFile(path); !errors.Is(err, fs.ErrNotExist) || s.Getenv("SLIPWAY_AGE_KEY_FILE") == "" {
		if _, err := readIdentities(path); err != nil {
			return err
		}
		for line := range strings.Lines(string(data)) {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	if lines, err = edit(lines); err != nil {
		return err
	}
	before, missing := os.Stat(path)
	if err := dir.Write(filepath.Base(path), []byte(strings.Join(lines, "\n")+"\n")); err != nil || missing != nil {
		return err
	}
	// Root may rotate a file that the workers read as another user.
	owner := before.Sys().(*syscall.Stat_t)
	return errors.Join(os.Chown(path, int(owner.Uid), int(owner.Gid)), os.Chmod(path, before.Mode().Perm()))
}

package provider

import (
	"crypto/sha256"
	"debug/buildinfo"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
)

// Installed is a copy of the program that OpenTofu can find.
type Installed struct {
	Path, Version string
	// Newest is the version that `tofu init -upgrade` picks.
	Newest string
}

// release is a provider version.
type release [3]int

func (r release) String() string { return fmt.Sprintf("%d.%d.%d", r[0], r[1], r[2]) }

// Install copies a program into a directory of plugins. A lock file holds the hash of
// its version's file, so each build gets a version of its own, and no copy is ever replaced.
func Install(program, root string) (Installed, error) {
	version, err := releaseOf(program)
	if err != nil {
		return Installed{}, err
	}
	wanted, err := digestOf(program)
	if err != nil {
		return Installed{}, err
	}
	versions := filepath.Join(root, Address)
	for ; ; version[2]++ {
		path := filepath.Join(versions, version.String(), runtime.GOOS+"_"+runtime.GOARCH, programName)
		found, err := digestOf(path)
		if errors.Is(err, fs.ErrNotExist) {
			found, err = wanted, place(program, root, path)
		}
		if err != nil {
			return Installed{}, fmt.Errorf("install the provider: %w", err)
		}
		if found == wanted {
			return Installed{Path: path, Version: version.String(), Newest: newest(versions, version).String()}, nil
		}
	}
}

// releaseOf is 0.DATE.TIME of the program's commit, which is the same on every host, or else of its file.
func releaseOf(program string) (release, error) {
	file, err := os.Stat(program)
	if err != nil {
		return release{}, err
	}
	made := file.ModTime()
	if build, err := buildinfo.ReadFile(program); err == nil {
		for _, setting := range build.Settings {
			if committed, err := time.Parse(time.RFC3339, setting.Value); setting.Key == "vcs.time" && err == nil {
				made = committed
			}
		}
	}
	made = made.UTC()
	return release{0, made.Year()*1e4 + int(made.Month())*100 + made.Day(), made.Hour()*1e4 + made.Minute()*100 + made.Second()}, nil
}

func newest(versions string, own release) release {
	entries, _ := os.ReadDir(versions) // the answer only goes into a note
	for _, entry := range entries {
		var other release
		_, err := fmt.Sscan(strings.ReplaceAll(entry.Name(), ".", " "), &other[0], &other[1], &other[2])
		if err == nil && slices.Compare(other[:], own[:]) > 0 {
			own = other
		}
	}
	return own
}

func digestOf(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return string(hash.Sum(nil)), err
}

// place makes the version's directory only once the copy is whole, since OpenTofu would lock an empty or partial one.
func place(program, root, path string) error {
	from, err := os.Open(program)
	if err != nil {
		return err
	}
	defer func() { _ = from.Close() }()
	if err := os.MkdirAll(root, 0o755); err != nil {
		return err
	}
	to, err := os.CreateTemp(root, ".slipway-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(to.Name()) }()
	_, err = io.Copy(to, from)
	if err := errors.Join(err, to.Chmod(0o755), to.Sync(), to.Close()); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.Rename(to.Name(), path)
}

package talos

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Release is a build of Talos.
type Release struct {
	// Version is empty if it is not known.
	Version string `json:"version,omitempty"`
	// Schematic is the start of the Image Factory's ID, or empty for a plain image.
	Schematic string `json:"schematic,omitempty"`
}

func (r Release) String() string {
	schematic := "no schematic"
	if r.Schematic != "" {
		schematic = "schematic " + r.Schematic
	}
	return "Talos " + cmp.Or(r.Version, "of an unknown version") + " with " + schematic
}

// plainSchematic is the Image Factory's ID for an image that is not customised.
const plainSchematic = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba"

var (
	schematicID = regexp.MustCompile(`^[0-9a-f]{64}$`)
	versionTag  = regexp.MustCompile(`^v\d+\.\d+\.\d+`)
)

// shortSchematic keeps the whole ID out of history: it fetches an image, which can have a token in it.
func shortSchematic(id string) string {
	if id == plainSchematic || !schematicID.MatchString(id) {
		return ""
	}
	return id[:12]
}

// releaseOf reads the name of an installer image. It returns nil for none.
func releaseOf(image string) *Release {
	if image == "" {
		return nil
	}
	image, _, _ = strings.Cut(image, "@")
	name, tag, _ := strings.Cut(path.Base(image), ":")
	if !versionTag.MatchString(tag) {
		tag = ""
	}
	return &Release{Version: tag, Schematic: shortSchematic(name)}
}

// Installed reports whether Talos is on a disk, in which case no config makes it install again.
func (s Setup) Installed() bool { return len(s.SystemDisk) > 0 }

// Ignores says what a config asks for in vain, because the machine keeps what it has installed. It is empty if nothing.
func (s Setup) Ignores(wants Wants) string {
	switch {
	case !s.Installed():
		return ""
	case wants.Release != nil && wants.Release.Version == "":
		return "an image with no version in its name"
	case wants.Release != nil && *wants.Release != s.Release:
		return wants.Release.String()
	case wants.Disk != "" && !slices.Contains(s.SystemDisk, wants.Disk):
		return "the disk " + wants.Disk
	default:
		return ""
	}
}

// WillRun says what a machine in maintenance mode runs once it has the config.
func (s Setup) WillRun(wants Wants) string {
	if s.Installed() {
		return s.String() + ", which is already on " + s.SystemDisk[0]
	}
	// Without an image, Talos installs the plain one of its own version.
	release := cmp.Or(wants.Release, &Release{Version: s.Version})
	return release.String() + ", installed over " + cmp.Or(wants.Disk, "the disk that the config selects")
}

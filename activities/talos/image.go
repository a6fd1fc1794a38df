package talos

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"path"
	"strings"

	cosiapi "github.com/cosi-project/runtime/api/v1alpha1"
	configpb "github.com/siderolabs/talos/pkg/machinery/api/resource/config"
	"github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/siderolabs/talos/pkg/machinery/resources/config"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	"go.yaml.in/yaml/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

const (
	stockInstaller = "ghcr.io/siderolabs/installer"
	imageFactory   = "factory.talos.dev"
	// lastStockInstaller is the last minor version that has one outside the Image Factory.
	lastStockInstaller = 13
)

// build is what a machine runs. It stays inside activities, since its whole schematic ID fetches an image that may hold a token.
type build struct {
	version, platform, schematic string
	secureBoot, extensions       bool
	// configured is the installer that its config names, which may be older than what it runs.
	configured string
	// pending is true if the config on its disk is not the active one.
	pending bool
}

func (b build) release() Release {
	return Release{Version: b.version, Schematic: shortSchematic(b.schematic)}
}

func readBuild(ctx context.Context, talos *client.Client) (b build, err error) {
	reply, err := talos.Version(ctx)
	for _, message := range reply.GetMessages() {
		b.version, b.platform = message.GetVersion().GetTag(), message.GetPlatform().GetName()
	}
	r := &reader{ctx: ctx, talos: talos, err: err}
	read(r, runtime.SecurityStateID, func(s *runtime.SecurityState) { b.secureBoot = s.TypedSpec().SecureBoot })
	readAll(r, func(e *runtime.ExtensionStatus) {
		if about := e.TypedSpec().Metadata; about.Name == "schematic" {
			b.schematic = about.Version
		} else {
			b.extensions = true
		}
	})
	if shortSchematic(b.schematic) != "" {
		task.Hide(ctx, b.schematic)
	}
	if r.err != nil {
		return b, r.err
	}
	active, err := readOwnConfig(ctx, talos, config.ActiveID)
	if err != nil {
		return b, err
	}
	saved, err := readOwnConfig(ctx, talos, config.PersistentID)
	b.configured, b.pending = installerIn(active), saved != nil && !bytes.Equal(saved, active)
	return b, err
}

// readOwnConfig returns nil if the machine has none under that ID. It reads the bytes, since the library fails on a newer Talos's documents.
func readOwnConfig(ctx context.Context, talos *client.Client, id string) ([]byte, error) {
	reply, err := cosiapi.NewStateClient(talos.Conn()).Get(ctx, &cosiapi.GetRequest{Namespace: config.NamespaceName, Type: config.MachineConfigType, Id: id})
	if client.StatusCode(err) == codes.NotFound {
		return nil, nil
	}
	var spec configpb.MachineConfigSpec
	if err == nil {
		err = proto.Unmarshal(reply.GetResource().GetSpec().GetProtoSpec(), &spec)
	}
	return spec.GetYamlMarshalled(), err
}

func installerIn(config []byte) (image string) {
	for decoder := yaml.NewDecoder(bytes.NewReader(config)); ; {
		var d document
		// A document that slipway does not know may have one of these fields in another shape.
		if _, misfit := errors.AsType[*yaml.TypeError](decoder.Decode(&d)); !misfit && d.Kind == "" && d.Machine == nil {
			return image
		}
		if d.Kind == "UnattendedInstallConfig" {
			image = d.Installer.Image
		} else if d.Machine != nil {
			image = cmp.Or(d.Machine.Install.Image, image)
		}
	}
}

func repositoryOf(image string) string {
	image, _, _ = strings.Cut(image, "@")
	if i := strings.LastIndex(image, ":"); i > strings.LastIndex(image, "/") {
		return image[:i]
	}
	return image
}

// installerFor returns the image for an upgrade, which is an image or a version. A version keeps the machine's extensions, platform and secure boot.
func (b build) installerFor(upgrade string) (string, error) {
	if strings.Contains(upgrade, "/") {
		return upgrade, nil
	}
	version, repository := "v"+strings.TrimPrefix(upgrade, "v"), repositoryOf(b.configured)
	fromFactory := schematicID.MatchString(path.Base(repository))
	custom := repository != "" && repository != stockInstaller && !fromFactory
	schematic := cmp.Or(b.schematic, plainSchematic)
	switch {
	case b.schematic == "" && custom:
		return repository + ":" + version, nil
	case b.schematic == "" && b.extensions:
		return "", api.Errorf(api.UpgradeRefused, "it has extensions, but neither a schematic nor a config that says which image they came with").
			WithHint("give the installer image in place of the version")
	case fromFactory && strings.Contains(repository, "-secureboot") == b.secureBoot:
		return path.Dir(repository) + "/" + schematic + ":" + version, nil
	case b.secureBoot:
		return imageFactory + "/" + b.platform + "-installer-secureboot/" + schematic + ":" + version, nil
	case b.schematic == "" && minorOf(version) <= lastStockInstaller:
		return stockInstaller + ":" + version, nil
	default:
		return imageFactory + "/" + b.platform + "-installer/" + schematic + ":" + version, nil
	}
}

// showImage cuts a schematic's ID short.
func showImage(image string) string {
	if id := path.Base(repositoryOf(image)); schematicID.MatchString(id) {
		return strings.Replace(image, id, id[:12]+"…", 1)
	}
	return image
}

// namesItsContent is false for someone's own image, whose name does not say which extensions it has.
func namesItsContent(image string) bool {
	return repositoryOf(image) == stockInstaller || schematicID.MatchString(path.Base(repositoryOf(image)))
}

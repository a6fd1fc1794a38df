package talos

import (
	"context"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	"google.golang.org/grpc/codes"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
)

// Setup is what a machine boots and what is on its disks. A plan keeps it, and a reset wipes what it lists.
type Setup struct {
	Release
	// SystemDisk has the system disk's device, then its other names. It is empty if Talos is not installed.
	SystemDisk []string `json:"system_disk,omitempty"`
	// ConfigSource says where a configured machine may find a config after a reset.
	ConfigSource string `json:"config_source,omitempty"`

	// Partitions are the labels of Talos's own data partitions, and Holders the disks that they are on.
	Partitions []string `json:"partitions,omitempty"`
	Holders    []Disk   `json:"holders,omitempty"`
	// These three are listed only on request.
	UserVolumes []string `json:"user_volumes,omitempty"`
	DataDisks   []Disk   `json:"data_disks,omitempty"`
	Spared      []string `json:"spared,omitempty"`

	// Left lists the data on a machine in maintenance mode, and Unseen says why there could be more.
	Left   []string `json:"left,omitempty"`
	Unseen string   `json:"unseen,omitempty"`
}

func (c *Client) readSetup(ctx context.Context, m Machine, dataDisks bool) (*Setup, error) {
	setup, err := probe(ctx, c, m.route(), func(ctx context.Context, talos *client.Client) (*Setup, error) {
		setup, _, err := describeSetup(ctx, talos, m.State, dataDisks)
		return setup, err
	})
	return setup, classify(err, "describe its disks", m.Name())
}

func describeSetup(ctx context.Context, talos *client.Client, state State, dataDisks bool) (*Setup, storage, error) {
	r := &reader{ctx: ctx, talos: talos}
	s := readStorage(r)
	setup := &Setup{Partitions: s.partitions(), Holders: s.holders()}
	for _, d := range s.disks {
		if d.DevPath == s.system && state == Maintenance {
			setup.SystemDisk = append([]string{d.DevPath}, d.Symlinks...)
		}
	}
	if dataDisks {
		setup.UserVolumes = s.userVolumes()
		setup.DataDisks, setup.Spared = s.dataDisks()
	}
	embedded := false
	readAll(r, func(e *runtime.ExtensionStatus) {
		switch about := e.TypedSpec().Metadata; about.Name {
		case "schematic":
			setup.Schematic = shortSchematic(about.Version)
		case "embedded-config":
			embedded = true
		}
	})
	if r.err != nil {
		return nil, s, r.err
	}
	if state == Configured {
		cmdline, err := readFile(ctx, talos, "/proc/cmdline")
		setup.ConfigSource = configSource(cmdline, embedded)
		return setup, s, err
	}
	setup.Left, setup.Unseen = s.remains(*setup)
	readAll(r, func(v *runtime.Version) { setup.Version = v.TypedSpec().Version })
	if client.StatusCode(r.err) == codes.PermissionDenied {
		// Before 1.10, maintenance mode does not give its version.
		return setup, s, nil
	}
	return setup, s, r.err
}

// configSource names the first place where Talos would look for a config. It quotes no value, which can hold a token.
func configSource(cmdline string, embedded bool) string {
	args := map[string]string{}
	for _, arg := range slices.Backward(strings.Fields(cmdline)) {
		key, value, _ := strings.Cut(arg, "=")
		args[key] = value
	}
	switch platform := args["talos.platform"]; {
	case embedded:
		return "its image"
	case args["talos.config.early"] != "":
		return "the kernel argument talos.config.early"
	case args["talos.config"] != "" && args["talos.config"] != "none":
		return "the kernel argument talos.config"
	case platform != "" && platform != "metal":
		return "the user data of its platform, " + platform
	case args["talos.config.inline"] != "":
		return "the kernel argument talos.config.inline"
	default:
		return ""
	}
}

// confirmSetup checks that a reset would wipe what the plan listed, and returns the devices that its data disks have now.
func (t Target) confirmSetup(ctx context.Context, talos *client.Client, now Machine) (devices []string, err error) {
	if t.Setup == nil {
		return nil, nil
	}
	setup, s, err := describeSetup(ctx, talos, Configured, false)
	if err != nil {
		return nil, task.Again(classify(err, "describe its disks", t.Name()))
	}
	changed := func(what string) error {
		err := api.Errorf(api.ChangedMeanwhile, "%s is not as it was planned: %s", t.Name(), what).WithHint("start a new run, which plans for what is there now")
		if now.Stage == stageBooting {
			// The machine may not have found all its disks yet.
			return task.Again(err)
		}
		return err
	}
	switch devices, missing := s.locate(t.Setup.DataDisks); {
	case missing != nil:
		return nil, changed("the disk that was " + missing.String() + " is gone, or cannot be told from another")
	case slices.Contains(devices, s.system):
		return nil, changed("a data disk has become its system disk")
	case !slices.Equal(setup.Partitions, t.Setup.Partitions):
		return nil, changed("its data partitions are now " + strings.Join(setup.Partitions, ", "))
	case setup.ConfigSource != "" && t.Setup.ConfigSource == "":
		return nil, changed("it may now fetch a config from " + setup.ConfigSource)
	default:
		return devices, nil
	}
}

// ErrNotWiped is for a machine in maintenance mode, which shows only that its config is gone.
func ErrNotWiped(name, address string, left []string) *api.Error {
	return api.Errorf(api.WipeNotConfirmed, "%s is in maintenance mode, but still has data: %s", name, strings.Join(left, ", ")).
		WithHint("wipe each with `talosctl wipe disk DEVICE --drop-partition --insecure --nodes %s`, and try again; or power it off, and leave the data with allow_dead", address)
}

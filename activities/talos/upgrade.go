package talos

import (
	"context"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
	machineapi "github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/client"
	"google.golang.org/grpc/codes"

	"github.com/slipway-dev/slipway/activities/task"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/text"
)

// The activities of an upgrade. They are waits because they take minutes.
var (
	// Pull has a machine of Talos 1.13 or later fetch the installer.
	Pull = task.Wait(Tasks, "TalosPull", (*Client).pull)
	// Install runs the installer at most once: a second one, with no reboot between, would overwrite the running system.
	// It returns false if the outcome is unknown. After UpgradeFailed, the machine still starts what it runs now.
	Install = task.Wait(Tasks, "TalosInstall", (*Client).install)
)

// Installation is the input of Pull and Install.
type Installation struct {
	Restart
	Plan RestartPlan `json:"plan"`
}

// pullAttempts allows for a registry's hiccup. An image that is not there fails each at once.
const pullAttempts = 3

var systemContainerd = &common.ContainerdInstance{Driver: common.ContainerDriver_CRI, Namespace: common.ContainerdNamespace_NS_SYSTEM}

// withInstaller checks the machine and the image against the plan, and then makes a call that may take long over the same connection.
func (c *Client) withInstaller(ctx context.Context, in Installation, call func(talos *client.Client, image string) error) error {
	condition, err := c.act(ctx, in.Target, func(brief context.Context, talos *client.Client, now Machine) error {
		b, err := readBuild(brief, talos)
		if err != nil {
			return classify(err, "say what it runs", in.Name())
		}
		image, err := b.installerFor(in.Upgrade)
		switch {
		case err != nil:
			return err
		case showImage(image) != in.Plan.Image:
			return api.Errorf(api.UpgradeFailed, "%s would now get %s, and not the %s of the plan", in.Name(), showImage(image), in.Plan.Image).WithHint("start a new run")
		case !now.Settled():
			return task.Again(api.Errorf(api.MachineBusy, "%s is %s", in.Name(), now.Stage))
		}
		long, stop := context.WithDeadline(ctx, task.ScopeOf(ctx).Deadline.Add(task.TimingOf(ctx).Request))
		defer stop()
		defer context.AfterFunc(long, func() { _ = talos.Close() })()
		return call(talos, image)
	})
	if err == nil && condition != intact {
		return api.Errorf(api.ChangedMeanwhile, "%s is being reset by someone else, or has been", in.Name())
	}
	return err
}

// pullImage returns the name under which the machine has stored the image.
func pullImage(ctx context.Context, talos *client.Client, image string) (string, error) {
	stream, err := talos.ImageClient.Pull(ctx, &machineapi.ImageServicePullRequest{Containerd: systemContainerd, ImageRef: image})
	for err == nil {
		var reply *machineapi.ImageServicePullResponse
		if reply, err = stream.Recv(); reply.GetName() != "" {
			return reply.GetName(), nil
		}
	}
	return "", err
}

func (c *Client) pull(ctx context.Context, in Installation) (task.None, error) {
	failures := 0
	return task.None{}, task.Poll(ctx, func() (string, error) {
		return "", c.withInstaller(ctx, in, func(talos *client.Client, image string) error {
			_, err := pullImage(ctx, talos, image)
			if failures++; err != nil && failures >= pullAttempts {
				return api.Errorf(api.UpgradeFailed, "%s cannot pull %s: %s", in.Name(), in.Plan.Image, words(err)).
					WithHint("check the version, and that the node reaches the registry")
			}
			return classify(err, "pull "+in.Plan.Image, in.Name())
		})
	})
}

func (c *Client) install(ctx context.Context, in Installation) (confirmed bool, err error) {
	if task.Attempt(ctx) > 1 {
		return false, nil
	}
	// Only what comes before the installer is tried again.
	err = task.Poll(ctx, func() (string, error) {
		return "", c.withInstaller(ctx, in, func(talos *client.Client, image string) (err error) {
			if !in.Plan.Stages() {
				confirmed, err = upgradeAndReboot(ctx, talos, in, image)
				return err
			}
			stored, err := pullImage(ctx, talos, image)
			if err != nil {
				return classify(err, "pull "+in.Plan.Image, in.Name())
			}
			confirmed, err = runInstaller(ctx, talos, in, stored)
			return err
		})
	})
	if task.IsFinal(err) && !api.IsType(err, api.UpgradeFailed) {
		err = api.Errorf(api.UpgradeFailed, "the installer was not started: %v", err).WithHint("%s", api.AsError(err).Hint)
	}
	return confirmed, err
}

// runInstaller needs an exit code of 0 in so many words: one that fails ends its stream without an error.
func runInstaller(ctx context.Context, talos *client.Client, in Installation, image string) (confirmed bool, err error) {
	stream, err := talos.LifecycleClient.Upgrade(ctx, &machineapi.LifecycleServiceUpgradeRequest{
		Containerd: systemContainerd, Source: &machineapi.InstallArtifactsSource{ImageName: image},
	})
	var said []string
	for err == nil {
		var reply *machineapi.LifecycleServiceUpgradeResponse
		reply, err = stream.Recv()
		switch progress := reply.GetProgress().GetResponse().(type) {
		case *machineapi.LifecycleServiceInstallProgress_Message:
			line := text.Clip(task.Redact(ctx, strings.TrimSpace(progress.Message)), 300)
			said = append(said[max(len(said)-2, 0):], line)
			task.Seen(ctx, line)
		case *machineapi.LifecycleServiceInstallProgress_ExitCode:
			if progress.ExitCode == 0 {
				return true, nil
			}
			return false, api.Errorf(api.UpgradeFailed, "the installer on %s ended with exit code %d: %s", in.Name(), progress.ExitCode, strings.Join(said, " / ")).
				WithHint("the node was not rebooted, and runs what it ran")
		}
	}
	turnedDown := []codes.Code{codes.FailedPrecondition, codes.InvalidArgument, codes.NotFound, codes.PermissionDenied, codes.Unimplemented}
	if len(said) == 0 && slices.Contains(turnedDown, client.StatusCode(err)) {
		return false, errUpgradeTurnedDown(in, err)
	}
	return false, nil
}

// upgradeAndReboot is the call of Talos before 1.13. It sets neither force nor preserve, each of which skips Talos's own check of etcd.
func upgradeAndReboot(ctx context.Context, talos *client.Client, in Installation, image string) (confirmed bool, err error) {
	//nolint:staticcheck // these versions have no other call
	_, err = talos.UpgradeWithOptions(ctx, client.WithUpgradeImage(image), client.WithUpgradeRebootMode(machineapi.UpgradeRequest_POWERCYCLE))
	if slices.Contains([]codes.Code{codes.OK, codes.Unavailable, codes.DeadlineExceeded, codes.Canceled, codes.Internal}, client.StatusCode(err)) {
		return err == nil, nil
	}
	return false, errUpgradeTurnedDown(in, err)
}

func errUpgradeTurnedDown(in Installation, err error) error {
	return api.Errorf(api.UpgradeFailed, "%s refused to upgrade: %s", in.Name(), words(err))
}

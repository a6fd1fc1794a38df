package talos

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	machineapi "github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// image is a Talos that a machine can start.
type image struct{ version, schematic string }

func imageOf(reference string) image {
	reference, _, _ = strings.Cut(reference, "@")
	colon := strings.LastIndex(reference, ":")
	named := image{version: reference[colon+1:]}
	if id := path.Base(reference[:max(colon, 0)]); len(id) == 64 {
		named.schematic = id
	}
	return named
}

// pull fails as a registry does that has no such tag.
func (m *machine) pull(reference string) error {
	if m.faults.ImageMissing {
		return status.Errorf(codes.NotFound, "failed to resolve reference %q: not found", reference)
	}
	m.pulled = append(m.pulled, reference)
	return nil
}

// runInstaller makes an image the default boot entry. It keeps that entry and replaces the other, which a second time is the running system's.
func (m *machine) runInstaller(reference string) (ok bool) {
	if m.faults.InstallerFails {
		return false
	}
	if m.installs++; m.next != nil {
		m.cluster.mishaps = append(m.cluster.mishaps, m.server.Name+" was installed twice in one boot")
	}
	m.next = new(imageOf(reference))
	return true
}

// startInstalled is the boot loader.
func (m *machine) startInstalled() {
	if m.next != nil && !m.faults.BootsOldImage {
		m.traits.Version = m.next.version
		if !m.faults.KeepsSchematic {
			m.traits.Schematic = m.next.schematic
		}
	}
	m.next, m.traits.StagedConfig = nil, false
}

type images struct {
	machineapi.UnimplementedImageServiceServer
}

// Pull ends with the name under which the image is stored.
func (images) Pull(request *machineapi.ImageServicePullRequest, stream machineapi.ImageService_PullServer) error {
	m := target(stream.Context())
	unlock := m.cluster.lock()
	err := m.requireLifecycle("ImageService")
	if err == nil {
		err = m.pull(request.GetImageRef())
	}
	if unlock(); err != nil {
		return err
	}
	return stream.Send(&machineapi.ImageServicePullResponse{Response: &machineapi.ImageServicePullResponse_Name{Name: request.GetImageRef()}})
}

func (m *machine) requireLifecycle(service string) error {
	if m.between(0, 12) {
		return status.Error(codes.Unimplemented, "unknown service machine."+service)
	}
	return nil
}

type lifecycle struct {
	machineapi.UnimplementedLifecycleServiceServer
}

// Upgrade neither drains, checks etcd nor reboots. An installer that fails gives an exit code and no error, and one whose stream breaks runs on.
func (lifecycle) Upgrade(request *machineapi.LifecycleServiceUpgradeRequest, stream machineapi.LifecycleService_UpgradeServer) error {
	m, exited := target(stream.Context()), make(chan int32, 1)
	var err error
	if !m.cluster.Tap.Carry(describe(machineapi.LifecycleService_Upgrade_FullMethodName), func() { err = m.startInstaller(request.GetSource().GetImageName(), exited) }) {
		return errGone
	}
	if err != nil {
		return err
	}
	select {
	case <-stream.Context().Done():
		return stream.Context().Err()
	case code := <-exited:
		said := "installation complete"
		if code != 0 {
			said = "Error: machine configuration is invalid"
		}
		return errors.Join(
			stream.Send(&machineapi.LifecycleServiceUpgradeResponse{Progress: &machineapi.LifecycleServiceInstallProgress{
				Response: &machineapi.LifecycleServiceInstallProgress_Message{Message: said},
			}}),
			stream.Send(&machineapi.LifecycleServiceUpgradeResponse{Progress: &machineapi.LifecycleServiceInstallProgress{
				Response: &machineapi.LifecycleServiceInstallProgress_ExitCode{ExitCode: code},
			}}),
		)
	}
}

func (m *machine) startInstaller(reference string, exited chan<- int32) error {
	defer m.cluster.lock()()
	switch err := m.requireLifecycle("LifecycleService"); {
	case err != nil:
		return err
	case m.installing:
		return status.Error(codes.FailedPrecondition, "another installation/upgrade is already in progress")
	case !slices.Contains(m.pulled, reference):
		return status.Errorf(codes.NotFound, "installer image %q not found in containerd store", reference)
	}
	m.installing = true
	m.run("", func(s sequence) {
		if !s.pause(1) {
			return
		}
		if s.installing = false; s.runInstaller(reference) {
			exited <- 0
		} else {
			exited <- 1
		}
	})
	return nil
}

// Upgrade is the call of every version. It replies before the installer runs, and reboots whether or not that works.
func (service) Upgrade(ctx context.Context, request *machineapi.UpgradeRequest) (*machineapi.UpgradeResponse, error) {
	m, actor := target(ctx), randomUUID()
	if e, self, err := controlPlane(ctx, "upgrade"); err == nil && !request.GetForce() && !request.GetPreserve() {
		if members, err := e.Members(ctx, self); err != nil || len(members) == 2 {
			return nil, fmt.Errorf("error validating etcd for upgrade: etcd member count(%d) is insufficient to maintain quorum if upgrade commences", len(members))
		}
	}
	defer m.cluster.lock()()
	if err := m.pull(request.GetImage()); err != nil {
		return nil, fmt.Errorf("error validating installer image %q: %s", request.GetImage(), status.Convert(err).Message())
	}
	if !m.busy {
		m.busy, m.stage = true, runtime.MachineStageUpgrading
		m.run(actor, func(s sequence) {
			if s.drain() && s.pause(1) {
				s.runInstaller(request.GetImage())
				s.reboot()
			}
		})
	}
	return &machineapi.UpgradeResponse{Messages: []*machineapi.Upgrade{{Ack: "Upgrade request received", ActorId: actor}}}, nil
}

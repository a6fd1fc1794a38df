package talos

import (
	"context"
	"fmt"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
	machineapi "github.com/siderolabs/talos/pkg/machinery/api/machine"
	storageapi "github.com/siderolabs/talos/pkg/machinery/api/storage"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

const version = "v1.13.9"

// service is machined. Each call finds its machine in its context.
type service struct {
	machineapi.UnimplementedMachineServiceServer
}

// Version describes the release.
func (service) Version(ctx context.Context, _ *emptypb.Empty) (*machineapi.VersionResponse, error) {
	m := target(ctx)
	defer m.cluster.lock()()
	return &machineapi.VersionResponse{Messages: []*machineapi.Version{{
		Version:  &machineapi.VersionInfo{Tag: m.version(), Sha: "sandbox", Os: "linux", Arch: "amd64"},
		Platform: &machineapi.PlatformInfo{Name: "metal", Mode: "metal"}, Features: &machineapi.FeaturesInfo{Rbac: true},
	}}}, nil
}

// ServiceList lags as Talos's does: a frozen etcd still counts as healthy.
func (service) ServiceList(ctx context.Context, _ *emptypb.Empty) (*machineapi.ServiceListResponse, error) {
	m := target(ctx)
	defer m.cluster.lock()()
	list := &machineapi.ServiceList{}
	add := func(id, state string) {
		list.Services = append(list.Services, &machineapi.ServiceInfo{
			Id: id, State: state, Events: &machineapi.ServiceEvents{},
			Health: &machineapi.ServiceHealth{Healthy: state == serviceRunning, LastChange: timestamppb.Now()},
		})
	}
	add("apid", serviceRunning)
	if m.isControlPlane() {
		add("etcd", m.etcdService())
	}
	if m.kubelet != "" {
		add("kubelet", serviceRunning)
	}
	return &machineapi.ServiceListResponse{Messages: []*machineapi.ServiceList{list}}, nil
}

// Read has the two files that identify an installation and a boot, and the kernel's command line.
func (service) Read(request *machineapi.ReadRequest, stream machineapi.MachineService_ReadServer) error {
	m := target(stream.Context())
	unlock := m.cluster.lock()
	files := map[string]string{"/proc/sys/kernel/random/boot_id": m.bootID + "\n", "/proc/cmdline": m.cmdline()}
	if m.install != nil {
		files["/etc/machine-id"] = m.install.machineID
	}
	unlock()
	content, ok := files[request.GetPath()]
	if !ok {
		return fmt.Errorf("stat %s: no such file or directory", request.GetPath())
	}
	return stream.Send(&common.Data{Bytes: []byte(content)})
}

type storage struct {
	storageapi.UnimplementedStorageServiceServer
}

// Disks lists the server's disks. talosctl asks for them to tell that a machine is in maintenance mode.
func (storage) Disks(ctx context.Context, _ *emptypb.Empty) (*storageapi.DisksResponse, error) {
	list := &storageapi.Disks{}
	for i, disk := range target(ctx).server.Disks {
		list.Disks = append(list.Disks, &storageapi.Disk{DeviceName: fmt.Sprintf("/dev/sd%c", 'a'+i), Serial: disk.Serial, Model: disk.Model, SystemDisk: i == 0})
	}
	return &storageapi.DisksResponse{Messages: []*storageapi.Disks{list}}, nil
}

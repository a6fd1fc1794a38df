package client

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/activities/runs"
	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
	"github.com/slipway-dev/slipway/internal/rows"
	"github.com/slipway-dev/slipway/workflows"
)

// A repeated command finds its open run by ID and digest, also after an upgrade. So the values here never change.

const enrollment = `
hostname: node01
pxe_mac_address: 52-54-00-AA-00-01
power_type: IPMI
`

const plainPassword = "power_parameters: {power_address: 198.18.0.1, power_user: admin, power_pass: hunter2}\n"

var requests = map[string]struct{ workflow, text, id, digest string }{
	"a plain secret": {
		api.EnrollMachine, enrollment + plainPassword,
		"enroll-machine/node01", "0906c95e5f4b4640a4470382ba24c54b3fc8639472fc1fa7446eb9baf6edac1c",
	},
	"limits on waiting, which do not count": {
		api.EnrollMachine, enrollment + plainPassword + "timeout: 45m\nwait_for_lock: 10m",
		"enroll-machine/node01", "0906c95e5f4b4640a4470382ba24c54b3fc8639472fc1fa7446eb9baf6edac1c",
	},
	"a sealed secret": {
		api.EnrollMachine, enrollment + "power_parameters: {power_address: 198.18.0.1, power_user: admin, power_pass: {sealed: c2VhbGVk}}",
		"enroll-machine/node01", "638384531521567fe9ca3491c3ed09519a888c7f17e7258eb2389984f5aa224d",
	},
	"a named secret, and options": {
		api.EnrollMachine, enrollment + `
power_parameters: {power_address: 198.18.0.1, power_user: admin, power_pass: {secret: BMC}}
commissioning: {skip_bmc_config: true}
adopt: true
keep_on_failure: false
require_approval: true
connection: lab`,
		"enroll-machine/node01", "cffb601cd807918703e1cfbb5ff82caf39ec6c994ba9d9a51dd6ae93d25472fd",
	},
	"a deploy with user data": {
		api.EnrollMachine, enrollment + plainPassword + `
deploy:
  distro_series: noble
  user_data: |
    #cloud-config
    runcmd: ["echo <a> && echo é"]`,
		"enroll-machine/node01", "c9a283c32f78f480c656e3677a313f59e760ba15133d5d9f61d6c3c454f7f22e",
	},
	"a deploy with defaults": {
		api.EnrollMachine, enrollment + plainPassword + "deploy: true",
		"enroll-machine/node01", "ae49a4ef56522e023471096820504e13c44cc63dd42a2e0de3d8be5376bdb4e7",
	},
	"the boot disk": {
		api.ConfigureMachine, `{"machine": "node01", "layout": {"disks": [{"match": {"boot": true}, "fs_type": "ext4", "mount_point": "/"}]}}`,
		"configure-machine/node01", "dc2df5d796488e54b064330a70dcb9fbac72ae08a8c47d7abdb018c87bc3eda5",
	},
	"a layout": {
		api.ConfigureMachine, `
machine: node01
recommission: true
layout:
  interfaces:
    - match: {pxe: true}
      links: [{subnet: 198.19.0.0/16, mode: static, ip_address: 198.19.0.11, default_gateway: true}]
    - match: {mac: "52:54:00:01:00:01"}
      links: [{subnet: 198.20.0.0/16, mode: auto}]
  disks:
    - match: {serial: S1-0}
      boot: true
      tags: [os_drive]
      partitions:
        - {size: 1GB, fs_type: fat32, mount_point: /boot/efi, bootable: true}
        - {size: 32GiB, fs_type: ext4, label: os, mount_point: /}
    - {match: {tags: [rotary], min_size: 100GB, smallest: true}, fs_type: xfs, mount_point: /data}`,
		"configure-machine/node01", "6d67e57c1d13a1b5410cffc95ea023fec40c6a3554f4a7b731c65cd2a0037d00",
	},
	"a named layout": {
		api.ConfigureMachine, "{machine: node01, layout: {storage_layout: lvm}}",
		"configure-machine/node01", "154ebf0e83b40c45b87c5b04ea6ab10276e230e2414433180ca74f893feca44c",
	},
	"a machine's update": {
		api.UpdateMachine, "{machine: node01, new_hostname: web1, zone: rack1, tags: [web], remove_tags: [spare], power_parameters: {power_pass: {secret: BMC}}}",
		"update-machine/node01", "c2901f54b849edd61057039f7fe6b5388fa1c3b7d9c9da7fd23f82493516e417",
	},
	"a reinstall": {
		api.DeployMachine, "{machine: node01, reinstall: true, deploy: {distro_series: noble, user_data: {secret: INIT}}, layout: {storage_layout: lvm}}",
		"deploy-machine/node01", "9b196609a7235ad96d05de4a470822f4f8280a9345e2774aa25380ae2477af44",
	},
	"a decommission": {
		api.DecommissionMachine, "{machine: node01, erase: secure, allow_deployed: true}",
		"decommission-machine/node01", "e60c5d6ec89a2c56cb3fff68c203017eae1c3577edd1f943cea30a394fe2a1f6",
	},
	"an upgrade": {
		api.MaintainNode, "{node: w-1, upgrade: v1.13.10, soak: 5m, max_unavailable: 2, window: 'Sat 02:00-06:00 Europe/Berlin'}",
		"maintain-node/w-1", "aacf5283f9dddb70d057988c86bc075af1cb83b43827ba41a8639d9f359a350d",
	},
	"a return": {
		api.ReturnNode, "{node: w-1}",
		"return-node/w-1", "74987bde77a57c1d2f32434c1398d4cabd42b561b4fac39b0b3acb2f3728bf59",
	},
	"a replacement": {
		api.ReplaceNode, "{node: cp-2, with: 198.19.250.21, config: {secret: SPARE}, allow_dead: true}",
		"replace-node/cp-2", "30e815314635b63ca04e87d454f8f618a25665c7887f835f478b4a136ab88139",
	},
	"an evacuation": {
		api.DecommissionMachine, "{machine: n-1, evacuate: {deadline: 10m, allow_dead: true}, allow_unchecked_erase: true}",
		"decommission-machine/n-1", "6a8f9401f3258b0cde968762fe6f99971691eaf9bce327e90ad410ceef485350",
	},
	"volumes": {
		api.DeleteVolumesWorkflow, "{namespace: prod, volumes: [logs, data], stop_jobs: [web], snapshot: true}",
		"delete-volumes/prod/data,logs", "2dca149e7d202c40cec5472ec812ed8d2ef7bf486a43ba18dfe02a2278ea33fc",
	},
	"a job's volumes": {
		api.DeleteVolumesWorkflow, "{job: web, purge_jobs: true}",
		"delete-volumes/job:web", "88ac03fe12d4b5f6db8aeaf3b1ad5f6265693570627ff602f2aff064a9bad43f",
	},
	"a drain": {
		api.DrainNodeWorkflow, "{node: n-1, deadline: 10m}",
		"drain-node/n-1", "d3be3a07fa33c3e828de943a75f9a458660cb054a89898e77a73dc54d2c15fc6",
	},
	"a scale-down": {
		api.ScaleDownCluster, "{nodes: [w-3, cp-3], parallel: 2, missing_ok: true, allow_local_data: true}",
		"scale-down-cluster/cp-3+w-3", "1cb28f3a2104a31c0bad56aff97c9dc7a99ef6bd18fb5cfcc19afc9ef422eed7",
	},
	"a scale-up": {
		api.ScaleUpCluster, "{config: {secret: WORKER}, nodes: [{address: 198.19.250.13}, {address: 198.19.250.3, config: {secret: CP3}}]}",
		"scale-up-cluster/198.19.250.13+198.19.250.3", "431d582adb0f7477851e55ca49742070b5a4fedaa0c96af8308fa422889c1d14",
	},
	"a destroy": {
		api.DestroyCluster, "{confirm: sandbox, allow_dead: true}",
		"destroy-cluster/sandbox", "0d59e7a12080ce069f00c4bf9079b1b79415c25e5e4a6a1c920fb1fd5cfd8c18",
	},
	"an update": {
		api.UpdateDeployment, `
contract_id: 100
remove: [vm1]
set: [{name: mydisk1, size: 20GiB, description: ""}]
add:
  - name: vm2
    type: zmachine
    data:
      flist: https://hub.example/vm.flist
      compute_capacity: {cpu: 2, memory: 2GiB}
      network: {interfaces: [{network: net1, ip: 10.1.2.3}]}
      mounts: [{name: mydisk1, mountpoint: /data}]
      env: {SSH_KEY: a-key, DEBUG: no, EMPTY: ""}`,
		"update-deployment/100", "ed35d9c18077ed624a3a0d53fab56583f396a3cc1372f050096195328a8b8eea",
	},
	"a fleet": {
		api.RunFleet, "{name: Rack 1/old, parallel: 2, canary: 0, max_failures: 10%, decommission: [{machine: node01}, {machine: node02, erase: full}]}",
		"run-fleet/rack-1-old", "46951b68c77f11783df17dd3ddf5129e8445bdd4511761392209a6aa0419bcb4",
	},
	"a picked fleet": {
		api.RunFleet, "{select: {zone: rack1, tags: [old]}, configure: [{recommission: true}]}",
		"run-fleet/fleet", "762854980566a38be6b289e29d940e16d7aaa264fc76b0646ca9b9b8f3e20453",
	},
}

func digestOf(t *testing.T, in api.Input) string {
	c := New(nil, Options{
		Seal:      func(string) (api.Secret, error) { return api.Secret{}, errors.ErrUnsupported },
		DigestKey: func() ([]byte, error) { return []byte("a fixed key"), nil },
	})
	digest, err := c.digest(in, api.Pins{api.PinKey("maas", api.DefaultConnection): "http://maas.example:5240/MAAS"})
	require.NoError(t, err)
	return digest
}

func TestRunIDsAndDigestsStayAsReleased(t *testing.T) {
	covered := map[string]bool{}
	for name, request := range requests {
		covered[request.workflow] = true
		t.Run(name, func(t *testing.T) {
			w, _ := workflows.Named(request.workflow)
			written, err := input.Read("stdin", strings.NewReader(request.text))
			require.NoError(t, err)
			in := w.NewInput()
			require.Empty(t, input.Decode(written, in))
			assert.Equal(t, request.id, api.RunID(in))
			assert.Equal(t, request.digest, digestOf(t, in))
		})
	}
	assert.ElementsMatch(t, workflows.Names(), slices.Collect(maps.Keys(covered)))
}

func TestAFleetsIDsAndDigestStayAsReleased(t *testing.T) {
	const fleetRunID = "019a0000-1111-7222-8333-44440a1b2c3d"
	const list = `hostname,pxe_mac_address,power_type,power_address,power_user,power_pass
node01,52:54:00:00:00:01,ipmi,198.18.0.1,admin,hunter2
node02,52:54:00:00:00:02,ipmi,198.18.0.2,admin,hunter3
`
	read, err := rows.Read(rows.Request{
		Name: "rack1.csv", File: strings.NewReader(list), NewRow: workflows.Enroll.NewInput, Defaults: input.Empty(),
		Override: func(*input.Node) error { return nil },
	})
	require.NoError(t, err)
	in := &api.FleetInput{Name: "enroll rack1", Inventory: read.Inventory}
	assert.Equal(t, "run-fleet/enroll-rack1", api.RunID(in))
	assert.Equal(t, "2328e4f75ea3a300e4328c75c65e92cfacf213fca18581326c1d9c43e08ac6c0", digestOf(t, in))

	assert.Equal(t, "fleet-window/"+fleetRunID, runs.WindowID(fleetRunID))
	assert.Equal(t, "fleet-page/abc/2", api.Pages{Prefix: "fleet-page/abc"}.ID(2))
	for action, id := range map[string]string{
		api.EnrollMachine:       "enroll-machine/node01@0a1b2c3d",
		api.ConfigureMachine:    "configure-machine/node01@0a1b2c3d",
		api.DecommissionMachine: "decommission-machine/node01@0a1b2c3d",
	} {
		assert.Equal(t, id, api.FleetMachineRunID(action, "node01", fleetRunID))
	}
}

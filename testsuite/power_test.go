package testsuite_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

const proxmoxHost = "198.18.0.9"

// proxmoxVM makes a server the VM 101, 102 and so on of one host, and returns its input.
func proxmoxVM(w *harness.World, index int) *api.EnrollInput {
	vm := fmt.Sprint(100 + index)
	w.Rack.Update(index, rack.PoweredBy("proxmox"), func(s *rack.Server) { s.BMC.Address, s.BMC.Instance = proxmoxHost, vm })
	in := enrollment(w, index)
	in.PowerType, in.PowerParameters.VMName = "proxmox", vm
	return in
}

func withoutMAC(w *harness.World, index int) *api.EnrollInput {
	in := enrollment(w, index)
	in.PXEMACAddress = ""
	return in
}

func TestPowerProxmoxVMsShareAHostButNotAVM(t *testing.T) {
	w := newWorld(t)
	first, second := proxmoxVM(w, 1), proxmoxVM(w, 2)
	w.Rack.Update(1, func(s *rack.Server) { s.On = true })
	w.MAAS.SetFaults(1, maas.Faults{NeverNetboots: true})
	harness.Expect(t, w.Run(first), api.RolledBack, api.MachineInUse)
	assert.True(t, w.Rack.Server(1).On)
	w.Rack.PowerOff(1)
	w.MAAS.SetFaults(1, maas.Faults{})

	harness.Expect(t, w.Run(first), api.Done)
	harness.Expect(t, w.Run(first), api.Unchanged)
	calls := len(w.Tap.Calls())
	second.PowerParameters.Address, second.PowerParameters.VMName = "https://"+proxmoxHost+":8006", "101"
	harness.Expect(t, w.Run(second), api.Refused, api.BMCConflict)
	assert.Empty(t, w.Writes(calls))
	harness.Expect(t, w.Run(proxmoxVM(w, 2)), api.Done)
	assert.Equal(t, "102", assertEnrolled(w, 2).Power["power_vm_name"])
}

func TestPowerAProxmoxFileAsPeopleWriteIt(t *testing.T) {
	w := newWorld(t)
	w.Rack.Update(1, func(s *rack.Server) {
		s.BMC = rack.BMC{Type: "proxmox", Address: proxmoxHost, Instance: "109", User: "ops@pve", Password: "example"}
	})
	sh := w.Shell()
	file := sh.File("vm.yaml", "hostname: node01\npxe_mac_address: '"+rack.MAC(1, 0)+"'\npower_type: proxmox\n"+
		`power_parameters: {power_address: 198.18.0.9, power_user: ops@pve, power_pass: example, power_vm_name: "109"}`)
	sh.Run("machine", "enroll", "-f", file, "--yes").Expect(0)
	assert.Equal(t, "proxmox", assertEnrolled(w, 1).PowerType)
}

func TestPowerAListGivesAnyParameterAndNoVMTwice(t *testing.T) {
	w := newWorld(t)
	proxmoxVM(w, 1)
	proxmoxVM(w, 2)
	w.Secret("PVE", rack.BMCPassword)
	sh := w.Shell().With("SLIPWAY_SECRET_PVE", rack.BMCPassword)
	enroll := func(secondVM string) harness.Result {
		list := sh.File("vms.csv", "hostname,mac,power_vm_name\nnode01,"+rack.MAC(1, 0)+",101\nnode02,"+rack.MAC(2, 0)+","+secondVM+"\n")
		return sh.Run("fleet", "enroll", "-f", list, "--yes", "--power-type", "proxmox", "--power-user", rack.BMCUser,
			"--power-parameter", "power_address="+proxmoxHost, "--power-parameter", "power_token_name=maas", "--power-parameter-secret", "power_token_secret=PVE")
	}
	enroll("101").Expect(api.ExitRefused, "the same machine as those of node02 (line 3)")
	assert.Empty(t, w.Writes(0))
	enroll("102").Expect(0)
	assert.Equal(t, "101", assertEnrolled(w, 1).Power["power_vm_name"])
	assert.Equal(t, rack.BMCPassword, assertEnrolled(w, 2).Power["power_token_secret"])
	sh.Run("machine", "enroll", "node03", "--power-parameter", "power_pass=x").Expect(api.ExitInvalid, "--power-parameter-secret power_pass=SECRET")
}

func TestPowerThePlanNamesEveryProblemAndWhatWouldWork(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	w.Secrets = append(w.Secrets, "misspelt-hunter2")
	for settings, says := range map[string][]string{
		"power_type: proxmx": {`did you mean "proxmox"?`, "amt, apc, dli", "webhook, wedge"},
		"power_type: proxmox\npower_parameters: {power_address: pve, power_pas: misspelt-hunter2, power_user: a}": {
			"power_vm_name: is required", `power_pas: is not for power type proxmox; did you mean "power_pass"?`,
		},
		"power_type: ipmi\npower_parameters: {power_address: 198.18.0.1, power_driver: lanplus, power_off_mode: gentle}": {"LAN, LAN_2_0", "soft, hard"},
	} {
		file := sh.File("node.yaml", "hostname: node01\npxe_mac_address: '"+rack.MAC(1, 0)+"'\n"+settings)
		sh.Run("machine", "enroll", "-f", file, "--yes").Expect(api.ExitInvalid, says...)
	}
	assert.Empty(t, w.Writes(0))
}

func TestPowerATypeThatOnlyTheSiteKnows(t *testing.T) {
	w := newWorld(t)
	w.Rack.Update(1, rack.PoweredBy(maas.CustomPowerType))
	w.MAAS.InstallCustomDriver()
	start := `{"hostname": "node01", "pxe_mac_address": "` + rack.MAC(1, 0) + `", "power_type": "` + maas.CustomPowerType +
		`", "power_parameters": {"shelf_host": "198.18.0.1", "sled": 1, "shelf_pin": %s}}`

	report := w.StartRaw(api.EnrollMachine, fmt.Sprintf(start, `"typed-in-clear"`)).Wait()
	harness.Expect(t, report, api.Invalid, api.InvalidInput)
	assert.Contains(t, report.Error.Message, "shelf_pin: is a plain secret")
	assert.NotContains(t, harness.JSON(report), "typed-in-clear")
	assert.Empty(t, w.Writes(0))

	// The harness looks for the password in every history and log.
	sh := w.Shell()
	file := sh.File("node.json", fmt.Sprintf(start, `"`+rack.BMCPassword+`"`))
	sh.Run("machine", "enroll", "-f", file, "--yes").Expect(api.ExitRefused, "whether it is on", "--allow-powered-on")
	w.MAAS.SetFaults(1, maas.Faults{TestingFails: true})
	sh.Run("machine", "enroll", "-f", file, "--yes", "--allow-powered-on").Expect(api.RolledBack.ExitCode(), "cannot confirm that node01 is off")
	assertNoTrace(w, 1)
	w.MAAS.SetFaults(1, maas.Faults{})
	sh.Run("machine", "enroll", "-f", file, "--yes", "--allow-powered-on").Expect(0)
	assert.Equal(t, map[string]string{"shelf_host": "198.18.0.1", "sled": "1", "shelf_pin": rack.BMCPassword}, assertEnrolled(w, 1).Power)
	harness.Expect(t, w.StartRaw(api.EnrollMachine, fmt.Sprintf(start, `{"sealed": "`+w.Seal(rack.BMCPassword).Sealed+`"}`)).Wait(), api.Unchanged)

	list := sh.File("sleds.csv", "hostname,mac,power_type,power_parameters.shelf_host,power_parameters_sled,power_parameters.shelf_pin\n"+
		"node02,"+rack.MAC(2, 0)+",shelf,198.18.0.1,1,"+rack.BMCPassword+"\n")
	sh.Run("fleet", "enroll", "-f", list, "--yes").Expect(api.ExitRefused, "belongs to node01")
}

func TestPowerParametersThatMAASPrintsAreTaken(t *testing.T) {
	w := newWorld(t)
	sh := w.Shell()
	file := sh.File("node.yaml", `hostname: node01
power_type: ipmi
commissioning: {skip_bmc_config: true}
power_parameters: {"cipher_suite_id": "17", "k_g": "", "mac_address": "", "power_address": "198.18.0.1", "power_boot_type": "efi",
  "power_driver": "LAN_2_0", "power_off_mode": "soft", "power_pass": "`+rack.BMCPassword+`", "power_user": "admin",
  "privilege_level": "ADMIN", "workaround_flags": ["opensesspriv", "authcap"]}`)
	sh.Run("machine", "enroll", "-f", file, "--yes").Expect(0)
	assert.Equal(t, "soft", assertEnrolled(w, 1).Power["power_off_mode"])
	sh.Run("machine", "enroll", "-f", file, "--check").Expect(0)
}

func TestPowerIPMINeedsNoMAC(t *testing.T) {
	w := newWorld(t)
	w.MAAS.AnswerNext("POST machines/", maas.Answer{Status: 502, AfterEffect: true})
	harness.Expect(t, w.Run(withoutMAC(w, 1)), api.Done)
	assertEnrolled(w, 1)

	calls := len(w.Tap.Calls())
	harness.Expect(t, w.Run(withoutMAC(w, 1)), api.Unchanged)
	harness.Expect(t, w.Run(enrollment(w, 1)), api.Unchanged)
	renamed, moved := withoutMAC(w, 1), withoutMAC(w, 2)
	renamed.Hostname, renamed.Adopt, moved.Hostname = "another", true, "node01"
	harness.Expect(t, w.Run(renamed), api.Refused, api.MachineConflict)
	harness.Expect(t, w.Run(moved), api.Refused, api.MachineConflict)
	assert.Empty(t, w.Writes(calls))
	assert.Len(t, w.MAAS.Machines(), 1)
}

func TestPowerWithoutAMACAMachineThatIsOnIsLeftAlone(t *testing.T) {
	w := newWorld(t)
	w.MAAS.SetFaults(1, maas.Faults{NeverNetboots: true})
	w.Rack.PowerOn(1)
	harness.Expect(t, w.Run(withoutMAC(w, 1)), api.RolledBack, api.MachineInUse)
	assert.True(t, w.Rack.Server(1).On)
	assert.Empty(t, w.MAAS.Machines())
}

func TestPowerAFleetWithoutMACsAdoptsOnlyWhenTold(t *testing.T) {
	w := newWorld(t)
	enlisted := w.MAAS.Seed(maas.Seed{Server: 2, SelfEnlisted: true})
	harness.Expect(t, w.Run(withoutMAC(w, 2)), api.Refused, api.MachineConflict)
	in := &api.FleetInput{}
	in.Add(withoutMAC(w, 1))
	in.Add(withoutMAC(w, 2))
	in.Enroll[1].Adopt = true
	expectFleet(t, w.Run(in), api.Done, counts{api.Done: 2}, 0)
	assertEnrolled(w, 1)
	assert.Equal(t, enlisted.SystemID, row(w, "node02").SystemID)
	harness.Expect(t, w.Run(in), api.Unchanged)
}

package maas

import (
	"cmp"
	"net/http"
	"net/url"
	"strconv"

	"github.com/slipway-dev/slipway/sandbox/rack"
)

// scene is what happened around a recording without being part of it.
type scene struct {
	// follows is a recording that left the site as this one finds it.
	follows string
	// before holds what happened just before an exchange, by its index.
	before map[int]act
	// hurried are the direct calls that did not wait for the machines.
	hurried []int
}

type (
	act  func(*replay)
	acts = map[int]act
)

var scenes = map[string]scene{
	"configure-undo": {before: acts{0: func(r *replay) {
		r.systemIDs["node01"] = "hwfdhw"
		occupy(1, "")(r)
		r.call(http.MethodPost, "nodes/hwfdhw/interfaces/eno1/?op=link_subnet", "mode=static&subnet=3&ip_address=203.0.113.9&force=true")
	}}},
	"configure-stacked":             {follows: "configure"},
	"contract-probes":               {hurried: []int{28, 56, 57, 58}, before: acts{27: reportsSoFar("p40", 1)}},
	"decommission-dead-bmc":         {before: acts{0: hardware(20, rack.KillBMC)}},
	"decommission-deployed":         {follows: "enroll-deploy-fails"},
	"decommission-none":             {follows: "enroll-custom-image"},
	"decommission-disk-unwritable":  {before: acts{0: faults(24, Faults{DiskUnwritable: true, NoSecureErase: true})}},
	"decommission-erase-fails":      {before: acts{0: faults(19, Faults{EraseFails: true}), 30: faults(19, Faults{})}},
	"decommission-site-forces-full": {before: acts{0: func(r *replay) { r.settings.EraseOnRelease, r.settings.SecureErase = true, false }}},
	"doctor": {before: acts{
		4: func(r *replay) { r.who, r.user.name = r.user, "operator" },
		5: func(r *replay) { r.who = newAccount("stranger", false) },
	}},
	"enroll": {before: acts{0: all(func(r *replay) { r.tags = append(r.tags, "gpu-a100", "batch1", "t0", "t1", "t2") })}},
	"enroll-adopt": {before: acts{0: func(r *replay) {
		r.Seed(Seed{Server: 5, SelfEnlisted: true, Hostname: "dear-yak"})
	}}},
	"enroll-bmc-of-deployed":     {before: acts{0: occupy(3, "", "deploy")}},
	"enroll-commissioning-fails": {before: acts{0: faults(6, Faults{CommissioningFails: true}), 19: oneStep("node06")}},
	"enroll-deploy-fails":        {before: acts{0: all(faults(8, Faults{DeployFails: true})), 44: faults(8, Faults{})}},
	"enroll-duplicates":          {follows: "recommission"},
	"enroll-manual":              {before: acts{0: hardware(30, rack.PoweredBy(manual)), 9: button(30), 31: button(30)}},
	"enroll-power-types": {before: acts{0: all(
		hardware(61, rack.PoweredBy("amt")), hardware(62, rack.PoweredBy(virsh), instance("vm")),
		hardware(63, rack.PoweredBy(webhook), func(s *rack.Server) { s.BMC.User = "" }), hardware(65, rack.PoweredBy(lxd), instance("vm")),
	)}},
	"enroll-same-bmc":          {before: acts{0: occupy(4, "&skip_bmc_config=true")}},
	"enroll-testing-fails":     {before: acts{0: faults(7, Faults{TestingFails: true}), 23: faults(7, Faults{})}},
	"ephemeral-deploy":         {before: acts{0: all(failATest, do("node03", "release"))}},
	"erase-with-second-script": {before: acts{0: all(staticAddress, do("node10", "rescue_mode", "exit_rescue_mode"))}},
	"lock":                     {before: acts{0: do("node03", "deploy")}},
	"mark-broken": {before: acts{0: all(failATest, func(r *replay) {
		r.user.admin = true
		r.who = r.user
	})}},
	"mark-broken-while-off": {before: acts{0: do("node31", "deploy distro_series=jammy")}},
	"reboot-deployed":       {before: acts{0: all(do("node03", "deploy"), do("node27", "deploy"))}},
	"recommission":          {follows: "configure-stacked"},
	"release-redeploy": {follows: "mark-broken", hurried: []int{12, 13}, before: acts{
		0:  all(staticAddress),
		22: all(allocate("node10"), do("node10", "release"), allocate("node10")),
		23: faults(10, Faults{ReleaseScriptFails: true}),
	}},
	"rescue-mode": {before: acts{0: all(staticAddress, do("node03", "deploy"), do("node10", "test"))}},
	"scripts": {before: acts{
		0: all(staticAddress, do("node03", "deploy distro_series=jammy"), func(r *replay) { r.find("node03").description = "d" }),
		6: faults(3, Faults{TestingFails: true}),
	}},
	"update-machine": {before: acts{0: all(
		uploadScripts, failATest, do("node03", "release", "deploy distro_series=jammy"), staticAddress, allocate("node10"), faults(10, Faults{ReleaseScriptFails: true}), do("node10", "release scripts=fw-release", "release"), occupy(1, ""),
		func(r *replay) {
			r.call(http.MethodPut, "machines/"+r.systemIDs["node28"]+"/",
				"power_type=redfish&power_parameters_power_user=admin&power_parameters_power_pass="+rack.BMCPassword)
		},
	)}},
}

func all(steps ...act) act {
	return func(r *replay) {
		for _, step := range steps {
			step(r)
		}
	}
}

func do(name string, actions ...string) act { return func(r *replay) { r.do(name, actions...) } }

func faults(index int, f Faults) act { return func(r *replay) { r.SetFaults(index, f) } }

func button(index int) act { return func(r *replay) { r.rack.PowerOn(index) } }

func oneStep(name string) act { return func(r *replay) { r.move(r.systemIDs[name]) } }

func hardware(index int, changes ...func(*rack.Server)) act {
	return func(r *replay) { r.rack.Update(index, changes...) }
}

// reportsSoFar chooses the names that the next commissioning finds: an odd number swaps them.
func reportsSoFar(name string, count int) act {
	return func(r *replay) { r.find(name).reports = count }
}

// allocate is an action on the list of machines.
func allocate(name string) act {
	return func(r *replay) { r.call(http.MethodPost, "machines/?op=allocate", "system_id="+r.systemIDs[name]) }
}

func instance(name string) func(*rack.Server) { return func(s *rack.Server) { s.BMC.Instance = name } }

// occupy enrolls a server that the recording never shows.
func occupy(index int, options string, actions ...string) act {
	return func(r *replay) {
		name := "node0" + strconv.Itoa(index)
		r.systemIDs[name] = cmp.Or(r.systemIDs[name], "other"+strconv.Itoa(index))
		f := powerForm(ipmi, PowerParameters(r.rack.Server(index).BMC))
		r.call(http.MethodPost, "machines/", url.Values(f).Encode()+"&architecture=amd64&hostname="+name+"&mac_addresses="+rack.MAC(index, 0)+options)
		r.do(name, actions...)
	}
}

func uploadScripts(r *replay) {
	r.SeedScript("fw-comm", CommissioningScript, "firmware", "node")
	r.SeedScript("fw-update", TestingScript, "firmware", "node")
	r.SeedScriptParameter("fw-update", ScriptParameter{Name: "url", Type: "url", Default: "http://example.com/a"})
	r.SeedScript("fw-release", ReleaseScript, "firmware", "node")
	r.SeedScript("shred", TestingScript, "firmware", "destructive", "node")
}

// failATest leaves node03 Deployed, with a failed test on record.
var failATest = all(
	do("node03", "deploy"), faults(3, Faults{TestingFails: true}), do("node03", "test", "override_failed_testing"), faults(3, Faults{}),
)

func staticAddress(r *replay) {
	r.call(http.MethodPost, "nodes/"+r.systemIDs["node10"]+"/interfaces/eno1/?op=link_subnet", "mode=static&subnet=1&ip_address=198.19.1.10&force=true")
}

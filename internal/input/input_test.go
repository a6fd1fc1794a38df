package input_test

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

func read(content string, into api.Input) error {
	parsed, err := input.Read("in.yaml", strings.NewReader(content))
	if err != nil {
		return err
	}
	return input.Decode(parsed, into).Err()
}

var examples = map[string]func() api.Input{
	"enroll-proxmox.yaml":    func() api.Input { return &api.EnrollInput{} },
	"enroll.yaml":            func() api.Input { return &api.EnrollInput{} },
	"enroll.json":            func() api.Input { return &api.EnrollInput{} },
	"enroll-and-deploy.yaml": func() api.Input { return &api.EnrollInput{} },
	"configure.yaml":         func() api.Input { return &api.ConfigureInput{} },
	"configure-stacked.yaml": func() api.Input { return &api.ConfigureInput{} },
	"configure-rack.yaml":    func() api.Input { return &api.ConfigureInput{} },
	"update-deployment.yaml": func() api.Input { return &api.UpdateDeploymentInput{} },
	"decommission.yaml":      func() api.Input { return &api.DecommissionInput{} },
	"evacuate.yaml":          func() api.Input { return &api.DecommissionInput{} },
	"scale-down.yaml":        func() api.Input { return &api.ScaleDownInput{} },
	"scale-up.yaml":          func() api.Input { return &api.ScaleUpInput{} },
	"destroy.yaml":           func() api.Input { return &api.DestroyInput{} },
}

func exampleText(t *testing.T, name string) string {
	data, err := os.ReadFile(filepath.Join("..", "..", "examples", name))
	require.NoError(t, err)
	return string(data)
}

func TestExamplesReadTheSameAsPeopleSaveThem(t *testing.T) {
	utf16 := func(order unicode.Endianness, bom unicode.BOMPolicy) func(string) string {
		return func(s string) string {
			encoded, _ := unicode.UTF16(order, bom).NewEncoder().String(s)
			return encoded
		}
	}
	savings := map[string]func(string) string{
		"CRLF":               strings.NewReplacer("\n", "\r\n").Replace,
		"CR":                 strings.NewReplacer("\n", "\r").Replace,
		"BOM":                func(s string) string { return "\uFEFF" + s },
		"UTF-16":             utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":           utf16(unicode.BigEndian, unicode.UseBOM),
		"blank lines around": func(s string) string { return "\n\n" + s + "\n\n" },
		"other case and spacing": strings.NewReplacer(
			"hostname", "HostName", "layout:", "Layout :", "mode: static", "MODE:   Static", "ipmi", "IPMI", "ext4", "EXT4", "boot: true", "boot: Yes",
			"32GB", "32 GB", "1GB", "1 gb", "512MiB", "0.5 GiB", "rest", "Rest", "level: 1", "level: RAID-1", "erase: secure", "erase: SECURE",
			`"52:54:00:00:00:01"`, "5254.0000.0001", `"52:54:00:00:00:02"`, `"52-54-00-00-00-02"`, "db8:19::11", "DB8:19:0::0011").Replace,
	}
	for name, fresh := range examples {
		clean := fresh()
		require.NoError(t, read(exampleText(t, name), clean), name)
		for how, save := range savings {
			saved := fresh()
			require.NoError(t, read(save(exampleText(t, name)), saved), "%s, %s", name, how)
			assert.Equal(t, clean, saved, "%s, %s", name, how)
		}
	}
}

const enrollment = "hostname: n1\npxe_mac_address: 525400000001\npower_type: ipmi\npower_parameters:\n  power_address: a\n"

func TestAPasswordIsTheTextThatWasTyped(t *testing.T) {
	for _, typed := range []string{"012345", "no", "1e3", "0x1F", "12:30:45", "2024-01-01", "1_000", "1.10", "a#b", "pässword"} {
		var in api.EnrollInput
		require.NoError(t, read(enrollment+"  power_pass: "+typed+"\n", &in))
		plain, _ := in.PowerParameters.Pass.Plain()
		assert.Equal(t, typed, plain)
	}
}

func TestAPasswordThatYAMLWouldMisreadIsAnErrorThatDoesNotRepeatIt(t *testing.T) {
	for _, typed := range []string{"null", "~", "!hunter2", "&hunter2", "*hunter2", "[hunter2]", "{hunter2}", "@hunter2", "hunter2: x", "'hunter2"} {
		err := read(enrollment+"  power_pass: "+typed+"\n", &api.EnrollInput{})
		require.Error(t, err, typed)
		assert.Regexp(t, `in.yaml:[67]: .*quote`, err.Error())
		assert.NotContains(t, err.Error(), "hunter2")
	}
	err := read("hostname: n1\npxe_mac_address: 525400000001\npower_type: ipmi\npower_parameters: {power_address: a, power_pass: x,hunter2}", &api.EnrollInput{})
	require.Error(t, err)
	assert.NotContains(t, err.Error(), "hunter2")
}

func TestProblemsNameTheLineTheFieldAndTheFix(t *testing.T) {
	const machine = "machine: n1\nlayout:\n"
	partition := func(fields string) string {
		return machine + "  disks:\n    - match: {boot: true}\n      partitions: [" + fields + "]"
	}
	link := func(fields string) string {
		return machine + "  interfaces:\n    - {match: {pxe: true}, links: [{" + fields + "}]}"
	}
	for content, problem := range map[string]string{
		"machine: n1\nrecomission: true":                  "in.yaml:2: recomission: unknown field; did you mean \"recommission\"?",
		"machine: n1\nMachine: n2\nrecommission: true":    "in.yaml:2: machine: is given twice; keep one",
		"machine: n1\nrecommission: maybe":                `in.yaml:2: recommission: "maybe" is neither true nor false`,
		"machine: n1\n---\nmachine: n2":                   "in.yaml:3: a second YAML document starts here; keep one in each file",
		"machine: caf\xe9":                                "in.yaml:1: is not UTF-8; save the file as UTF-8",
		"{\n\"machine\": \"n1\",\n\"layout\": []\n}":      "in.yaml:3: layout: is a list, but must be an object with named fields",
		partition("{size: 32}"):                           `in.yaml:5: layout.disks[0].partitions[0].size: "32" needs a unit such as MB, GB, TB, MiB, GiB or TiB`,
		partition("{size: 32G}"):                          `in.yaml:5: layout.disks[0].partitions[0].size: "32G" could mean 32GB (powers of 1000) or 32GiB (powers of 1024); write one of those`,
		partition(`{size: "1,5GB"}`):                      `in.yaml:5: layout.disks[0].partitions[0].size: "1,5GB" is not a size; write a number with no comma and a unit, such as 32GB or 1.5TiB`,
		partition("{size: rest}, {size: 1GB}"):            "in.yaml:5: layout.disks[0].partitions[0].size: must be a size or a smaller percentage, since only the last entry can take the rest",
		partition("{raid: md0}"):                          `in.yaml:5: layout.disks[0].partitions[0].raid: "md0" is not in layout.raids; add it there`,
		link("mode: auto, subnet: 198.19.0.11/16"):        `in.yaml:4: layout.interfaces[0].links[0].subnet: "198.19.0.11/16" is an address in a subnet; write subnet: 198.19.0.0/16, and the address in ip_address`,
		link("mode: statik, subnet: 198.19.0.0/16"):       `in.yaml:4: layout.interfaces[0].links[0].mode: "statik" is not known; did you mean "static"?`,
		link("mode: static, ip_address: 198.19.0.11"):     "in.yaml:4: layout.interfaces[0].links[0].subnet: is required for this link",
		machine + "  disks:\n    - match: {serial: \"\"}": "in.yaml:4: layout.disks[0].match: needs one of serial, id_path, model, min_size, max_size, tags, boot, smallest, largest, count, rest or all",
	} {
		err := read(content, &api.ConfigureInput{})
		require.Error(t, err, content)
		assert.Equal(t, problem, strings.Split(err.Error(), "\n")[0])
	}
}

func TestAStaticAddressIsOneThatAHostCanHave(t *testing.T) {
	for link, usable := range map[string]bool{
		"10.0.0.0/24, ip_address: 10.0.0.0": false, "10.0.0.0/24, ip_address: 10.0.0.255": false,
		"10.0.0.0/23, ip_address: 10.0.0.255": true, "10.0.0.0/31, ip_address: 10.0.0.0": true,
	} {
		err := read("machine: n1\nlayout:\n  interfaces:\n    - {match: {pxe: true}, links: [{mode: static, subnet: "+link+"}]}", &api.ConfigureInput{})
		assert.Equal(t, usable, err == nil, "%s: %v", link, err)
	}
}

func TestAnchorsAndMerges(t *testing.T) {
	var in api.ConfigureInput
	require.NoError(t, read("machine: n1\nlayout:\n  disks:\n    - &d {match: {serial: 007}, tags: [a]}\n    - {<<: *d, match: {serial: B}}\n", &in))
	assert.Equal(t, []api.Disk{{Match: api.DiskMatch{Serial: "007"}, Tags: []string{"a"}}, {Match: api.DiskMatch{Serial: "B"}, Tags: []string{"a"}}}, in.Layout.Disks)
	assert.ErrorContains(t, read("a: &a [*a]", &in), "nest too deeply")
}

func TestDeployShorthands(t *testing.T) {
	for typed, deploy := range map[string]*api.Deploy{"true": {}, "No": nil, "false": nil, "noble": {DistroSeries: "noble"}} {
		var in api.EnrollInput
		require.NoError(t, read(enrollment+"deploy: "+typed, &in))
		assert.Equal(t, deploy, in.Deploy, typed)
	}
}

func TestAnyPasswordSurvivesAFile(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		password := rapid.StringN(1, 30, -1).Draw(t, "password")
		document := map[string]any{"hostname": "n1", "pxe_mac_address": "525400000001", "power_type": "ipmi",
			"power_parameters": map[string]string{"power_address": "a", "power_pass": password}}
		data, err := json.Marshal(document)
		require.NoError(t, err)
		var in api.EnrollInput
		require.NoError(t, read(string(data), &in))
		plain, _ := in.PowerParameters.Pass.Plain()
		require.Equal(t, password, plain)
	})
}

func TestADamagedFileIsReadOrRefusedButNeverPanics(t *testing.T) {
	clean := exampleText(t, "configure-stacked.yaml")
	rapid.Check(t, func(t *rapid.T) {
		from := rapid.IntRange(0, len(clean)).Draw(t, "from")
		to := min(from+rapid.IntRange(0, 20).Draw(t, "length"), len(clean))
		junk := rapid.StringOfN(rapid.RuneFrom([]rune("{}[]:,-*&!\"' \n\t0a\x00")), 0, 4, -1).Draw(t, "junk")
		var in api.ConfigureInput
		if err := read(clean[:from]+junk+clean[to:], &in); err != nil {
			require.True(t, api.IsType(err, api.InvalidInput), "%v", err)
			return
		}
		// What the command accepts, the workflow must read as the same thing.
		sent, err := json.Marshal(in)
		require.NoError(t, err)
		var received api.ConfigureInput
		require.Empty(t, input.DecodeJSON(sent, &received))
		again, err := json.Marshal(received)
		require.NoError(t, err)
		require.JSONEq(t, string(sent), string(again))
	})
}

func TestAFlagNeverDiscardsWhatTheFileSays(t *testing.T) {
	withFlag := func(content, field, value string, into api.Input) error {
		parsed, err := input.Read("in.yaml", strings.NewReader(content))
		require.NoError(t, err)
		parsed.Set(field, value, "--flag")
		return input.Decode(parsed, into).Err()
	}
	enroll := &api.EnrollInput{}
	require.NoError(t, withFlag(exampleText(t, "enroll.yaml")+"deploy: jammy\n", "deploy.hwe_kernel", "hwe-22.04", enroll))
	assert.Equal(t, &api.Deploy{DistroSeries: "jammy", HWEKernel: "hwe-22.04"}, enroll.Deploy)

	for _, content := range []string{"- keep_record: true\n", "dry_run:true\n"} {
		assert.ErrorContains(t, withFlag(content, "machine", "node01", &api.DecommissionInput{}), "must be an object", content)
	}
}

func TestAnAddressIsNotTakenForAMachinesName(t *testing.T) {
	assert.ErrorContains(t, read("machine: 198.19.0.11\nmissing_ok: true\n", &api.DecommissionInput{}), "is not a hostname, a system ID or a MAC")
}

package rows_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
	"github.com/slipway-dev/slipway/internal/rows"
)

func plainSecret(value string) (secret api.Secret) {
	_ = secret.SetShorthand(value)
	return secret
}

func TestListsThatPeopleBringToEnroll(t *testing.T) {
	const known = "node11,52:54:00:00:00:0b,198.18.0.11"
	same := func(*api.EnrollInput) {}
	for name, c := range map[string]struct {
		file string
		// asks are the flags that the message must print, and with which the file then reads.
		asks    string
		differs func(*api.EnrollInput)
	}{
		"bmc-mac.csv":        {"", "--column pxe_mac_address=LAN1", same},
		"own-headings.csv":   {"", "--column 'hostname=Customer Hostname'", func(in *api.EnrollInput) { in.Serial = "SN0011" }},
		"vendor-dell.csv":    {"", "", func(in *api.EnrollInput) { in.Serial, in.PowerParameters.Pass = "7XK", plainSecret("calvin") }},
		"unticked-rows.csv":  {"", "", same},
		"fqdn.csv":           {"", "", func(in *api.EnrollInput) { in.Domain = "maas" }},
		"keyed-by-host.yaml": {"", "", same},
		"keyed alone.yaml":   {"node11: {hostname: node11, mac: 52540000000b, bmc: 198.18.0.11/24}", "", same},
		"numbered.csv":       {"No.,Name,MAC,BMC\n1," + known + "\n2,,,\n", "", same},
		"os.csv":             {"Name,MAC (PXE),IP (iDRAC),Password (OS)\n" + known + ",hunter2", "", same},
		"bmc.csv":            {"Name,MAC,BMC,Password [BMC]\n" + known + ",hunter2", "", func(in *api.EnrollInput) { in.PowerParameters.Pass = plainSecret("hunter2") }},
		"unknown remark.csv": {"Name,MAC,BMC,Zone (new)\n" + known + ",far", "--column 'zone=Zone (new)'", func(in *api.EnrollInput) { in.Zone = "far" }},
		"all its own.csv": {
			"Rack 7\nCustomer Hostname,Data MAC,Mgmt IP\n" + known,
			"--column 'hostname=Customer Hostname' --column 'pxe_mac_address=Data MAC' --column 'power_address=Mgmt IP'", same,
		},
	} {
		t.Run(name, func(t *testing.T) {
			if c.file == "" {
				c.file = sample(t, name)
			}
			list, err := readWith(name, c.file, sample(t, "defaults.yaml"), enrollRow, rows.Options{})
			if c.asks != "" {
				require.ErrorContains(t, err, c.asks)
				assert.NotContains(t, err.Error(), "\n")
				list, err = readWith(name, c.file, sample(t, "defaults.yaml"), enrollRow, flags(c.asks))
			}
			require.NoError(t, err)
			want := api.EnrollInput{
				Hostname: "node11", PXEMACAddress: "52:54:00:00:00:0b", PowerType: api.PowerIPMI,
				PowerParameters: api.PowerParameters{Address: "198.18.0.11", User: "admin", Pass: plainSecret("sandbox-bmc-pass")},
			}
			c.differs(&want)
			assert.Equal(t, []api.EnrollInput{want}, list.Enroll)
		})
	}
}

func TestABadCellIsNamed(t *testing.T) {
	const row = "name,mac,bmc,domain\n%s,525400000001,%s,%s\n"
	for file, says := range map[string]string{
		sample(t, "placeholder.csv"):                                                       `a.csv:2: power_parameters.power_address: "TBD" is a placeholder`,
		sample(t, "placeholder.csv") + "\n":                                                `a.csv:2: tags: "-" is a placeholder`,
		fmt.Sprintf(row, "a", "dhcp", ""):                                                  `a.csv:2: power_parameters.power_address: "dhcp" is a placeholder`,
		fmt.Sprintf(row, "a", "ask Bob", ""):                                               "a.csv:2: power_parameters.power_address: must be the BMC's address",
		fmt.Sprintf(row, "a", "10.0.0.0/24", ""):                                           "a.csv:2: power_parameters.power_address: must be the BMC's address",
		sample(t, "padded-address.csv"):                                                    `a.csv:2: power_parameters.power_address: "198.018.000.011" has leading zeros, which some programs read as octal; write 198.18.0.11`,
		sample(t, "netbox-tags.csv"):                                                       `a.csv:2: tags[0]: "Needs Firmware" may hold only`,
		fmt.Sprintf(row, "a.lab", "10.0.0.1", "maas"):                                      `a.csv:2: hostname: "a.lab" is not in the row's domain "maas"`,
		fmt.Sprintf(row, "10.0.0.9", "10.0.0.1", ""):                                       `a.csv:2: hostname: "10.0.0.9" is an address`,
		"name,mac,bmc,tags\na,525400000001,b1,\"x,y\"\nb,525400000002,b2,Needs Firmware\n": `a.csv:3: tags[0]: "Needs Firmware"`,
	} {
		_, _, err := read("a.csv", file, sample(t, "defaults.yaml"), enrollRow)
		assert.ErrorContains(t, err, says)
	}
}

func TestARowGetsOnlyThePowerSettingsOfItsType(t *testing.T) {
	got, _, err := read("a.csv", sample(t, "mixed-power.csv"), sample(t, "defaults.yaml"), enrollRow)
	require.NoError(t, err)
	assert.Equal(t, "admin", got.Enroll[0].PowerParameters.User)
	assert.Zero(t, got.Enroll[1].PowerParameters)

	got, _, err = read("a.csv", sample(t, "shared-webhook.csv"), sample(t, "defaults.yaml"), enrollRow)
	require.NoError(t, err)
	require.Len(t, got.Enroll, 2)
	assert.Zero(t, got.Enroll[1].PowerParameters.Pass, "a BMC's password is not for a webhook")

	got, _, err = read("a.csv", "name,mac,power_type,oob name\na,525400000001,redfish,b1\nb,525400000002,manual,\n",
		"power_type: ipmi\npower_parameters: {power_address: '${oob name}', power_user: u, power_pass: p, power_driver: LAN_2_0}", enrollRow)
	require.NoError(t, err)
	assert.Equal(t, api.PowerParameters{Address: "b1", User: "u", Pass: plainSecret("p")}, got.Enroll[0].PowerParameters)

	list, err := rows.Read(rows.Request{
		Name: "a.csv", File: strings.NewReader("name,mac,power_type,bmc\na,525400000001,ipmi,b1\nb,525400000002,manual,\n"), NewRow: enrollRow,
		Override: func(row *input.Node) error {
			row.Set("power_parameters.power_user", "admin", "--power-user")
			return nil
		},
	})
	require.NoError(t, err)
	assert.Equal(t, []string{"admin", ""}, []string{list.Enroll[0].PowerParameters.User, list.Enroll[1].PowerParameters.User})

	_, _, err = read("a.csv", "name,mac,power_type,bmc\na,525400000001,manual,b1\n", sample(t, "defaults.yaml"), enrollRow)
	assert.ErrorContains(t, err, "takes no parameters", "a row's own cell is never dropped")
}

func TestAStaticAddressMayHaveItsSubnetsPrefixLength(t *testing.T) {
	file, defaults := sample(t, "netbox-address.csv"), sample(t, "netbox-address.defaults.yaml")
	for _, defaults := range []string{defaults, strings.Replace(defaults, "subnet: 198.19.0.0/16, ", "", 1)} {
		got, _, err := read("a.csv", file, defaults, configureRow)
		require.NoError(t, err)
		assert.Equal(t, []api.Link{{Subnet: "198.19.0.0/16", Mode: api.LinkStatic, IPAddress: "198.19.0.50"}}, got.Configure[0].Layout.Interfaces[0].Links)
	}
	_, _, err := read("a.csv", strings.Replace(file, "/16", "/24", 1), defaults, configureRow)
	assert.EqualError(t, err, "a.csv:2: layout.interfaces[0].links[0].ip_address: 198.19.0.50/24 does not agree with subnet 198.19.0.0/16; correct one of them")
}

func TestColumnMapsAnyHeading(t *testing.T) {
	list, err := readWith("a.csv", "Liste\nRechner;Karte;Name;Adresse\nnode01;525400000001;Anna;198.19.0.50\n",
		"power_type: manual\ntags: ['${hostname}']\nlayout: {interfaces: [{match: {pxe: true}, links: [{subnet: 198.19.0.0/16, mode: static, ip_address: '${ip}'}]}]}",
		enrollRow, flags("--column hostname=rechner --column mac=Karte --column ip=Adresse"))
	require.NoError(t, err)
	row := list.Enroll[0]
	assert.Equal(t, []string{"node01", "52:54:00:00:00:01", "node01", "198.19.0.50"},
		[]string{row.Hostname, string(row.PXEMACAddress), row.Tags[0], string(row.Layout.Interfaces[0].Links[0].IPAddress)})
}

func TestBytesThatAreNotUTF8MatterOnlyInACellThatIsUsed(t *testing.T) {
	const file = "Caf\xe9 racks\nname,mac,bmc,password,Gr\xf6\xdfe\na,525400000001,b1,x,gro\xdf\n"
	for name, file := range map[string]string{"a.csv": file, "a.yaml": "# caf\xe9\n- {name: a, mac: 525400000001, bmc: b1, size: gro\xdf}"} {
		got, _, err := read(name, file, "power_type: ipmi", enrollRow)
		require.NoError(t, err)
		assert.Len(t, got.Enroll, 1)
	}
	accented := file + "b,525400000002,b2,hunt\xe9r2,\n"
	_, _, err := read("a.csv", accented, "power_type: ipmi", enrollRow)
	require.ErrorContains(t, err, "a.csv:4: power_parameters.power_pass: has a character that cannot be read")
	assert.NotContains(t, err.Error(), "hunt")
	list, err := readWith("a.csv", accented, "power_type: ipmi", enrollRow, flags(err.Error()))
	require.NoError(t, err)
	assert.Equal(t, "huntér2", password(list.Enroll[1]))

	unmarked := must(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(clean))
	_, _, err = read("a.csv", unmarked, "", enrollRow)
	require.Error(t, err)
	list, err = readWith("a.csv", unmarked, "", enrollRow, flags(err.Error()))
	require.NoError(t, err)
	assert.Equal(t, "007é", password(list.Enroll[0]))
}

func TestOneCauseGivesOneMessage(t *testing.T) {
	file := "name,mac,bmc,power_type\n"
	for i := 1; i <= 200; i++ {
		file += fmt.Sprintf("n%d,%012x,010.0.0.%d,%s\n", i, i, i, map[bool]string{true: "ipmi", false: "ipmi?"}[i != 5 && i != 9])
	}
	_, _, err := read("a.csv", file, "", enrollRow)
	assert.EqualError(t, err, `a.csv:2: power_parameters.power_address: "010.0.0.1" has leading zeros, which some programs read as octal; write 10.0.0.1 (likewise lines 3-201)
a.csv:6: power_type: must be MAAS's name for a power type, such as ipmi, redfish, proxmox or manual (likewise line 10)`)
}

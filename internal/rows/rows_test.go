package rows_test

import (
	"archive/zip"
	"bytes"
	"encoding/csv"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/xuri/excelize/v2"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
	"github.com/slipway-dev/slipway/internal/rows"
)

const (
	header = "hostname,pxe_mac_address,power_type,power_address,power_user,power_pass,tags\n"
	first  = "node01,52:54:00:00:00:01,ipmi,10.0.0.1,admin,007é,a b\n"
	second = "node02,52:54:00:00:00:0a,ipmi,10.0.0.2,admin,0123,\n"
	clean  = header + first + second
)

func enrollRow() api.Input  { return &api.EnrollInput{} }
func removalRow() api.Input { return &api.DecommissionInput{} }

func configureRow() api.Input { return &api.ConfigureInput{} }

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

func readWith(name, file, defaults string, row func() api.Input, options rows.Options) (rows.List, error) {
	shared, err := input.Read("defaults.yaml", strings.NewReader(defaults))
	if err != nil {
		return rows.List{}, err
	}
	request := rows.Request{Name: name, File: strings.NewReader(file), Defaults: shared, NewRow: row, Options: options}
	if row().Workflow() != api.DecommissionMachine {
		request.Disrupts = func(row *input.Node) bool { return row.IsOn("deploy") || row.IsOn("recommission") }
	}
	return rows.Read(request)
}

func read(name, file, defaults string, row func() api.Input) (api.Inventory, []string, error) {
	list, err := readWith(name, file, defaults, row, rows.Options{})
	return list.Inventory, list.Warnings, err
}

func password(row api.EnrollInput) string {
	plain, _ := row.PowerParameters.Pass.Plain()
	return plain
}

func must(text string, err error) string {
	if err != nil {
		panic(err)
	}
	return text
}

func workbook(t *testing.T, change func(*excelize.File)) string {
	book := excelize.NewFile()
	rows, err := csv.NewReader(strings.NewReader(clean)).ReadAll()
	require.NoError(t, err)
	require.NoError(t, book.SetCellStr("Sheet1", "A1", "Rack 1"))
	for i, row := range rows {
		require.NoError(t, book.SetSheetRow("Sheet1", fmt.Sprint("B", i+3), &row))
	}
	change(book)
	saved, err := book.WriteToBuffer()
	require.NoError(t, err)
	return saved.String()
}

// withFormula puts a formula that has no result in the second machine's tags.
func withFormula(t *testing.T, formula string) string {
	return workbook(t, func(book *excelize.File) {
		require.NoError(t, book.SetCellValue("Sheet1", "H5", nil))
		require.NoError(t, book.SetCellFormula("Sheet1", "H5", formula))
	})
}

func TestFilesAsPeopleSaveThemReadLikeACleanOne(t *testing.T) {
	want, warnings, err := read("a.csv", clean, "", enrollRow)
	require.NoError(t, err)
	require.Empty(t, warnings)
	require.Equal(t, []string{"007é", "0123"}, []string{password(want.Enroll[0]), password(want.Enroll[1])})
	require.Equal(t, []string{"a", "b"}, want.Enroll[0].Tags)

	tabs := strings.ReplaceAll(clean, ",", "\t")
	for name, file := range map[string]string{
		"semicolons.csv": strings.ReplaceAll(clean, ",", ";"),
		"sep.csv":        "sep=;\n" + strings.ReplaceAll(clean, ",", ";"),
		"bom.csv":        "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"trimmed.csv":    strings.Replace(clean, "0123,", "0123", 1),
		"mac.csv":        strings.ReplaceAll(clean, "\n", "\r"),
		"tabs.tsv":       tabs,
		"utf16.txt":      must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(tabs)),
		"title.csv":      "Servers, \"rack 1\"; by name\n\n" + header + ",,,\n\n" + first + "# node09,later\n" + header + second + ",,,,,,\n",
		"spaces.csv":     strings.ReplaceAll(clean, ",", " ,\u00a0"),
		"headings.csv":   "Name,MAC Address,POWER TYPE,BMC IP (v4),Username,Password,Tag,Rack\n" + first + second,
		"macs.csv":       strings.NewReplacer("52:54:00:00:00:01", "5254.0000.0001", "52:54:00:00:00:0a", "52-54-00-00-00-0A").Replace(clean),
		"kept text.csv":  strings.Replace(clean, "0123", `"=""0123"""`, 1),
		"stdin": "- {hostname: node01, mac: '52:54:00:00:00:01', power_type: ipmi, power_address: 10.0.0.1, power_user: admin, power_pass: 007é, tags: [a, b]}\n" +
			"- {name: node02, pxe_mac_address: 52540000000A, power_type: ipmi, power_parameters: {power_address: 10.0.0.2, power_user: admin, power_pass: 0123}}\n",
		"list.json": `{"machines": [{"hostname": "node01", "mac": "525400000001", "power_type": "ipmi", "bmc_ip": "10.0.0.1", "user": "admin", "password": "007é", "tags": "a,b"},
			{"hostname": "node02", "mac": "52540000000a", "power_type": "ipmi", "bmc_ip": "10.0.0.2", "user": "admin", "password": "0123"}]}`,
		"book.xlsx": workbook(t, func(book *excelize.File) {
			zeros, err := book.NewStyle(&excelize.Style{CustomNumFmt: new("0000")})
			require.NoError(t, err)
			require.NoError(t, book.SetCellInt("Sheet1", "G5", 123))
			require.NoError(t, book.SetCellStyle("Sheet1", "G5", "G5", zeros))
			_, err = book.NewSheet("Notes")
			require.NoError(t, err)
		}),
	} {
		t.Run(name, func(t *testing.T) {
			got, _, err := read(name, file, "", enrollRow)
			require.NoError(t, err)
			assert.Equal(t, want.Enroll, got.Enroll)
		})
	}
}

func TestWhatIsUnclearIsNamed(t *testing.T) {
	var bomb bytes.Buffer
	packer := zip.NewWriter(&bomb)
	part, err := packer.Create("xl/worksheets/sheet1.xml")
	require.NoError(t, err)
	_, err = part.Write(make([]byte, rows.MaxBytes+1))
	require.NoError(t, err)
	require.NoError(t, packer.Close())

	for says, file := range map[string]string{
		`column "hostnme" is not known; did you mean "hostname"`: strings.Replace(clean, "hostname", "hostnme", 1),
		`column "zoen" is not known; did you mean "zone"`:        strings.Replace(clean, "tags", "zoen", 1),
		`column "Name" and column "Host" both mean hostname`:     "Name,Host,MAC\na,b,525400000001\n",
		"has no header row": first + second,
		"lists no machines": header,
		"a.csv:1: looks like a machine, but is above the header":          first + header + second,
		"a.csv:3: has more cells than the header":                         header + first + strings.Replace(second, "0123", "01,2,3", 1),
		"a.csv:2: has a quote that is not closed":                         header + strings.Replace(first, "007", `"007`, 1) + second,
		"a.csv:3: power_parameters.power_pass: looks like a numbe":        strings.Replace(clean, "0123", "1.23457E+11", 1),
		"a.csv:2: starts with #":                                          "no,hostname,mac\n#1,a,525400000001\n",
		"has more than 50,000 rows":                                       header + strings.Repeat("a\n", 50_001),
		"holds more than 64 MB":                                           bomb.String(),
		`a.csv:2: hostname: has a formula that failed`:                    header + strings.Replace(first, "node01", "#N/A", 1) + second,
		`a.csv:3: power_parameters.power_pass: has a formula that failed`: strings.Replace(clean, "0123", "#REF!", 1),
		"a.csv:3: starts with #":                                          "password,hostname,mac\nx,a,525400000001\n#x,b,525400000002\n",
		"a.csv:4: has more cells than the header":                         clean + "node03,525400000003,ipmi,10.0.0.3,admin,01,23,\n",
		"a.csv:4: has fewer cells than other rows":                        clean + "node03,525400000003,ipmi,10.0.0.3,hunter2,a\n",
		`a password may be in column "power_address"`:                     clean + "node03,525400000003,ipmi,hunter2\n",
		"a.csv:5: has a formula in H5 that was never calculated":          withFormula(t, "H4"),
		"is an old .xls":                                                  "\xd0\xcf\x11\xe0",
		"a.csv:5: is hidden":                                              workbook(t, func(book *excelize.File) { _ = book.SetRowVisible("Sheet1", 5, false) }),
		"choose one with --sheet Sheet1 or --sheet Old": workbook(t, func(book *excelize.File) {
			other, _ := book.NewSheet("Old")
			_ = book.CopySheet(0, other)
		}),
	} {
		_, _, err := read("a.csv", file, "", enrollRow)
		assert.ErrorContains(t, err, says)
	}
}

func TestEveryBadRowIsReportedAtOnce(t *testing.T) {
	_, _, err := read("a.csv", `name,mac,bmc ip,password,ip
a,525400000001,10.0.0.1,hunter2,10.1.0.1
A,525400000002,10.0.0.2,hunter2,10.1.0.2
c,52:54:00:00:00:01,10.0.0.3,hunter2,10.1.0.3

d,525400000004,10.0.0.1,hunter2,10.1.0.1
e_,5254,10.0.0.5,hunter2,10.1.0.5
f,525400000006,10.0.0.6,hunter2,
`, "power_type: ipmi\nlayout:\n  interfaces:\n    - match: {pxe: true}\n      links: [{subnet: 10.1.0.0/16, mode: static, ip_address: '${IP}'}]\n", enrollRow)
	assert.EqualError(t, err, `a.csv:3: hostname: duplicate hostname A, which line 2 has too; each machine needs its own
a.csv:4: pxe_mac_address: duplicate MAC 52:54:00:00:00:01, which line 2 has too; each machine needs its own
a.csv:6: power_parameters.power_address: duplicate BMC 10.0.0.1, which line 2 has too; each machine needs its own
a.csv:6: layout.interfaces[0].links[0].ip_address: duplicate static address 10.1.0.1, which line 2 has too; each machine needs its own
a.csv:7: pxe_mac_address: "5254" is not a MAC address; write six pairs of hex digits, such as 52:54:00:00:00:01
a.csv:7: hostname: "e_" must be 1 to 63 letters, digits or inner hyphens
a.csv:8: IP: has no value, but the defaults use ${IP}`)
}

func TestOneBMCInTwoSpellingsIsADuplicate(t *testing.T) {
	for one, other := range map[string]string{"10.0.0.1": "https://10.0.0.1/", "10.0.0.2": "10.0.0.2:623", "2001:db8::1": "[2001:DB8:0::1]"} {
		_, _, err := read("a.csv", "name,mac,bmc\na,525400000001,"+one+"\nb,525400000002,"+other+"\n", "power_type: ipmi", enrollRow)
		assert.ErrorContains(t, err, "a.csv:3: power_parameters.power_address: duplicate BMC "+one)
	}
}

func TestDefaults(t *testing.T) {
	const list = "name,mac,bmc,zone,power_pass,rack,owner\na,525400000001,10.0.0.1,,,r1,x\nb,525400000002,10.0.0.2,far,{sealed: abc},r2,y\n"
	got, warnings, err := read("a.csv", list,
		"power_type: ipmi\nzone: near\ntags: ['in-${rack}']\npower_parameters: {power_pass: {secret: BMC}, power_user: 'a$${b}'}\n", enrollRow)
	require.NoError(t, err)
	assert.Equal(t, []string{`a.csv: ignoring column: "owner"`}, warnings)
	a, b := got.Enroll[0], got.Enroll[1]
	assert.Equal(t, []string{"near", "far", "in-r1", "in-r2", "a${b}"}, []string{a.Zone, b.Zone, a.Tags[0], b.Tags[0], a.PowerParameters.User})
	assert.Equal(t, []api.Secret{{Name: "BMC"}, {Sealed: "abc"}}, []api.Secret{a.PowerParameters.Pass, b.PowerParameters.Pass})

	_, _, err = read("a.csv", list, "power_type: ipmi\ntags: ['${rak}']\n", enrollRow)
	assert.ErrorContains(t, err, `defaults.yaml:2: ${rak} names no column of a.csv; did you mean "rack"?`)
	_, _, err = read("a.csv", list, "power_type: ipmi\nzome: x\n", enrollRow)
	assert.EqualError(t, err, `defaults.yaml:2: zome: unknown field; did you mean "zone"?`, "once, not for each row")
}

func TestAnEnrollmentsInventoryAlsoNamesMachines(t *testing.T) {
	got, warnings, err := read("a.csv", strings.Replace(clean, "a b", "", 1), "evacuate: {allow_dead: true}", removalRow)
	require.NoError(t, err)
	assert.Len(t, warnings, 1)
	assert.Equal(t, []string{"node01", "node02"}, []string{got.Decommission[0].Machine, got.Decommission[1].Machine})

	got, _, err = read("a.csv", "machine;evacuate\na;yes\nb;no\n", "evacuate: {allow_dead: true}", removalRow)
	require.NoError(t, err)
	assert.True(t, got.Decommission[0].Evacuate.AllowDead)
	assert.False(t, got.Decommission[1].Evacuate.On())
}

func TestAnOptionSwitchesNothingOn(t *testing.T) {
	const options = "machine,evacuate.node,evacuate.allow_dead,evacuate\n"
	got, _, err := read("a.csv", options+"a,n1,yes,no\nb,,no,\nc,n3,yes,yes\n", "", removalRow)
	require.NoError(t, err)
	assert.Nil(t, got.Decommission[0].Evacuate)
	assert.Nil(t, got.Decommission[1].Evacuate)
	assert.Equal(t, &api.Evacuation{Node: "n3", ScaleDownOptions: api.ScaleDownOptions{AllowDead: true}}, got.Decommission[2].Evacuate)

	_, _, err = read("a.csv", options+"a,n1,,\n", "", removalRow)
	require.ErrorContains(t, err, "a.csv:2: evacuate.node: needs evacuate")
	list, err := rows.Read(rows.Request{Name: "a.csv", File: strings.NewReader(options + "a,n1,,\n"), NewRow: removalRow, Override: func(row *input.Node) error {
		row.Merge("evacuate", input.Text("true", "--evacuate"))
		return nil
	}})
	require.NoError(t, err)
	assert.Equal(t, "n1", list.Decommission[0].Evacuate.Node)

	got, _, err = read("a.csv", "name,mac,deploy.distro_series,deploy\na,525400000001,noble,no\nb,525400000002,noble,\n", "power_type: manual", enrollRow)
	require.NoError(t, err)
	assert.Nil(t, got.Enroll[0].Deploy)
	assert.NotNil(t, got.Enroll[1].Deploy)
}

func TestAMergedCellHoldsForEachOfItsRows(t *testing.T) {
	got, _, err := read("a.xlsx", workbook(t, func(book *excelize.File) {
		require.NoError(t, book.MergeCell("Sheet1", "A1", "H2"))
		require.NoError(t, book.MergeCell("Sheet1", "H4", "H5"))
		require.NoError(t, book.SetSheetRow("Sheet1", "B6", &[]string{"node03", "525400000003", "manual"}))
	}), "", enrollRow)
	require.NoError(t, err)
	assert.Equal(t, []string{"a", "b"}, got.Enroll[1].Tags)
	assert.Empty(t, got.Enroll[2].Tags)
}

func TestAFormulaThatGivesNoTextIsABlankCell(t *testing.T) {
	file := withFormula(t, `""`)
	archive, err := zip.NewReader(strings.NewReader(file), int64(len(file)))
	require.NoError(t, err)
	var saved strings.Builder
	packer := zip.NewWriter(&saved)
	for _, part := range archive.File {
		data, err := fs.ReadFile(archive, part.Name)
		require.NoError(t, err)
		to, err := packer.Create(part.Name)
		require.NoError(t, err)
		// A spreadsheet program stores the empty result.
		_, err = to.Write(bytes.ReplaceAll(data, []byte("</f>"), []byte("</f><v></v>")))
		require.NoError(t, err)
	}
	require.NoError(t, packer.Close())
	got, _, err := read("a.xlsx", saved.String(), "", enrollRow)
	require.NoError(t, err)
	assert.Empty(t, got.Enroll[1].Tags)
}

func TestAFormulaInAnIgnoredColumnNeedsNoResult(t *testing.T) {
	_, warnings, err := read("a.xlsx", workbook(t, func(book *excelize.File) {
		require.NoError(t, book.SetCellStr("Sheet1", "I3", "Cost"))
		require.NoError(t, book.SetCellFormula("Sheet1", "I4", "2*3"))
	}), "", enrollRow)
	require.NoError(t, err)
	assert.Equal(t, []string{`a.xlsx: ignoring column: "Cost"`}, warnings)
}

func TestAnAddressIsNoShiftedPassword(t *testing.T) {
	for _, file := range []string{
		"name,mac,bmc,password,notes\na,525400000001,10.0.0.1,x,spare\nb,525400000002,10.0.0.2,y\n",
		"name,mac,bmc,password,notes,power_type\na,525400000001,10.0.0.1,x,,ipmi\nb,525400000002,10.0.0.2,y\n",
		"name,bmc,mac,password,notes\na,10.0.0.1,525400000001,x,spare\nb,10.0.0.2,525400000002,y\n",
	} {
		got, _, err := read("a.csv", file, "power_type: ipmi", enrollRow)
		require.NoError(t, err)
		assert.Equal(t, "y", password(got.Enroll[1]))
	}
}

func TestAListUnderAnotherNameIsNoInventory(t *testing.T) {
	_, _, err := read("a.yaml", "keep: [node01]", "", removalRow)
	require.ErrorContains(t, err, "under `machines:`")
	got, _, err := read("a.yaml", "Hosts: [node01]", "", removalRow)
	require.NoError(t, err)
	assert.Equal(t, "node01", got.Decommission[0].Machine)
}

func TestAMachineAboveTheHeaderIsNotLostInSilence(t *testing.T) {
	const list = "To retire\ndb01\nhostname\nweb01\n"
	_, _, err := read("a.csv", list, "", removalRow)
	require.ErrorContains(t, err, "a.csv:2: is above the header")
	_, warnings, err := read("a.csv", list, "layout: {storage_layout: lvm}", configureRow)
	require.NoError(t, err)
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0], "above the header on line 2")
}

func TestAPasswordOutOfPlaceIsNotShown(t *testing.T) {
	for _, file := range []string{
		"a,525400000001,ipmi,10.0.0.1,user,hunter2\nb,525400000002,ipmi,10.0.0.2,user,hunter2\n",
		"name,mac,password\na,hunter2\n",
		"name,mac,password\na,525400000001,hunter2\nb,hunter2,525400000002\n",
	} {
		_, warnings, err := read("a.csv", file, "power_type: ipmi", enrollRow)
		require.Error(t, err)
		assert.NotContains(t, fmt.Sprint(warnings, err), "hunter2")
	}
}

func TestAnyPasswordSurvivesAnySeparator(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secret := rapid.StringMatching(`[0-9a-z"',;|#$=\\é]([0-9a-z"',;|#$=\\é \t]{0,10}[0-9a-z',;|])?`).Draw(t, "password")
		var file strings.Builder
		writer := csv.NewWriter(&file)
		writer.Comma, writer.UseCRLF = rapid.SampledFrom([]rune(",;\t|")).Draw(t, "separator"), rapid.Bool().Draw(t, "crlf")
		require.NoError(t, writer.WriteAll([][]string{{"name", "password", "mac", "bmc"}, {"a", secret, "525400000001", "10.0.0.1"}}))
		got, _, err := read("a.csv", file.String(), "power_type: ipmi", enrollRow)
		require.NoError(t, err)
		require.Equal(t, secret, password(got.Enroll[0]))
	})
}

// Whatever is read must be a fleet that the workflow accepts.
func FuzzRead(f *testing.F) {
	f.Add(clean, "")
	f.Add("name;ip\n\"a\";1\n", "tags: ['${ip}']\npower_type: manual")
	f.Add("- {name: a, mac: 525400000001, power_type: manual, deploy: {user_data: x}}\n- b", "deploy: noble")
	f.Fuzz(func(t *testing.T, file, defaults string) {
		for _, row := range []func() api.Input{enrollRow, removalRow} {
			if got, _, err := read("stdin", file, defaults, row); err == nil {
				require.Empty(t, got.Validate())
			} else {
				require.True(t, api.IsType(err, api.InvalidInput), err)
			}
		}
	})
}

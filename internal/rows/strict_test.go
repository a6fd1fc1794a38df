package rows_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/xuri/excelize/v2"
	"pgregory.net/rapid"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/rows"
)

func sample(t *testing.T, name string) string {
	data, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	return string(data)
}

var printedFlag = regexp.MustCompile(`--(sheet|where|column|ignore-column|encoding) (?:'([^']*)'|([^\s,;]+))`)

// flags reads the options in a message, as a shell would if they were pasted.
func flags(message string) (options rows.Options) {
	for _, found := range printedFlag.FindAllStringSubmatch(message, -1) {
		switch value := found[2] + found[3]; {
		case strings.Contains(value, "HEADING"):
		case found[1] == "sheet":
			options.Sheet = value
		case found[1] == "encoding":
			options.Encoding = value
		case found[1] == "where":
			options.Where = append(options.Where, value)
		case found[1] == "column":
			options.Columns = append(options.Columns, value)
		default:
			options.Ignore = append(options.Ignore, value)
		}
	}
	return options
}

func machines(list rows.List) string {
	var names []string
	for _, row := range list.Rows() {
		names = append(names, row.Subject())
	}
	return strings.Join(names, " ")
}

// sheetOf makes a workbook of lines with commas between their cells.
func sheetOf(t *testing.T, table string, change func(*excelize.File)) string {
	book := excelize.NewFile()
	for i, line := range strings.Split(table, "\n") {
		require.NoError(t, book.SetSheetRow("Sheet1", fmt.Sprint("A", i+1), new(strings.Split(line, ","))))
	}
	change(book)
	saved, err := book.WriteToBuffer()
	require.NoError(t, err)
	return saved.String()
}

func strike(t *testing.T, cell string) func(*excelize.File) {
	return func(book *excelize.File) {
		style, err := book.NewStyle(&excelize.Style{Font: &excelize.Font{Strike: true}})
		require.NoError(t, err)
		require.NoError(t, book.SetCellStyle("Sheet1", cell, cell, style))
	}
}

func TestAListToEraseIsInvalidUntilThePrintedFlagSettlesIt(t *testing.T) {
	const racked = "Hostname,Rack\nnode01,A1\nnode02,A2"
	for name, c := range map[string]struct{ file, flag, wiped string }{
		"two sheets":         {sample(t, "wipe-and-keep-sheets.xlsx"), "--sheet Wipe", "node01"},
		"a struck row":       {sample(t, "struck-row.xlsx"), "--where 'Hostname!=node02'", "node01"},
		"yes and no":         {sample(t, "yes-no.csv"), "--where Decommission=yes", "node01"},
		"a status":           {sample(t, "netbox-status.csv"), "--where Status=Decommissioning", "node01"},
		"ticks":              {"Hostname,Gone\nnode01,x\nnode02,\n", "--where Gone=x", "node01"},
		"not yet done":       {"Hostname,Done\nnode01,\nnode02,TRUE\n", "--where 'Done=(blank)'", "node01"},
		"yes in two ways":    {"Hostname,Wipe?\nnode01,Yes\nnode02,no\nnode03,y\n", "--where 'Wipe?=Yes'", "node01 node03"},
		"nothing is ticked":  {"Hostname,Wipe\nnode01,\n", "--ignore-column Wipe", "node01"},
		"notes":              {"Hostname,Notes\nnode01,do not wipe\n", "--ignore-column Notes", "node01"},
		"a remark":           {"Hostname,Rack (to keep)\nnode01,A1\n", "--ignore-column 'Rack (to keep)'", "node01"},
		"no heading":         {"Hostname,\nnode01,keep\n", "--ignore-column 'column B'", "node01"},
		"beyond the header":  {sheetOf(t, racked+",,keep", func(*excelize.File) {}), "--ignore-column 'column D'", "node01 node02"},
		"side by side":       {"Wipe,Keep\nHostname,Hostname\nnode01,node02\n", "--ignore-column 'column B'", "node01"},
		"a key in YAML":      {"- {machine: node01, retire: true}\n- {machine: node02, retire: false}\n", "--where retire=true", "node01"},
		"a struck rack":      {sheetOf(t, racked, strike(t, "B3")), "--where 'Hostname!=node02'", "node01"},
		"a hidden row":       {sheetOf(t, racked, func(book *excelize.File) { _ = book.SetRowVisible("Sheet1", 3, false) }), "--where 'Hostname!=node02'", "node01"},
		"an old or new name": {"Hostname (old),Rack\nnode01,A1\n", "--column 'hostname=Hostname (old)'", "node01"},
		"struck text": {sheetOf(t, racked, func(book *excelize.File) {
			require.NoError(t, book.SetCellRichText("Sheet1", "A3", []excelize.RichTextRun{{Text: "node02", Font: &excelize.Font{Strike: true}}}))
		}), "--where 'Hostname!=node02'", "node01"},
		"a hidden sheet": {sheetOf(t, racked, func(book *excelize.File) {
			_, _ = book.NewSheet("Keep")
			require.NoError(t, book.SetCellStr("Keep", "A1", "node02"))
			require.NoError(t, book.SetSheetVisible("Keep", false))
		}), "--sheet Sheet1", "node01 node02"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := readWith("stdin", c.file, "", removalRow, rows.Options{})
			require.ErrorContains(t, err, c.flag)
			assert.True(t, api.IsType(err, api.InvalidInput))
			assert.NotContains(t, err.Error(), "\n", "one cause gives one message")
			list, err := readWith("stdin", c.file, "", removalRow, flags(c.flag))
			require.NoError(t, err)
			assert.Equal(t, c.wiped, machines(list))
		})
	}
}

func TestAListToEraseIsNeverGuessedAt(t *testing.T) {
	const racked = "Hostname,Rack\nnode01,A1\nnode02,A1"
	for _, c := range []struct{ file, flags, says string }{
		{"Wipe\nHostname\nnode01\n\nHostname\nnode02\n", "", "stdin:5: starts a second table"},
		{"Hostname\nnode01\n\nKEEP\nnode02\n", "", "stdin:4: starts a second table"},
		{"node01\nDo not wipe:\nnode02\n", "", "stdin:2: starts a second table"},
		{racked + "\n\nRack,Name,Why\nA1,node03,stays\n", "", "stdin:5: starts a second table"},
		{racked + "\n\nHostname,Rack\nnode03,A1\n", "--where Rack=A1", "stdin:5: starts a second table"},
		{"Hostname\nalpha\n\nHostname,MAC\nbeta,525400000002\n", "", "stdin:1: is above the header"},
		{"Keep\nnode01\n", "", "--column machine=HEADING"},
		{"keep: {machine: node01}\n", "", "under `machines:`"},
		{"machines:\n  node01: no\n", "", "stdin:2: must be a machine's name"},
		{sheetOf(t, racked, strike(t, "A3")), "--where Rack=A1", "stdin:3: is struck through"},
		{racked, "--where Hostname!=ndoe02", `has no row with "ndoe02"`},
		{racked, "--where Rakc=A1", `has no column "Rakc" for --where; did you mean "Rack"?`},
		{racked, "--where Rack=", "for an empty cell, the VALUE is (blank)"},
		{racked, "--ignore-column Notes", `has no column "Notes" for --ignore-column`},
		{racked, "--column mashine=Rack", `did you mean "machine"?`},
		{racked, "--where Hostname=node01 --where Rack!=A1", "has no row that meets every --where"},
		{"Hostname,Keep\nnode01,yes\nnode02,#N/A\n", "--where Keep!=yes", `stdin:3: column "Keep" has a formula that failed`},
		{"- {machine: a, labels: keep}\n- {machine: b, labels: [keep]}\n", "--where labels!=keep", "more than a single value"},
		{"machine,outcome\nnode01,keep\n", "", `column "outcome" may say`},
	} {
		_, err := readWith("stdin", c.file, "", removalRow, flags(c.flags))
		assert.ErrorContains(t, err, c.says, c.file)
	}
}

func TestOneRowThatDisruptsMakesTheListStrict(t *testing.T) {
	const list = "name,mac,deploy,Notes\na,525400000001,no,spare\nb,525400000002,%s,\n"
	_, warnings, err := read("a.csv", fmt.Sprintf(list, "no"), "power_type: manual", enrollRow)
	require.NoError(t, err)
	assert.Equal(t, []string{`a.csv: ignoring column: "Notes"`}, warnings)
	_, _, err = read("a.csv", fmt.Sprintf(list, "noble"), "power_type: manual", enrollRow)
	require.ErrorContains(t, err, "--ignore-column Notes")

	_, _, err = read("a.csv", "name,mac,Enroll\na,525400000001,yes\nb,525400000002,no\n", "power_type: manual", enrollRow)
	assert.ErrorContains(t, err, "--where Enroll=yes", "a plain no counts for any action")
}

func TestWhatElseNamesAMachineIsExpectedOfIt(t *testing.T) {
	const mac = "52:54:00:00:00:02"
	type row = api.DecommissionInput
	for file, want := range map[string]row{
		sample(t, "name-and-mac-disagree.csv"):                                               {Machine: "node01", Expect: api.Expected{MAC: mac}},
		sample(t, "erase-method.csv"):                                                        {Machine: "node01", Erase: api.EraseSecure},
		"System ID,Hostname,Service Tag\n0716,node01,7XK":                                    {Machine: "node01", Expect: api.Expected{SystemID: "0716", Serial: "7XK"}},
		"MAC,System ID\n525400000002,abc123":                                                 {Machine: "abc123", Expect: api.Expected{MAC: mac}},
		"MAC,Serial No.\n" + mac + ",N/A":                                                    {Machine: mac},
		"machine,FQDN\nabc123,node01.maas":                                                   {Machine: "abc123", Expect: api.Expected{Hostname: "node01"}},
		"Name,MAC (BMC),iDRAC MAC\na,525400000003,5254000004":                                {Machine: "a"},
		"Name,BMC MAC,NIC1 MAC,NIC2 MAC\na,525400000001,525400000002,525400000003":           {Machine: "a", Expect: api.Expected{MAC: mac}},
		"#,Host,Rack,Rack U,Model,Asset tag,Role,BMC IP,Owner\n1,a,R1,4,R640,A-1,Server,b1,": {Machine: "a"},
	} {
		got, _, err := read("a.csv", file, "", removalRow)
		require.NoError(t, err, file)
		assert.Equal(t, []row{want}, got.Decommission, file)
	}
}

func TestNamesOneALineNeedNoHeader(t *testing.T) {
	for file, want := range map[string]string{
		sample(t, "one-a-line.txt"):            "node01 node02",
		sample(t, "typo.csv"):                  "node01 ndoe02",
		sample(t, "one-machine-twice.csv"):     "node01 52:54:00:00:00:01",
		"# old ones\nhost1\n\nable-ant\nx\n":   "host1 able-ant x",
		"52:54:00:00:00:01\nnode02.maas":       "52:54:00:00:00:01 node02.maas",
		"alpha\nbeta\n":                        "alpha beta",
		"sep=;\nnode01;\nnode02;\n":            "node01 node02",
		`["node01", "node02"]`:                 "node01 node02",
		"machines:\n  node01:\n  node02: {}\n": "node01 node02",
	} {
		list, err := readWith("stdin", file, "", removalRow, rows.Options{})
		require.NoError(t, err, file)
		assert.Equal(t, want, machines(list))
	}
}

func TestAWorkbooksSheetIsNamed(t *testing.T) {
	list, err := readWith("some/where/list.xlsx", sample(t, "wipe-and-keep-sheets.xlsx"), "", removalRow, rows.Options{Sheet: "wipe"})
	require.NoError(t, err)
	assert.Equal(t, `sheet "Wipe" of list.xlsx`, list.Source)
	list, err = readWith("a.txt", "node01", "", removalRow, rows.Options{})
	require.NoError(t, err)
	assert.Empty(t, list.Source)
}

func TestAReportReadsBackAsAList(t *testing.T) {
	for name, file := range map[string]string{
		"now.csv": "machine,line,outcome,system_id,serial,changes,error_type,step,message,hint,leftovers,warnings,id\n" +
			"node01,2,done,abc123,'-7XK,erase,,,,,,,decommission-machine/node01@0a\nnode02,3,refused,,,,MachineInUse,plan,\"is deployed, still\",'--allow-deployed,,,\n",
		"now.json": `[{"machine": "node01", "line": 2, "outcome": "done", "system_id": "abc123", "serial": "-7XK", "id": "x", "steps": ["erase"], "output": {"erased": true}},
			{"machine": "node02", "outcome": "refused", "error": {"type": "MachineInUse"}, "leftovers": ["a"], "warnings": ["b"]}]`,
		"older.csv": "machine,line,outcome,system_id,error_type,step,message,hint,leftovers,warnings,id\nnode01,,done,abc123,,,,,,,x\nnode02,,refused,,Busy,,,,,,\n",
	} {
		for _, row := range []func() api.Input{removalRow, configureRow} {
			defaults := map[string]string{api.ConfigureMachine: "recommission: true"}[row().Workflow()]
			list, err := readWith(name, file, defaults, row, rows.Options{})
			require.NoError(t, err, name)
			assert.Equal(t, "node01 node02", machines(list))
			assert.Empty(t, list.Warnings)
			list, err = readWith(name, file, defaults, row, flags("--where outcome=refused"))
			require.NoError(t, err, name)
			assert.Equal(t, "node02", machines(list))
		}
		got, _, err := read(name, file, "", removalRow)
		require.NoError(t, err)
		assert.Equal(t, api.Expected{SystemID: "abc123", Serial: map[bool]string{true: "-7XK"}[name != "older.csv"]}, got.Decommission[0].Expect)
	}
	list, err := readWith("a.json", `[{"machine": "node01", "outcome": "not_started"}]`, "", removalRow, rows.Options{})
	require.NoError(t, err)
	assert.Equal(t, "node01", machines(list))
}

func TestNoMessageAboutAColumnShowsAPassword(t *testing.T) {
	for _, options := range []string{"", "--where Creds=other"} {
		_, err := readWith("a.csv", "Hostname,Creds\nnode01,hunter2\n", "", removalRow, flags(options))
		require.ErrorContains(t, err, "Creds")
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestExactlyTheRowsThatSayYesAreErased(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		separator := rapid.SampledFrom([]string{",", ";", "\t", "|"}).Draw(t, "separator")
		order := rapid.Permutation([]int{0, 1, 2}).Draw(t, "order")
		noise := rapid.SampledFrom([]string{"", "\n", separator + separator + "\n", "# checked\n"})
		file := rapid.SampledFrom([]string{"", "Q3 refresh, caf\xe9\n\n", "\ufeff"}).Draw(t, "title")
		write := func(cells ...string) {
			file += strings.Join([]string{cells[order[0]], cells[order[1]], cells[order[2]]}, separator) + "\n" + noise.Draw(t, "noise")
		}
		write("Host name", "Retire?", "Rack")
		write("node0", "yes", "A1")
		want := "node0"
		for i, says := range rapid.SliceOfN(rapid.SampledFrom([]string{"Yes", "y", "TRUE", "no", "", "yes?", "later"}), 0, 8).Draw(t, "answers") {
			if write(fmt.Sprint("node", i+1), says, "A1"); says == "Yes" || says == "y" || says == "TRUE" {
				want += fmt.Sprint(" node", i+1)
			}
		}
		_, err := readWith("a.csv", file, "", removalRow, rows.Options{})
		require.ErrorContains(t, err, `column "Retire?"`)
		list, err := readWith("a.csv", file, "", removalRow, flags("--where retire=yes"))
		require.NoError(t, err)
		require.Equal(t, want, machines(list))
	})
}

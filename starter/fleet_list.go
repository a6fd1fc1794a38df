package starter

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
	"github.com/slipway-dev/slipway/internal/rows"
)

// disrupts tells, for the actions that are otherwise harmless, which rows erase or disrupt a machine.
// Every row of any other action does, so its list is read strictly.
var disrupts = map[string]func(row *input.Node) bool{
	api.EnrollMachine:    func(row *input.Node) bool { return row.IsOn("deploy") },
	api.ConfigureMachine: func(row *input.Node) bool { return row.IsOn("recommission") },
}

// listFlags say how to read a fleet's list.
type listFlags struct{ rows.Options }

func (f *listFlags) declare(set *pflag.FlagSet) {
	set.StringVar(&f.Sheet, "sheet", "", "the `NAME` of the workbook's sheet, if it has several")
	set.StringArrayVar(&f.Where, "where", nil, "take only the rows with `HEADING=VALUE`, or leave out those with HEADING!=VALUE; can be repeated")
	set.StringArrayVar(&f.Columns, "column", nil, "read a field from a column with a heading of your own, as `FIELD=HEADING`; can be repeated")
	set.StringArrayVar(&f.Ignore, "ignore-column", nil, "do not read the column with this `HEADING`; can be repeated")
	set.StringVar(&f.Encoding, "encoding", "", "the `NAME` of the list's encoding, such as windows-1252, if it is not UTF-8")
	for _, name := range []string{"sheet", "encoding"} {
		declared := set.Lookup(name)
		declared.Value = onlyValue{declared.Value, declared}
	}
}

// check refuses a flag that is empty, or that is given although the machines are picked from MAAS.
func (f *listFlags) check(set *pflag.FlagSet, picked bool) error {
	for _, given := range []struct {
		name, isFor string
		values      []string
	}{
		{"sheet", "a workbook", []string{f.Sheet}}, {"encoding", "a list", []string{f.Encoding}},
		{"where", "a list", f.Where}, {"column", "a list", f.Columns}, {"ignore-column", "a list", f.Ignore},
	} {
		switch {
		case !set.Changed(given.name):
		case slices.Contains(given.values, ""):
			return errEmptyFlag(given.name)
		case picked:
			return api.Errorf(api.InvalidInput, "--%s is for %s, and picked machines have none; leave it out", given.name, given.isFor)
		}
	}
	return nil
}

func (c *fleetCommand) readInventory(in *api.FleetInput, defaults *input.Node) error {
	name, file := "stdin", c.Stdin
	if c.how.file != "-" {
		opened, err := os.Open(c.how.file)
		if err != nil {
			return api.Errorf(api.InvalidInput, "%v", err)
		}
		defer func() { _ = opened.Close() }()
		name, file = c.how.file, io.Reader(opened)
	}
	list, err := rows.Read(rows.Request{
		Name: name, File: file, Options: c.list.Options,
		NewRow: c.workflow.NewInput, Disrupts: disrupts[c.workflow.Name], Defaults: defaults, Override: c.override,
	})
	for _, warning := range list.Warnings {
		c.err.Warning(warning)
	}
	in.Inventory, in.Source = list.Inventory, list.Source
	in.Name = c.use + " " + strings.TrimSuffix(filepath.Base(name), filepath.Ext(name))
	return err
}

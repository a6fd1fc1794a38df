package starter

import (
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
	"github.com/slipway-dev/slipway/internal/rows"
)

// listFlags say how to read a fleet's list.
type listFlags struct {
	sheet string
}

func (f *listFlags) declare(set *pflag.FlagSet) {
	set.StringVar(&f.sheet, "sheet", "", "the `NAME` of the workbook's sheet, if several have machines")
}

// check refuses a flag that is empty, or that is given although the machines are picked from MAAS.
func (f *listFlags) check(set *pflag.FlagSet, picked bool) error {
	switch {
	case set.Changed("sheet") && f.sheet == "":
		return api.Errorf(api.InvalidInput, "--sheet is empty; give it a value, or leave it out")
	case picked && f.sheet != "":
		return api.Errorf(api.InvalidInput, "--sheet is for a workbook, and picked machines have none; leave it out")
	default:
		return nil
	}
}

func (c *fleetCommand) readInventory(in *api.FleetInput, defaults *input.Node) (err error) {
	name, file := "stdin", c.Stdin
	if c.how.file != "-" {
		opened, err := os.Open(c.how.file)
		if err != nil {
			return api.Errorf(api.InvalidInput, "%v", err)
		}
		defer func() { _ = opened.Close() }()
		name, file = c.how.file, io.Reader(opened)
	}
	var warnings []string
	in.Inventory, warnings, err = rows.Read(rows.Request{
		Name: name, File: file, Sheet: c.list.sheet, NewRow: c.workflow.NewInput, Defaults: defaults,
		Override: c.override,
	})
	for _, warning := range warnings {
		c.err.Warning(warning)
	}
	in.Name = c.use + " " + strings.TrimSuffix(filepath.Base(name), filepath.Ext(name))
	return err
}

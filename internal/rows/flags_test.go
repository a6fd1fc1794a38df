package rows_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/internal/input"
	"github.com/slipway-dev/slipway/internal/rows"
)

func deployRow() api.Input { return &api.DeployInput{} }
func updateRow() api.Input { return &api.UpdateInput{} }

// readUnderFlag reads strictly, with a flag that sets FIELD=VALUE in every row.
func readUnderFlag(file, flag string, row func() api.Input, options rows.Options) (rows.List, error) {
	return rows.Read(rows.Request{Name: "list", File: strings.NewReader(file), NewRow: row, Options: options, Override: func(row *input.Node) error {
		switch field, value, _ := strings.Cut(flag, "="); {
		case strings.HasSuffix(field, "tags"):
			row.SetList(field, strings.Fields(value), "--flag")
		case field != "":
			row.Set(field, value, "--flag")
		}
		return nil
	}})
}

func TestAFlagDoesNotOverruleACell(t *testing.T) {
	for name, c := range map[string]struct {
		row        func() api.Input
		file, flag string
	}{
		"a no":            {deployRow, "Hostname,Reinstall\na,yes\nb,no\n", "reinstall=true"},
		"a yes":           {removalRow, "Hostname,Keep record\na,\nb,yes\n", "keep_record=false"},
		"a weaker erase":  {removalRow, "Hostname,Erase\na,Quick\nb,secure\n", "erase=quick"},
		"no evacuation":   {removalRow, "Hostname,Evacuate\na,y\nb,n\n", "evacuate=true"},
		"a series":        {deployRow, "Hostname,Deploy\na,noble\nb,jammy\n", "deploy.distro_series=noble"},
		"inside a field":  {deployRow, "- machine: a\n\n- {machine: b, deploy: {distro_series: jammy}}\n", "deploy.distro_series=noble"},
		"other tags":      {updateRow, "Hostname,Remove tags\na,y x\nb,z\n", "remove_tags=x y"},
		"another secret":  {updateRow, "Hostname,Password\na,{secret: BMC}\nb,hunter2\n", "power_parameters.power_pass.secret=BMC"},
		"other user data": {deployRow, "Hostname,User data\na,\nb,hunter2\n", "deploy.user_data=other"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := readUnderFlag(c.file, c.flag, c.row, rows.Options{})
			require.ErrorContains(t, err, "list:3: column ")
			require.ErrorContains(t, err, "and --flag disagree; ")
			assert.NotContains(t, err.Error(), "hunter2")
			_, err = readUnderFlag(c.file, c.flag, c.row, flags(err.Error()))
			assert.NoError(t, err, "the printed flag settles it")
		})
	}
}

func TestAFlagMayAddToACell(t *testing.T) {
	list, err := readUnderFlag("Hostname,Deploy\na,jammy\nb,yes\n", "deploy.hwe_kernel=hwe", deployRow, rows.Options{})
	require.NoError(t, err)
	assert.Equal(t, api.Deploy{DistroSeries: "jammy", HWEKernel: "hwe"}, list.Deploy[0].Deploy)
}

func TestADeployColumnOfTicksPicksRows(t *testing.T) {
	for _, unticked := range []string{"no", "FALSE", ""} {
		for _, flag := range []string{"", "deploy.distro_series=noble", "deploy.ephemeral=true"} {
			file := "Hostname,Deploy\na,yes\nb," + unticked + "\n"
			_, err := readUnderFlag(file, flag, deployRow, rows.Options{})
			require.ErrorContains(t, err, "list:3: ", "%q under %q", unticked, flag)
			list, err := readUnderFlag(file, flag, deployRow, flags(err.Error()))
			require.NoError(t, err)
			assert.Equal(t, "a", machines(list))
		}
	}
	list, err := readUnderFlag("Hostname,Deploy\na,jammy\nb,\n", "", deployRow, rows.Options{})
	require.NoError(t, err, "beside a series, an empty cell takes the default")
	assert.Equal(t, "a b", machines(list))
}

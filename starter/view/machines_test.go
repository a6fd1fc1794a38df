package view_test

import (
	"encoding/csv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/client"
	"github.com/slipway-dev/slipway/starter/view"
)

func TestNoCellOfAReportIsAFormula(t *testing.T) {
	var machines []client.Machine
	for _, said := range []string{"=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1", "a;=1", "a\n=1"} {
		machines = append(machines, client.Machine{Machine: said, Error: &api.Error{Message: said}, Warnings: []string{said}})
	}
	var written strings.Builder
	require.NoError(t, view.WriteMachines(&written, machines, false))
	for _, separator := range ",;" {
		reader := csv.NewReader(strings.NewReader(written.String()))
		reader.Comma, reader.LazyQuotes, reader.FieldsPerRecord = separator, true, -1
		rows, err := reader.ReadAll()
		require.NoError(t, err)
		for _, row := range rows {
			for _, cell := range row {
				assert.NotRegexp(t, `^\s*[=+\-@]`, cell)
			}
		}
	}
}

func TestAReportInJSONCannotSteerTheTerminal(t *testing.T) {
	var written strings.Builder
	require.NoError(t, view.WriteMachines(&written, []client.Machine{{Machine: "a\u009b2J\u202e"}}, true))
	assert.Contains(t, written.String(), `"a\u009b2J\u202e"`)
}

package receipts

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/workflows/run"
)

func TestAReceiptSaysNoMoreThanWasSeen(t *testing.T) {
	shifted := []api.DeviceWipe{{Name: "sdb", Result: api.DiskErased, Method: api.EraseFull}}
	for name, c := range map[string]struct {
		out     api.DecommissionOutput
		erased  bool
		results []api.DiskResult
	}{
		"no erase":                  {api.DecommissionOutput{EraseDone: api.EraseNone}, false, []api.DiskResult{api.DiskNotErased}},
		"a release that broke off":  {api.DecommissionOutput{}, false, []api.DiskResult{api.DiskUnconfirmed}},
		"a run of the last release": {api.DecommissionOutput{Erased: true, EraseDone: api.EraseQuick}, false, []api.DiskResult{api.DiskUnconfirmed}},
		"a name that has shifted":   {api.DecommissionOutput{Erased: true, Wipes: shifted}, true, []api.DiskResult{api.DiskUnconfirmed, api.DiskErased}},
	} {
		t.Run(name, func(t *testing.T) {
			c.out.Disks, c.out.ReleaseStartedAt = []api.DiskReceipt{{Name: "sda", Serial: "A"}}, time.Now()
			output, err := json.Marshal(c.out)
			require.NoError(t, err)
			receipt, err := machineOf(run.Record{Report: api.Report{Output: output}})
			require.NoError(t, err)
			var results []api.DiskResult
			for _, disk := range receipt.Disks {
				results = append(results, disk.Result)
			}
			assert.Equal(t, c.results, results)
			assert.Equal(t, c.erased, receipt.Erased)
		})
	}
}

package run

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/temporal"

	"github.com/slipway-dev/slipway/api"
)

func TestResourcesStayWithinTemporalsLimit(t *testing.T) {
	r := &Run{state: &state{subject: "data,logs", input: &api.DeleteVolumesInput{Volumes: []string{"Data", "logs"}}}}
	for i := range 500 {
		// JSON writes each of these brackets in six bytes.
		r.wanted = append(r.wanted, Lock{Name: fmt.Sprintf("prod/<%d>", i)})
	}
	names, _ := temporal.NewSearchAttributes(r.resources()).GetKeywordList(resourceKey)
	assert.Subset(t, names, []string{"data", "logs", "prod/<0>", "<0>"})
	stored, err := json.Marshal(names)
	require.NoError(t, err)
	assert.LessOrEqual(t, len(stored), 2048)
}

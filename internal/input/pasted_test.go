package input_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
)

func TestACodeFenceIsDroppedAndLinesKeepTheirNumbers(t *testing.T) {
	var in api.UpdateDeploymentInput
	require.NoError(t, read("```yaml\ncontract_id: 100\nremove: [vm1]\n```\n", &in))
	assert.Equal(t, []string{"vm1"}, in.Remove)
	assert.ErrorContains(t, read("```\ncontract_id: 100\nremove: [vm1]\nextra: 1\n```", &api.UpdateDeploymentInput{}), ":4: extra")
}

func TestANoBreakSpaceIsNamed(t *testing.T) {
	err := read("contract_id: 100\nremove:\u00a0[vm1]\nmissing_ok: true\n", &api.UpdateDeploymentInput{})
	assert.ErrorContains(t, err, ":2: has a no-break space")
}

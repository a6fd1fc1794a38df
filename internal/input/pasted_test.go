package input_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
)

func TestNothingButAByteOrderMarkSaysThatAFileIsUTF16(t *testing.T) {
	require.ErrorContains(t, read("m\x00:\x00 \x00a\x00", &api.DecommissionInput{}), "in.yaml:1: is not UTF-8")
}

func TestANoBreakSpaceIsNamed(t *testing.T) {
	err := read("contract_id: 100\nremove:\u00a0[vm1]\nmissing_ok: true\n", &api.UpdateDeploymentInput{})
	assert.ErrorContains(t, err, ":2: has a no-break space")
}

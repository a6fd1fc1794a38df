package kube

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/api"
)

func TestAFirstEditionRequestKeepsItsMeaning(t *testing.T) {
	var h holdings
	require.NoError(t, json.Unmarshal([]byte(`[{"metadata": {"name": "w-1"}}]`), &h.nodes))
	require.NoError(t, json.Unmarshal([]byte(`[{"metadata": {"name": "pv"}, "spec": {"claimRef": {"namespace": "a", "name": "b"},
		"nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["w-1"]}]}]}}}}]`), &h.volumes))
	var stored RemovalRequest
	require.NoError(t, json.Unmarshal([]byte(`{"nodes": ["w-1"], "leaving": ["w-1"], "consent": {"local_data": true}}`), &stored))

	losses := stored.losses(h, "w-1", nil)
	assert.Equal(t, Losses{LocalData: []string{"volume pv of claim a/b"}}, losses)
	require.NoError(t, stored.Consent.Allow("w-1", losses))
	assert.True(t, api.IsType(Consent{}.Allow("w-1", losses), api.LocalData))
}

func TestAVolumeIsTiedToANodeWhoseNameIsTooLongForALabel(t *testing.T) {
	name := strings.Repeat("rack.", 20) + "example"
	var h holdings
	require.NoError(t, json.Unmarshal([]byte(`[{"metadata": {"name": "`+name+`"}}, {"metadata": {"name": "w-2"}}]`), &h.nodes))
	require.NoError(t, json.Unmarshal([]byte(`[{"metadata": {"name": "pv"}, "spec": {"claimRef": {"namespace": "a", "name": "b"},
		"nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["`+name+`"]}]}]}}}}]`), &h.volumes))

	assert.Equal(t, []string{"volume pv of claim a/b"}, StrandedVolumes(h.volumes, h.nodes, name, []string{name}))
	assert.Empty(t, StrandedVolumes(h.volumes, h.nodes, "w-2", []string{"w-2"}))
}

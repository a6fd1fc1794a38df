package testsuite_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-dev/slipway/api"
	"github.com/slipway-dev/slipway/sandbox/maas"
	"github.com/slipway-dev/slipway/sandbox/rack"
	"github.com/slipway-dev/slipway/testsuite/harness"
)

func TestARackLayoutIsUnchangedAfterARecommission(t *testing.T) {
	w := newWorld(t)
	before := seedNode(w, maas.Ready)
	in := exampleConfiguration(t, "configure-rack.yaml")
	harness.Expect(t, w.Run(in), api.Done)
	harness.Expect(t, w.Run(&api.ConfigureInput{Machine: "node01", Recommission: true}), api.Done)

	after := row(w, "node01")
	assert.NotEqual(t, before.Disk("S1-0").Name, after.Disk("S1-0").Name)
	assert.Equal(t, "md0", after.Disk("S1-0").Partitions[1].Filesystem.Group)
	assert.Equal(t, "md0", after.Disk("S1-1").Partitions[0].Filesystem.Group)
	assert.Equal(t, rack.MAC(1, 0), after.Interface("bond0").MAC)
	assert.Equal(t, new(false), after.Interface("bond0").AcceptRA)
	harness.Expect(t, w.Run(in), api.Unchanged)
	assert.Empty(t, w.MAAS.Violations())
}

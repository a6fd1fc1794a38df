//go:build real

package testsuite_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	nt "github.com/slipway-dev/slipway/testsuite/nomadtest"
)

func tofuVolume(t *testing.T, home tofuHome) {
	t.Parallel()
	cluster := nt.Real(t)
	s := newNomadSite(nt.NewWorld(t, cluster), cluster.Token())
	s.runWeb(heldMount)
	p := exampleProject(s.slipway, home, "volume")
	p.set(`volume = "data"`)
	p.apply(0)

	destroy := p.startUntil("destroy", func() bool {
		return *s.Job("web").Stop && strings.Contains(p.Run("list", "--json").Stdout, "data to detach")
	})
	assert.Equal(t, 1, s.Claims("data"))
	assert.Zero(t, s.Disk("data").Deletes)
	s.letGo("data")
	destroy.Wait().Expect(0)
	disk := s.Disk("data")
	assert.True(t, disk.Deleted)
	assert.Equal(t, []int{1, 0}, []int{disk.Deletes, disk.DeletesInUse}, "one delete, after the detach")
	assert.Empty(t, p.managed())
}

package maas

import (
	"maps"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/sandbox/rack"
)

func (r *replay) get(path string) value { return r.send(http.MethodGet, apiRoot+path, nil).Body }

func TestQueriesOfTheWholeSite(t *testing.T) {
	r := newReplay(t)
	one, two := r.Seed(Seed{Server: 1}).SystemID, r.Seed(Seed{Server: 2}).SystemID
	require.ElementsMatch(t, []string{one, two}, slices.Collect(maps.Keys(at[object](r.get("machines/?op=power_parameters")))))
	chosen := r.get("machines/?op=power_parameters&id=" + two)
	require.Len(t, chosen, 1)
	require.Equal(t, "198.18.0.2", at[string](chosen, two, powerAddress))

	require.Equal(t, true, r.get("nodes/?op=is_registered&mac_address="+rack.MAC(1, 0)))
	require.Equal(t, false, r.get("nodes/?op=is_registered&mac_address="+rack.MAC(3, 0)))
	require.Len(t, r.get("scripts/?type=release&filters=wipe"), 1)
	require.Empty(t, r.get("scripts/?type=testing&filters=wipe"))
}

func TestPowerOnReplacesUserData(t *testing.T) {
	r := newReplay(t)
	r.systemIDs["one"] = r.Seed(Seed{Server: 1, Hostname: "one", Status: Ready}).SystemID
	r.do("one", "deploy user_data=aGk=")
	require.Equal(t, "hi", r.find("one").userData)
	r.do("one", "power_on")
	require.Empty(t, r.find("one").userData)
}

func TestAServerThatNeverNetbootsTimesOut(t *testing.T) {
	r := &replay{Server: New(Options{Rack: rack.New(1), Phase: time.Millisecond}), t: t}
	t.Cleanup(r.Close)
	r.who = r.admin
	r.Configure(func(s *Settings) { s.NodeTimeout = time.Millisecond })
	r.SetFaults(1, Faults{NeverNetboots: true})
	id := r.Seed(Seed{Server: 1}).SystemID
	require.NoError(t, r.Do(id, "commission"))
	require.Eventually(t, func() bool {
		m, _ := r.Machine(id)
		return m.Status == FailedCommissioning
	}, 10*time.Second, time.Millisecond)
	kinds := each(eventsOf(r.get("events/?op=query")), func(e value) string { return at[string](e, "type") })
	require.Equal(t, []string{"Commissioning", "Marking node failed"}, kinds)
}

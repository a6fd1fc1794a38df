package nomadtest

import (
	"maps"
	"slices"
	"testing"
)

// Scenarios are tests by name, written once for any Cluster.
type Scenarios struct {
	// Shared scenarios keep to their namespace, and can run side by side.
	Shared map[string]func(*World)
	// Alone scenarios change nodes or the plugin, and need the cluster to themselves.
	Alone map[string]func(*World)
}

// OnSimulator runs every scenario on a simulated cluster of its own.
func (s Scenarios) OnSimulator(t *testing.T) {
	t.Helper()
	for _, group := range []map[string]func(*World){s.Shared, s.Alone} {
		for name, scenario := range group {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				scenario(NewWorld(t, Simulated(t)))
			})
		}
	}
}

// On runs every scenario on one cluster.
func (s Scenarios) On(t *testing.T, c Cluster) {
	t.Helper()
	t.Run("shared", func(t *testing.T) {
		for name, scenario := range s.Shared {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				scenario(NewWorld(t, c))
			})
		}
	})
	for _, name := range slices.Sorted(maps.Keys(s.Alone)) {
		t.Run(name, func(t *testing.T) {
			w := NewWorld(t, c)
			w.Repair()
			s.Alone[name](w)
		})
	}
}

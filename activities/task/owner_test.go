package task_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/activities/task"
)

// A workflow ID is the caller's choice, and must neither hide its mark nor pass for another.
func FuzzMark(f *testing.F) {
	f.Add("enroll-machine/node01")
	f.Add("a b:c%2F+\n\xff slipway:other:run:id")
	f.Fuzz(func(t *testing.T, text string) {
		owner := task.Owner{Installation: "here", Run: "019b", ID: text}
		found, ok := task.FindMark("rack 1 " + owner.Mark() + " " + text)
		require.True(t, ok)
		require.Equal(t, owner, found)

		if found, ok = task.FindMark(text); ok {
			again, _ := task.FindMark(found.Mark())
			require.Equal(t, found, again)
		}
	})
}

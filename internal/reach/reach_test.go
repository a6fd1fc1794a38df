package reach_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-dev/slipway/internal/reach"
)

func TestMap(t *testing.T) {
	m, err := reach.NewMap(reach.SplitMap(" 10.0.0.1 = gateway:4001,\n10.0.0.2=192.0.2.2 FD00::0:3=2001:db8::3,"), 50000)
	require.NoError(t, err)
	assert.Equal(t, reach.Map{"10.0.0.1": "gateway:4001", "10.0.0.2": "192.0.2.2:50000", "fd00::3": "[2001:db8::3]:50000"}, m)
	_, ok := m.Dial("10.0.0.9", 50000)
	assert.False(t, ok)
	to, _ := reach.Map{}.Dial("fd00::9", 50000)
	assert.Equal(t, "[fd00::9]:50000", to)

	for _, bad := range []string{"10.0.0.1", "cp-1=192.0.2.1", "10.0.0.1=host:port", "10.0.0.1=https://host:1"} {
		_, err := reach.NewMap(reach.SplitMap(bad), 50000)
		assert.Error(t, err, bad)
	}
}

func TestFirstPassesOverThoseThatHangOrFail(t *testing.T) {
	read := func(ctx context.Context, name string) (string, error) {
		if name == "hangs" {
			<-ctx.Done()
		}
		if name != "works" {
			return "", errors.New(name)
		}
		return "answer", nil
	}
	value, from, errs := reach.First(t.Context(), time.Millisecond, []string{"hangs", "fails", "works"}, read)
	assert.Equal(t, []string{"answer", "works"}, []string{value, from})
	assert.Nil(t, errs)

	_, _, errs = reach.First(t.Context(), time.Hour, []string{"a", "b"}, read)
	assert.EqualError(t, errors.Join(errs...), "a\nb")
}

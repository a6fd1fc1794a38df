package pace

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, err := New("x", 5, 100)
		require.NoError(t, err)
		began := time.Now()
		for range 25 {
			require.NoError(t, l.Wait(t.Context()))
		}
		assert.InDelta(t, 4, time.Since(began).Seconds(), 0.01)
	})
	for _, text := range []string{"0", "-3", "fast", "1.5"} {
		_, err := New("x", Parse(text), 100)
		assert.Error(t, err, text)
	}
}

func TestRetryAfter(t *testing.T) {
	for _, c := range []struct {
		status int
		header string
		pause  time.Duration
	}{
		{http.StatusTooManyRequests, "8", 8 * time.Second},
		{http.StatusServiceUnavailable, "Sat, 01 Jan 2000 00:00:20 GMT", 20 * time.Second},
		{http.StatusTooManyRequests, "86400", longestPause},
		{http.StatusTooManyRequests, "soon", 0},
		{http.StatusOK, "8", 0},
	} {
		// Its clock starts at midnight on 1 January 2000.
		synctest.Test(t, func(t *testing.T) {
			l, err := New("x", 0, 100)
			require.NoError(t, err)
			response, err := l.Heed(roundTripper(func(*http.Request) (*http.Response, error) {
				return &http.Response{StatusCode: c.status, Header: http.Header{"Retry-After": {c.header}}, Body: http.NoBody}, nil
			}), nil).RoundTrip(&http.Request{})
			require.NoError(t, err)
			require.NoError(t, response.Body.Close())
			began := time.Now()
			require.NoError(t, l.Wait(t.Context()))
			assert.WithinRange(t, time.Now(), began.Add(c.pause), began.Add(c.pause*5/4), "%+v", c)
		})
	}
}

// Package pace keeps one connection's requests to a rate, and holds them back while the server has asked for a pause.
package pace

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/slipway-dev/slipway/api"
)

// longestPause bounds Retry-After, so that one answer cannot outlast an activity's attempt.
const longestPause = time.Minute

// Limiter is shared by all that uses a connection.
type Limiter struct {
	rate *rate.Limiter

	mu    sync.Mutex
	until time.Time
}

// Parse reads a rate from an environment variable. What is no rate comes back as one that New refuses.
func Parse(text string) int {
	if text = strings.TrimSpace(text); text == "" {
		return 0
	}
	if n, err := strconv.Atoi(text); err == nil && n > 0 {
		return n
	}
	return -1
}

// New allows perSecond requests a second, or standard if that is 0, and as many at once.
func New(system string, perSecond, standard int) (*Limiter, error) {
	if perSecond < 0 {
		return nil, api.Errorf(api.InvalidSettings, "the rate limit for %s must be a whole number of requests a second, such as %d", system, standard)
	}
	perSecond = cmp.Or(perSecond, standard)
	return &Limiter{rate: rate.NewLimiter(rate.Limit(perSecond), perSecond)}, nil
}

// Wait returns when a request may go. Call it before the request's own timeout starts, or a queue would pass for silence.
func (l *Limiter) Wait(ctx context.Context) error {
	for {
		l.mu.Lock()
		pause := time.Until(l.until)
		l.mu.Unlock()
		if pause <= 0 {
			return l.rate.Wait(ctx)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause + rand.N(pause/4+1)):
		}
	}
}

// Heed returns a transport that notes each Retry-After for Wait. about, if not nil, picks
// the requests whose answer speaks for the whole server.
func (l *Limiter) Heed(next http.RoundTripper, about func(*http.Request) bool) http.RoundTripper {
	return roundTripper(func(request *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(request)
		if err == nil && (response.StatusCode == http.StatusTooManyRequests || response.StatusCode == http.StatusServiceUnavailable) && (about == nil || about(request)) {
			l.hold(retryAfter(response.Header.Get("Retry-After")))
		}
		return response, err
	})
}

func (l *Limiter) hold(pause time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if until := time.Now().Add(min(pause, longestPause)); until.After(l.until) {
		l.until = until
	}
}

// retryAfter reads seconds or a date.
func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(header); err == nil {
		return time.Until(date)
	}
	return 0
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

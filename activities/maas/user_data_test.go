package maas

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-dev/slipway/internal/front"
)

// A power-on after a wrong "none" would wipe the stored user data.
func TestAProxys404IsNotTakenForNoUserData(t *testing.T) {
	notFound := func(media, words string) front.Reply {
		return front.Reply{Response: &http.Response{StatusCode: http.StatusNotFound, Header: http.Header{"Content-Type": {media}}}, Words: words}
	}
	assert.True(t, isMetadata(notFound("text/html; charset=utf-8", "")))
	assert.False(t, isMetadata(notFound("", "")))
	assert.False(t, isMetadata(notFound("text/plain", "")))
	assert.False(t, isMetadata(notFound("text/plain", "404 page not found")))
	assert.False(t, isMetadata(notFound("text/html", "<html>Not Found</html>")))
}

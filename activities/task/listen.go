package task

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strings"
)

// maxRefusal is more than any error quotes of a reply.
const maxRefusal = 32 << 10

// Hear notes a system's words that an error, a warning or a sighting may quote.
// Without it, a secret that is short or an ordinary word would be left in the quotation.
func Hear(ctx context.Context, said string) {
	// A client may also be called outside an activity.
	if a, ok := ctx.Value(attemptKey{}).(*attempt); ok {
		a.redactor.Hear(said)
	}
}

// Listen wraps a transport so that every refusal is heard, and every bearer token hidden.
func Listen(next http.RoundTripper) http.RoundTripper { return listener{next} }

type listener struct{ next http.RoundTripper }

func (l listener) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := l.next.RoundTrip(request)
	a, ok := request.Context().Value(attemptKey{}).(*attempt)
	if err != nil || !ok || response.StatusCode < http.StatusMultipleChoices {
		return response, err
	}
	// A library may have got it from a file or a program, and not through Reveal.
	if _, credential, found := strings.Cut(request.Header.Get("Authorization"), " "); found {
		a.redactor.Hide(credential)
	}
	start, _ := io.ReadAll(io.LimitReader(response.Body, maxRefusal)) // the caller's read meets any error
	response.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), response.Body), response.Body}
	a.redactor.Hear(string(start))
	return response, nil
}

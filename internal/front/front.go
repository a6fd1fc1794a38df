// Package front tells a system's own HTTP answers from those of whatever
// stands in front of it: a proxy with no backend, a redirect, a sign-in page.
package front

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/slipway-dev/slipway/internal/text"
)

const (
	// peekLength is enough to tell whose words they are.
	peekLength  = 512
	quoteLength = 300
)

// Reply is an answer, with the start of its body.
type Reply struct {
	*http.Response
	Words string
}

// Stock reports whether the reply says no more than its status does, as a proxy's own replies do.
func (r Reply) Stock() bool {
	words := strings.TrimSpace(strings.TrimPrefix(r.Words, strconv.Itoa(r.StatusCode)))
	return words == "" || strings.EqualFold(strings.TrimSuffix(words, "."), http.StatusText(r.StatusCode))
}

// Page reports whether the reply is a web page or a redirect, which no API gives.
func (r Reply) Page() bool { return r.StatusCode/100 == 3 || strings.HasPrefix(r.Words, "<") }

// Answer is the error for a reply that is not the system's.
type Answer struct {
	Status int
	what   string
}

func (a *Answer) Error() string { return "something else answered in its place, with " + a.what }

// MayHavePassed reports whether the request may have reached the system all the same.
func (a *Answer) MayHavePassed() bool { return a.Status >= http.StatusInternalServerError }

// Screen turns each reply that own does not vouch for into an *Answer. So no redirect is followed either, and no credential with it.
func Screen(next http.RoundTripper, own func(Reply) bool) http.RoundTripper { return screen{next, own} }

type screen struct {
	next http.RoundTripper
	own  func(Reply) bool
}

func (s screen) RoundTrip(request *http.Request) (*http.Response, error) {
	// Without this header, the transport asks for compression itself, and undoes it.
	request = request.Clone(request.Context())
	request.Header.Del("Accept-Encoding")
	response, err := s.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	body := bufio.NewReaderSize(response.Body, peekLength)
	start, err := body.Peek(peekLength)
	if err != nil && err != io.EOF { //nolint:errorlint // Peek returns the reader's own
		_ = response.Body.Close()
		return nil, err
	}
	reply := Reply{response, strings.TrimSpace(strings.TrimPrefix(string(start), "\ufeff"))}
	if response.StatusCode/100 != 3 && s.own(reply) {
		response.Body = struct {
			io.Reader
			io.Closer
		}{body, response.Body}
		return response, nil
	}
	_ = response.Body.Close()
	return nil, &Answer{Status: response.StatusCode, what: describe(reply)}
}

func describe(r Reply) string {
	switch to, err := r.Location(); {
	case err == nil:
		// The query of a sign-in address can hold a token.
		return "a redirect to " + to.Scheme + "://" + to.Host + to.Path
	case r.Page():
		return fmt.Sprintf("a web page (%d)", r.StatusCode)
	case r.Words == "" || len(r.Words) > quoteLength:
		// Cut short, an echoed secret would no longer be recognised and hidden.
		return strconv.Itoa(r.StatusCode)
	default:
		return fmt.Sprintf("%d: %s", r.StatusCode, text.Line(r.Words))
	}
}

// Package reach finds a way to a cluster's machines: behind NAT, and past those that are down.
package reach

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// Map leads from a node's own address to the address to dial. An empty Map leads each address to itself.
type Map map[string]string

var equals = regexp.MustCompile(`\s*=\s*`)

// SplitMap reads ADDRESS=HOST:PORT pairs, separated by commas or spaces. NewMap checks them.
func SplitMap(text string) map[string]string {
	pairs := map[string]string{}
	text = equals.ReplaceAllString(text, "=")
	for pair := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		from, to, _ := strings.Cut(pair, "=")
		pairs[from] = to
	}
	return pairs
}

// NewMap checks the pairs, and gives each a port.
func NewMap(pairs map[string]string, port int) (Map, error) {
	m := Map{}
	for _, from := range slices.Sorted(maps.Keys(pairs)) {
		address, err := netip.ParseAddr(from)
		to := WithPort(pairs[from], port)
		host, toPort, badTarget := net.SplitHostPort(to)
		if _, badPort := strconv.ParseUint(toPort, 10, 16); err != nil || badTarget != nil || badPort != nil || host == "" || strings.Contains(host, "/") {
			return nil, fmt.Errorf("the entry for %q is malformed; write it like 10.0.0.5=203.0.113.9:%d", from, port)
		}
		m[address.Unmap().String()] = to
	}
	return m, nil
}

// Dial returns the host and port at which a node is reached. With a map, an address that it lacks is out of reach.
func (m Map) Dial(address string, port int) (string, bool) {
	if len(m) == 0 {
		return WithPort(address, port), true
	}
	to, ok := m[address]
	return to, ok
}

// WithPort adds a port to a host that has none.
func WithPort(host string, port int) string {
	if _, _, err := net.SplitHostPort(host); err == nil {
		return host
	}
	return net.JoinHostPort(strings.Trim(host, "[]"), strconv.Itoa(port))
}

// Canonical gives an IP address one spelling, and puts a name in lower case.
func Canonical(name string) string {
	if address, err := netip.ParseAddr(name); err == nil {
		return address.Unmap().String()
	}
	return strings.ToLower(name)
}

// First reads from each candidate in turn until one succeeds. It starts the next
// as soon as one fails or has taken longer than patience, so that a machine that
// hangs costs little. If all fail it returns their errors, in their order.
func First[C, T any](ctx context.Context, patience time.Duration, candidates []C, read func(context.Context, C) (T, error)) (value T, from C, errs []error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	type answer struct {
		index int
		value T
		err   error
	}
	answers := make(chan answer, len(candidates))
	errs = make([]error, len(candidates))
	for started, failed := 0, 0; failed < len(candidates); {
		var impatient <-chan time.Time
		if i := started; i < len(candidates) {
			go func() {
				value, err := read(ctx, candidates[i])
				answers <- answer{i, value, err}
			}()
			started, impatient = started+1, time.After(patience)
		}
		select {
		case <-impatient:
		case a := <-answers:
			if a.err == nil {
				return a.value, candidates[a.index], nil
			}
			errs[a.index] = a.err
			failed++
		}
	}
	return value, from, errs
}

// IsAddress tells an IP address from a name.
func IsAddress(name string) bool {
	_, err := netip.ParseAddr(name)
	return err == nil
}

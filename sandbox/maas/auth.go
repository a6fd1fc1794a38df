package maas

import (
	"crypto/subtle"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const timestampThreshold = 300 * time.Second

type account struct {
	name                    string
	admin                   bool
	consumer, token, secret string
}

func newAccount(name string, admin bool) *account {
	return &account{name, admin, randomText(18), randomText(18), randomText(26)}
}

func (a *account) key() string { return a.consumer + ":" + a.token + ":" + a.secret }

// nonces forgets a nonce only after its timestamp would be refused anyway.
type nonces struct {
	recent, older map[string]bool
	since         time.Time
}

func (n *nonces) use(nonce string) (fresh bool) {
	if time.Since(n.since) > 2*timestampThreshold {
		n.older, n.recent, n.since = n.recent, map[string]bool{}, time.Now()
	}
	fresh = !n.recent[nonce] && !n.older[nonce]
	n.recent[nonce] = true
	return fresh
}

func (s *Server) authenticate(header string) (*account, error) {
	deny := func(format string, args ...any) (*account, error) {
		return nil, reply{status: http.StatusUnauthorized, media: htmlMedia, body: "Authorization Error: " + fmt.Sprintf(format, args...)}
	}
	list, ok := strings.CutPrefix(header, "OAuth ")
	if !ok {
		return nil, refuse(http.StatusUnauthorized, "Forbidden")
	}
	oauth := map[string]string{}
	for pair := range strings.SplitSeq(list, ",") {
		name, text, _ := strings.Cut(strings.TrimSpace(pair), "=")
		if value, err := url.PathUnescape(strings.Trim(text, `"`)); err == nil {
			oauth[strings.TrimPrefix(name, "oauth_")] = value
		}
	}

	who := s.admin
	if oauth["consumer_key"] != who.consumer {
		who = s.user
	}
	stamp, err := strconv.ParseInt(oauth["timestamp"], 10, 64)
	switch {
	case err != nil || oauth["nonce"] == "":
		return deny("'Parameter not found: oauth_timestamp or oauth_nonce'")
	case oauth["consumer_key"] != who.consumer:
		return deny("Invalid API key.")
	case oauth["token"] != who.token:
		return deny("'Invalid access token: %s'", oauth["token"])
	case time.Since(time.Unix(stamp, 0)) > timestampThreshold:
		return deny("'Expired timestamp: given %d and now %d has a greater difference than threshold 300'", stamp, time.Now().Unix())
	case !s.nonces.use(who.token + oauth["nonce"]):
		return deny("'Nonce already used: %s'", oauth["nonce"])
	case oauth["signature_method"] != "PLAINTEXT":
		return deny("'Signature method %s not supported try one of the following: PLAINTEXT'", oauth["signature_method"])
	case subtle.ConstantTimeCompare([]byte(oauth["signature"]), []byte("&"+who.secret)) != 1:
		return deny("'Invalid signature.'")
	}
	return who, nil
}

// permission is what a call needs.
type permission int

const (
	anyone    permission = iota // no key
	view                        // any key
	locker                      // the owner or an administrator
	edit                        // the same, and the machine is not locked
	adminRead                   // an administrator
	admin                       // the same, and the machine is not locked
)

// may decides for a call on n, which is nil for a call on no node.
func (a *account) may(p permission, n *node) bool {
	switch {
	case n != nil && n.locked && (p == edit || p == admin):
		return false
	case p == admin || p == adminRead:
		return a.admin
	default:
		return n == nil || a.admin || n.owner == "" || n.owner == a.name
	}
}

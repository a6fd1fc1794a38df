package api

import (
	"net/url"
	"regexp"
	"strings"
)

var (
	urlScheme = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*://`)
	// urlParameter is a pair in a query or a fragment, with the mark before it.
	urlParameter = regexp.MustCompile(`[?&;#]([^?&;#=]+)=[^&;]*`)
	// credentialName spares libvirt's keyfile, authfile and sshauth, which hold none.
	credentialName = regexp.MustCompile(`(?i)token|secret|passw|passph|passcode|credential|signature|(pass|pwd|key)$|(^|[^a-z])(pw|psk|sig|jwt|auth|authorization|bearer|sid|session|sessionid)$`)
)

// URL is a URL or a bare address. It is split by hand, since url.Parse
// misreads or rejects a password with a # or a / in it, and one with no scheme before it.
type URL string

// split takes all up to the last @ for the account, unless that is plainly a host and a path.
func (u URL) split() (scheme, account, rest string) {
	scheme = urlScheme.FindString(string(u))
	rest = string(u)[len(scheme):]
	if at := strings.LastIndex(rest, "@"); at >= 0 && (strings.Contains(rest[:at], ":") || !strings.ContainsAny(rest[:at], "/?#")) {
		return scheme, rest[:at], rest[at+1:]
	}
	return scheme, "", rest
}

// Credentials lists what may be secret: an account, and each parameter that is named like a credential.
// The name of an SSH user is none, but any other lone name may be a token.
func (u URL) Credentials() []string {
	var found []string
	scheme, account, _ := u.split()
	if account != "" && (!strings.Contains(scheme, "ssh") || strings.Contains(account, ":")) {
		found = append(found, account)
	}
	for _, parameter := range urlParameter.FindAllString(string(u), -1) {
		if isCredential(parameter) {
			found = append(found, parameter[1:])
		}
	}
	return found
}

// Public is the URL without its account, and without the parameters that are credentials.
func (u URL) Public() string {
	scheme, _, rest := u.split()
	public := urlParameter.ReplaceAllStringFunc(rest, func(parameter string) string {
		if isCredential(parameter) {
			return ""
		}
		return parameter
	})
	if strings.Contains(rest, "?") && !strings.Contains(public, "?") {
		public = strings.Replace(public, "&", "?", 1)
	}
	return scheme + public
}

func isCredential(parameter string) bool {
	name, _, _ := strings.Cut(parameter[1:], "=")
	if unescaped, err := url.QueryUnescape(name); err == nil {
		name = unescaped
	}
	return credentialName.MatchString(name)
}

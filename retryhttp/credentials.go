package retryhttp

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// An http.Client copies the first request's headers to each hop of a redirect. It leaves
// out only Authorization and cookies, only for another domain, and a RoundTripper above us
// may put them back. This file keeps every credential with the origin that it was meant for.

// sameOrigin reports whether a hop to that URL may have the first request's credentials.
func (t *trail) sameOrigin(to *url.URL) bool {
	return strings.EqualFold(t.origin.Hostname(), to.Hostname()) && sameService(t.origin, to)
}

// sameService reports whether from and to have the same scheme and port, or to is the secure form of from.
func sameService(from, to *url.URL) bool {
	a, b := schemeAndPort(from), schemeAndPort(to)
	return a == b || a == "http:80" && b == "https:443"
}

func schemeAndPort(u *url.URL) string {
	if u.Scheme == "https" {
		return "https:" + cmp.Or(u.Port(), "443")
	}
	return u.Scheme + ":" + cmp.Or(u.Port(), "80")
}

// dropCredentials takes from out, a hop to another origin, each credential that the first
// request carried. One with another value has been set for this hop, and stays.
func (t *trail) dropCredentials(out *http.Request, keyHeader string) {
	subdomain := strings.HasSuffix(strings.ToLower(out.URL.Hostname()), "."+strings.ToLower(t.origin.Hostname()))
	maps.DeleteFunc(out.Header, func(name string, values []string) bool {
		switch {
		case !slices.Equal(values, t.header[name]) && !slices.Equal(values, t.signed[name]), strings.EqualFold(name, keyHeader):
			return false
		case strings.EqualFold(name, "Cookie"): // which hosts share one is for the client and its jar to say
			return t.origin.Scheme == "https" && out.URL.Scheme != "https"
		case strings.EqualFold(name, "Authorization") && subdomain && sameService(t.origin, out.URL): // as net/http promises
			return false
		}
		return namesCredential(name) || slices.ContainsFunc(values, isAuthorization)
	})

	// The client's own Referer is the whole of the last URL, which may be signed.
	if referer, err := url.Parse(out.Referer()); err == nil && referer.Host != "" && out.Referer() != t.header.Get("Referer") {
		out.Header.Set("Referer", referer.Scheme+"://"+referer.Host+"/")
	}
}

// credentialWords end the words by which vendors name a credential.
var credentialWords = []string{
	"auth", "authorization", "authentication", "token", "secret", "password", "passwd", "passphrase", "credential", "credentials",
	"signature", "hmac", "session", "sessionid", "jwt", "assertion", "otp",
}

// namesCredential reports whether a header's name is like X-Api-Key, Private-Token or X-Auth-User.
func namesCredential(header string) bool {
	name := strings.ToLower(header)
	if strings.HasSuffix(name, "key") {
		return !strings.Contains(name, "idempotency") && name != "sec-websocket-key"
	}
	for word := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '-' || r == '_' }) {
		if slices.ContainsFunc(credentialWords, func(end string) bool { return strings.HasSuffix(word, end) }) {
			return true
		}
	}
	return false
}

func isAuthorization(value string) bool {
	scheme, _, spaced := strings.Cut(value, " ")
	return spaced && (strings.EqualFold(scheme, "Bearer") || strings.EqualFold(scheme, "Basic"))
}

// prepareUnsigned runs prepare on out, a hop to another origin. Prepare is there to sign, under
// any name, so only what it says about the content and the client is kept.
func prepareUnsigned(prepare func(*http.Request) error, out *http.Request) error {
	header, before := out.Header.Clone(), *out.URL
	if err := prepareWhole(prepare, out); err != nil {
		return err
	}
	for name, values := range out.Header {
		if strings.HasPrefix(name, "Content-") || strings.HasPrefix(name, "Accept") || name == "User-Agent" {
			header[name] = values
		}
	}
	maps.DeleteFunc(header, func(name string, _ []string) bool { return out.Header[name] == nil })
	out.Header, out.URL.RawQuery, out.URL.User = header, before.RawQuery, before.User
	return nil
}

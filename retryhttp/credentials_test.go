package retryhttp_test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/retryhttp"
)

var (
	credentials = []string{
		"X-Amz-Security-Token", "X-Api-Key", "Api-Key", "apikey", "X-Goog-Api-Key", "Private-Token", "X-Auth-User", "Dd-Api-Key",
		"Ocp-Apim-Subscription-Key", "Cf-Access-Client-Secret", "X-Vault-Token", "X-Ms-Authorization-Auxiliary", "X_Session_Id",
	}
	harmless = []string{"Accept", "X-Request-Id", "X-Amz-Meta-Author", "X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id", keyHeader}
)

// hops is a Base for every host. It redirects the first request to location, and keeps the requests.
type hops struct {
	code     int
	location string
	got      []*http.Request
}

func (h *hops) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	if h.got = append(h.got, r); len(h.got) == 1 {
		redirectTo(h.code, h.location)(w, r)
	}
	resp := w.Result()
	resp.Request = r.Clone(r.Context())
	resp.Request.URL.Host = "rewritten.test" // as service discovery does
	return resp, nil
}

func withCredentials(t *testing.T, method, url string) *http.Request {
	req := request(t.Context(), method, url, "", "Authorization", "secret", "Cookie", "a=secret", "X-Vendor", "Bearer secret")
	for _, name := range credentials {
		req.Header[name] = []string{"secret"}
	}
	for _, name := range harmless {
		req.Header.Set(name, "kept")
	}
	return req
}

func TestCredentialsStayWithTheirOrigin(t *testing.T) {
	for _, c := range []struct {
		from, to                    string
		vendors, authorized, cookie bool
	}{
		{"https://api.test", "/moved", true, true, true},
		{"https://api.test", "https://api.test:443/moved", true, true, true},
		{"http://api.test", "https://api.test", true, true, true},
		{"https://api.test", "https://eu.api.test", false, true, true},
		{"https://api.test", "https://api.test:8443", false, false, true},
		{"https://api.test", "http://api.test", false, false, false},
		{"https://api.test", "http://eu.api.test", false, false, false},
		{"https://api.test", "https://other.test", false, false, false},
	} {
		for method, code := range map[string]int{"GET": 302, "POST": 307} {
			transport, guard := &hops{code: code, location: c.to}, &hops{code: code, location: c.to}
			for base, ours := range map[*hops]http.RoundTripper{transport: &retryhttp.Transport{Base: transport}, guard: &retryhttp.Guard{Base: guard}} {
				require.NoError(t, call(&http.Client{Transport: ours}, withCredentials(t, method, c.from+"/file?signature=secret")))

				got := base.got[1].Header
				for _, name := range append(credentials, "X-Vendor") {
					assert.Equal(t, c.vendors, got[name] != nil, "%s to %s", name, c.to)
				}
				for _, name := range harmless {
					assert.Equal(t, "kept", got.Get(name), "%s to %s", name, c.to)
				}
				assert.Equal(t, c.authorized, got.Get("Authorization") != "", c.to)
				assert.Equal(t, c.cookie, got.Get("Cookie") != "", c.to)
				if !c.vendors {
					assert.NotContains(t, got.Get("Referer"), "secret", c.to)
				}
			}
		}
	}
}

func TestCredentialsOfAWrapperAboveStayWithTheirOrigin(t *testing.T) {
	other := plainOrigin(t, reply(200))
	o := plainOrigin(t, redirectTo(302, other.URL))
	guard := &retryhttp.Guard{}
	client := &http.Client{Transport: roundTripFunc(func(r *http.Request) (*http.Response, error) {
		r = r.Clone(r.Context())
		r.Header.Set("Authorization", "secret")
		r.Header.Set("X-Api-Key", "for "+r.URL.Host)
		resp, err := guard.RoundTrip(r)
		if err == nil {
			resp.Request = r
		}
		return resp, err
	})}

	require.NoError(t, call(client, request(t.Context(), "GET", o.URL, "")))

	got := other.received()[0].header
	assert.Empty(t, got.Get("Authorization"))
	assert.Equal(t, "for "+other.Listener.Addr().String(), got.Get("X-Api-Key"), "one that is meant for that host")
}

func TestPrepareSignsNothingForAnotherOrigin(t *testing.T) {
	for location, signed := range map[string]bool{"/moved?own=1": true, "https://other.test/?own=1": false} {
		base := &hops{code: 307, location: location}
		client := &http.Client{Transport: &retryhttp.Transport{Base: base, Prepare: func(r *http.Request) error {
			r.Header.Set("X-Team", r.URL.String())
			r.Header.Set("User-Agent", "ours")
			r.URL.RawQuery, r.URL.User = r.URL.RawQuery+"&sig=secret", url.User("secret")
			return nil
		}}}

		require.NoError(t, call(client, request(t.Context(), "PUT", "https://api.test", "x")))

		got := base.got[1]
		assert.Equal(t, []bool{signed, signed, signed}, []bool{got.Header.Get("X-Team") != "", got.URL.Query().Has("sig"), got.URL.User != nil})
		assert.Equal(t, []string{"ours", "1"}, []string{got.UserAgent(), got.URL.Query().Get("own")})
	}
}

func TestRequestOfTheAWSSDKNeverTurnsIntoAGet(t *testing.T) {
	for _, code := range []int{301, 302, 303} {
		o := plainOrigin(t, redirectTo(code, "/page"), reply(200))
		resp, err := (&http.Client{Transport: &retryhttp.Guard{}}).Do(request(t.Context(), "POST", o.URL, "x", "Amz-Sdk-Invocation-Id", "1"))
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())
		assert.Equal(t, code, resp.StatusCode)
		assert.Len(t, o.received(), 1)
	}
}

func TestCredentialThatPrepareRewritesStaysWithItsOrigin(t *testing.T) {
	other := plainOrigin(t, reply(200))
	o := plainOrigin(t, redirectTo(302, other.URL))
	client := &http.Client{Transport: &retryhttp.Transport{Prepare: func(r *http.Request) error {
		r.Header.Set("X-Api-Key", "v1 "+r.Header.Get("X-Api-Key"))
		return nil
	}}}

	require.NoError(t, call(client, request(t.Context(), "GET", o.URL, "", "X-Api-Key", "secret")))

	assert.Equal(t, "v1 secret", o.received()[0].header.Get("X-Api-Key"))
	assert.Empty(t, other.received()[0].header.Get("X-Api-Key"))
}

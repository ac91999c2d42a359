package retryhttp

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/retry/retry"
)

func (t *Transport) keyHeader() string {
	if t.KeyHeader == "" {
		return "Idempotency-Key"
	}
	return t.KeyHeader
}

// keyOf returns the key header's value. It finds a header that was put in the
// map under any spelling, since that one goes on the wire too.
func (t *Transport) keyOf(req *http.Request) string {
	for name, values := range req.Header {
		if len(values) > 0 && strings.EqualFold(name, t.keyHeader()) {
			if key := strings.Trim(values[0], " \t"); key != "" {
				return key
			}
		}
	}
	return ""
}

// keyToAdd returns the header value for AddKey, or "" if there is no key to add.
func (x *exchange) keyToAdd() string {
	if redirect := x.req.Response; redirect != nil && redirect.Request != nil {
		// The client builds each hop from the caller's request, without our key.
		if key := x.options.keyOf(redirect.Request); key != "" {
			return key
		}
	}
	key := x.scope.Key()
	if key == "" && !x.guard { // under an SDK's loop, each try would get a new one
		key = string(retry.NewKey())
	}
	if key != "" && x.options.QuoteKey {
		return strconv.Quote(key) // for visible ASCII, this is a structured-field string
	}
	return key
}

// bindKey sets x.key, and refuses an op's key that another request has carried.
func (x *exchange) bindKey(spelled string) error {
	x.key = retry.Key(spelled)
	if spelled[0] == '"' {
		if bare, err := strconv.Unquote(spelled); err == nil {
			x.key = retry.Key(bare)
		}
	}
	if err := x.key.Validate(); err != nil {
		return refuse(err, "the "+x.options.keyHeader()+" header is unusable: "+strings.TrimPrefix(err.Error(), "retry: "), nil)
	}

	if x.scope.KeyJournal(string(x.key)) == nil || x.req.Response != nil {
		return nil // no op's key, so spare the digest; or a redirect, whose path the server chose
	}
	digest, err := x.digest(spelled)
	if err != nil {
		return err
	}
	if retry.BindKey(x.req.Context(), x.key, digest) != nil {
		return refuse(retry.ErrKeyConflict, "the op's idempotency key has already been sent with another method, path, query or body;"+
			" send the same bytes on every attempt, and give each write its own Key.Step", nil)
	}
	return nil
}

// digest identifies the request that a key goes with. The key's spelling is part
// of it, because a server may take a quoted and a bare key to be different.
func (x *exchange) digest(spelled string) (string, error) {
	if err := x.buffer(); err != nil {
		return "", err
	}
	hash := sha256.New()
	_, _ = fmt.Fprintf(hash, "%q %q %q\n", spelled, x.req.Method, x.req.URL.RequestURI())
	switch {
	case x.oneShot():
		_, _ = fmt.Fprint(hash, x.req.ContentLength) // all that can be known without consuming it
	case hasBody(x.req):
		x.peeked = true
		body, err := x.getBody()
		if err != nil {
			return "", unreadable(err)
		}
		defer body.Close()
		if _, err := io.Copy(hash, body); err != nil {
			return "", unreadable(err)
		}
	}
	return string(hash.Sum(nil)), nil
}

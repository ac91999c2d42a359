package inbox

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/check"
)

// request is an HTTP request that has been read to its end.
type request struct {
	*claim
	original *http.Request
	body     []byte
}

// with returns a copy of the request whose body is unread.
func (req *request) with(ctx context.Context) *http.Request {
	r := req.original.WithContext(ctx)
	r.Body = io.NopCloser(bytes.NewReader(req.body))
	return r
}

// removeUploads deletes the temporary files of a form that was parsed on a copy
// of a request. net/http does that only for the request that it made.
func removeUploads(r *http.Request) {
	if r.MultipartForm != nil {
		_ = r.MultipartForm.RemoveAll() // as net/http does
	}
}

// read takes what identifies a request, leaving the costly body until last.
func (m *middleware) read(w http.ResponseWriter, r *http.Request, account string) (*request, *problem) {
	key, refusal := readKey(r.Header, m.cfg.KeyHeader)
	if refusal != nil {
		return nil, refusal
	}
	body, refusal := readBody(w, r, int64(m.in.cfg.MaxRequest))
	if refusal != nil {
		return nil, refusal
	}
	target, err := url.ParseRequestURI(r.RequestURI) // as sent: http.StripPrefix gives two routes one r.URL
	if err != nil {
		target = r.URL // the request did not come from a server
	}
	action, contentType := r.Method+" "+target.EscapedPath(), r.Header.Get("Content-Type")
	fingerprint := func(ofJSON jsonDigest) []byte { return requestFingerprint(ofJSON, r.Method, target, contentType, body) }
	return &request{newClaim(identity{account, key}, action[:min(len(action), check.MaxName)], body, fingerprint), r, body}, nil
}

func (m *middleware) account(r *http.Request) (account string, refusal *problem) {
	if m.in.protect(r.Context(), "HTTPConfig.Account", func() { account, refusal = accountOrRefusal(m.cfg.Account(r)) }) != nil {
		return "", noAccount(http.StatusInternalServerError, nil)
	}
	if refusal != nil {
		return "", refusal
	}
	if err := pkg.Name("the account", account); err != nil {
		m.in.log(r.Context(), slog.LevelError, "HTTPConfig.Account returned an unusable account", "bytes", len(account))
		return "", noAccount(http.StatusInternalServerError, nil)
	}
	return account, nil
}

func accountOrRefusal(account string, err error) (string, *problem) {
	if e, ok := errors.AsType[*retry.StatusError](err); ok && e.Code >= http.StatusBadRequest && e.Code < 600 {
		return "", noAccount(e.Code, e.Header)
	}
	if err != nil || account == "" {
		return "", noAccount(http.StatusUnauthorized, nil)
	}
	return account, nil
}

var (
	// quotedKey is a structured-field string (RFC 9651), whose parameters mean nothing here.
	quotedKey = regexp.MustCompile(`^"((?:[^"\\]|\\["\\])*)"(?:;[^,]*)?$`)
	unescape  = strings.NewReplacer(`\"`, `"`, `\\`, `\`)
)

// readKey takes "abc" and abc for one key, since telling them apart could repeat an effect.
func readKey(h http.Header, name string) (key retry.Key, _ *problem) {
	for i, text := range h.Values(name) {
		if text = strings.Trim(text, " \t"); strings.HasPrefix(text, `"`) {
			match := quotedKey.FindStringSubmatch(text)
			if match == nil {
				return "", malformedKey(name, "it begins with a quote, but is not one quoted string")
			}
			text = unescape.Replace(match[1])
		}
		if i > 0 && retry.Key(text) != key {
			return "", malformedKey(name, "it was sent more than once, with different keys")
		}
		key = retry.Key(text)
	}
	if key == "" {
		return "", missingKey(name)
	}
	if err := key.Validate(); err != nil {
		return "", malformedKey(name, strings.TrimPrefix(err.Error(), retry.ErrInvalid.Error()+": "))
	}
	return key, nil
}

func readBody(w http.ResponseWriter, r *http.Request, limit int64) ([]byte, *problem) {
	var body bytes.Buffer
	if refusal := copyBody(&body, w, r, limit); refusal != nil {
		return nil, refusal
	}
	if body.Len() == 0 && r.ContentLength > 0 && r.Body != nil {
		return nil, bodyConsumed
	}
	return body.Bytes(), nil
}

// copyBody writes the whole of a request's body to dst.
func copyBody(dst io.Writer, w http.ResponseWriter, r *http.Request, limit int64) *problem {
	if r.ContentLength > limit {
		if r.ProtoMajor == 1 {
			w.Header().Set("Connection", "close") // or net/http would wait for the body before it answers
		}
		return tooLarge(limit)
	}
	if r.Body == nil {
		return nil
	}
	_, err := io.Copy(dst, http.MaxBytesReader(w, r.Body, limit))
	if e, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return tooLarge(e.Limit)
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, io.ErrUnexpectedEOF):
		return unreadable(http.StatusRequestTimeout) // which a caller may retry
	case err != nil:
		return unreadable(http.StatusBadRequest)
	}
	return nil
}

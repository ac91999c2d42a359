package faults_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync"
)

// This file has the middleware that people put under a Transport or a Guard.

type wrapper string

const bare, compress, sign, trace, refresh, rebuild wrapper = "bare", "compress", "sign", "trace", "refresh", "rebuild the URL"

func drawWrapper(r *rand.Rand) wrapper {
	return pick(r, bare, bare, bare, compress, sign, trace, refresh, rebuild)
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (w wrapper) around(next http.RoundTripper) http.RoundTripper {
	switch w {
	case compress:
		return rewriting(next, func(r *http.Request, body []byte) (*http.Response, error) {
			if len(body) > 0 {
				r.Header.Set("Content-Encoding", "gzip")
				body = gzipped(body)
			}
			return next.RoundTrip(withBody(r, body))
		})
	case sign:
		return rewriting(next, func(r *http.Request, body []byte) (*http.Response, error) {
			r.Header.Set("Signature", fmt.Sprintf("%x", sha256.Sum256(body)))
			return next.RoundTrip(withBody(r, body))
		})
	case refresh:
		return rewriting(next, func(r *http.Request, body []byte) (*http.Response, error) { return refreshing(next, r, body) })
	case trace:
		return roundTripFunc(func(r *http.Request) (*http.Response, error) {
			hooks := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) {}, GotFirstResponseByte: func() {}}
			resp, err := next.RoundTrip(r.Clone(httptrace.WithClientTrace(r.Context(), hooks)))
			if err != nil {
				return nil, fmt.Errorf("traced: %w", err)
			}
			return resp, nil
		})
	case rebuild: // as service discovery does
		return roundTripFunc(func(r *http.Request) (*http.Response, error) {
			r = r.Clone(r.Context())
			r.URL = &url.URL{Scheme: r.URL.Scheme, Host: r.URL.Host, Path: r.URL.Path}
			return next.RoundTrip(r)
		})
	default:
		return next
	}
}

// rewriting gives send a copy of each request, and its whole body.
func rewriting(next http.RoundTripper, send func(*http.Request, []byte) (*http.Response, error)) http.RoundTripper {
	return roundTripFunc(func(r *http.Request) (*http.Response, error) {
		if r.Body == nil {
			return next.RoundTrip(r)
		}
		defer r.Body.Close()
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return nil, err
		}
		return send(r.Clone(r.Context()), body)
	})
}

func withBody(r *http.Request, body []byte) *http.Request {
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	r.Body, r.ContentLength = must(r.GetBody()), int64(len(body))
	return r
}

var compressors = sync.Pool{New: func() any { return must(gzip.NewWriterLevel(nil, gzip.HuffmanOnly)) }}

func gzipped(body []byte) []byte {
	var out bytes.Buffer
	w := compressors.Get().(*gzip.Writer)
	defer compressors.Put(w)
	w.Reset(&out)
	_, _ = w.Write(body)
	_ = w.Close()
	return out.Bytes()
}

// refreshing answers a 401 by fetching a token, under the request's own context, and sending the request again.
func refreshing(next http.RoundTripper, r *http.Request, body []byte) (*http.Response, error) {
	again := r.Clone(r.Context())
	resp, err := next.RoundTrip(withBody(r, body))
	if err != nil || resp.StatusCode != http.StatusUnauthorized || resp.Header.Get("Outcome-Uncertain") != "" {
		return resp, err
	}
	_ = resp.Body.Close()
	token, err := next.RoundTrip(must(http.NewRequestWithContext(r.Context(), http.MethodGet, "http://"+r.URL.Host+"/token", nil)))
	if err != nil {
		return nil, err
	}
	_ = token.Body.Close()
	again.Header.Set(uncountedHeader, "true")
	return next.RoundTrip(withBody(again, body))
}

// repeatingUnseen is the wrapper of the mistake hiddenRepeat.
func repeatingUnseen(next http.RoundTripper) http.RoundTripper {
	return rewriting(next, func(r *http.Request, body []byte) (*http.Response, error) {
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		defer context.AfterFunc(r.Context(), cancel)()
		if resp, err := next.RoundTrip(withBody(r.Clone(ctx), body)); err == nil {
			_ = resp.Body.Close()
		}
		return next.RoundTrip(withBody(r, body))
	})
}

// meddlingWith is the wrapper of the mistake meddling.
func meddlingWith(next http.RoundTripper) http.RoundTripper {
	stamped := rewriting(next, func(r *http.Request, body []byte) (*http.Response, error) {
		return next.RoundTrip(withBody(r, fmt.Append(body, rand.Int())))
	})
	return roundTripFunc(func(r *http.Request) (*http.Response, error) {
		if resp, err := next.RoundTrip(must(http.NewRequestWithContext(r.Context(), http.MethodOptions, r.URL.String(), nil))); err == nil {
			_ = resp.Body.Close()
		}
		resp, err := stamped.RoundTrip(r)
		if err == nil {
			_, _ = resp.Body.Read(make([]byte, 1))
		}
		return resp, err
	})
}

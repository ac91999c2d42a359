package faults_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

// This file is a client's HTTP half.

const (
	tokenHeader   = "X-Amz-Security-Token" // which net/http does not know for a credential
	connectHeader = "Connect-Protocol-Version"
)

// sendHTTP returns the failure that an SDK would retry or, if there is none, any that it would not.
func (c *client) sendHTTP(ctx context.Context, m message) (final, _ error) {
	r, change := c.newRequest(ctx, m)
	resp, err := c.httpClient(c.addsKey(m), change).Do(r)
	if err != nil {
		return nil, err
	}
	if c.trial.Mistake != bodyLeftOpen {
		defer resp.Body.Close()
	}
	text, cut := c.readBody(resp)
	if c.unguarded() || c.Dialect == aws && resp.StatusCode/100 == 3 { // to which a redirect is no success
		return c.judgeAsSDK(resp, text, cut)
	}
	if err := retryhttp.Check(resp); err != nil {
		return nil, err
	}
	// An error that net/http makes while a body is read passes through nothing of ours
	// in a plain client, or after Client.Timeout. A program with no op then goes by the status.
	if bareError := c.plain() || c.trial.Timeout == clientTimeout; cut != nil && (len(c.Ops) > 0 || !bareError) {
		return nil, cut
	}
	if c.Request.isRead() || !c.Confirms || c.trial.Mistake == anyPageWillDo {
		return nil, nil
	}
	return retryhttp.CheckWrite(resp), nil
}

func (c *client) readBody(resp *http.Response) (_ []byte, cut error) {
	if c.Request == download && resp.StatusCode == http.StatusOK {
		return c.trial.receive(resp)
	}
	return io.ReadAll(resp.Body)
}

// judgeAsSDK is the end of sendHTTP for an SDK that calls nothing of ours.
func (c *client) judgeAsSDK(resp *http.Response, text []byte, cut error) (final, _ error) {
	switch {
	case resp.StatusCode != http.StatusOK:
		return nil, &retry.StatusError{Code: resp.StatusCode} // for the dialect to report
	case c.Dialect == aws && string(text) == throttledMessage:
		return errInStream, nil
	}
	return nil, cut
}

// httpClient calls sent after each send.
func (c *client) httpClient(addKey bool, sent func()) *http.Client {
	client := &http.Client{Transport: c.transport(addKey, sent)}
	switch {
	case c.Adapter == newClient:
		client = retryhttp.NewClient(c.adapterPolicy())
		client.Transport.(*retryhttp.Transport).Base = c.base(sent)
	case c.unguarded():
		client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	}
	if c.isApplication() && c.trial.Timeout == clientTimeout {
		client.Timeout = clientTime
	}
	return client
}

func (c *client) transport(addKey bool, sent func()) http.RoundTripper {
	idempotent := func(*http.Request) bool { return c.trial.Mistake == misdeclared }
	switch c.Adapter {
	case noAdapter:
		return c.base(sent)
	case guard:
		return &retryhttp.Guard{Base: c.base(sent), AddKey: addKey, Idempotent: idempotent}
	default:
		return &retryhttp.Transport{Base: c.base(sent), AddKey: addKey, Idempotent: idempotent, Policy: c.adapterPolicy()}
	}
}

func (c *client) base(sent func()) http.RoundTripper {
	base := c.Wrapper.around(roundTripFunc(func(r *http.Request) (*http.Response, error) {
		defer sent()
		c.link.arm(c.trial, c.Protocol)
		if c.isApplication() {
			c.trial.sends.Add(1)
		}
		resp, err := c.link.pools[c.Protocol].RoundTrip(r)
		if err != nil {
			c.loseReply()
			return nil, err
		}
		resp.Body = countedBody{resp.Body, count(c.link.open)}
		return resp, nil
	}))
	switch c.trial.Mistake {
	case hiddenRepeat:
		return repeatingUnseen(base)
	case meddling:
		return meddlingWith(base)
	default:
		return base
	}
}

func (c *client) loseReply() {
	if c.trial.lostReply.Store(true); c.isApplication() {
		c.trial.lostOwnReply.Store(true)
	}
}

// newRequest also returns a function that changes the request's body, if that is one that changes.
func (c *client) newRequest(ctx context.Context, m message) (_ *http.Request, change func()) {
	address := fmt.Sprintf("http://%s/%d/0", c.to.httpAddress, c.trial.number)
	r := must(http.NewRequestWithContext(ctx, c.Request.method(), address, nil))
	if c.Loop > 0 && c.Dialect == aws {
		r.Header.Set("Amz-Sdk-Invocation-Id", strconv.Itoa(m.request))
		r.Header.Set(tokenHeader, secret)
	}
	m.request = c.trial.newNumber()
	r.Header.Set(recordHeader, m.record())
	if m.key != "" && !c.addsKey(m) {
		r.Header.Set(keyHeader, m.key)
	}
	if m.condition != "" {
		r.Header.Set("If-Match", m.condition)
	}
	if c.Connect && r.Method == http.MethodPost {
		r.Header.Set(connectHeader, "1")
	}
	if accepts := c.trial.Download.Accepts; accepts != "" {
		r.Header.Set("Accept-Encoding", accepts)
	}
	if c.Request.isRead() {
		return r, func() {}
	}
	return r, c.attachBody(r)
}

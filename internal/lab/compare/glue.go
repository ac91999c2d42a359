package main

import (
	"errors"
	"net/http"
	"strconv"
	"time"
)

// This file is the HTTP code that a user of a general retry loop has to write.

type statusError struct {
	code int
	hint time.Duration
}

func (e *statusError) Error() string { return http.StatusText(e.code) }

// checkStatus turns a failed response into an error. It reads Retry-After as
// whole seconds, so any other spelling is no hint.
func checkStatus(resp *http.Response) error {
	if resp.StatusCode < 400 {
		return nil
	}
	seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
	return &statusError{code: resp.StatusCode, hint: time.Duration(seconds) * time.Second}
}

// worthRetrying approves network errors, 429 and 5xx, as the HTTP peers do.
func worthRetrying(err error) bool {
	if status, ok := errors.AsType[*statusError](err); ok {
		return status.code == http.StatusTooManyRequests || status.code >= 500
	}
	return err != nil
}

func hint(err error) time.Duration {
	if status, ok := errors.AsType[*statusError](err); ok {
		return status.hint
	}
	return 0
}

// through returns a call that sends through transport and asks check about the response.
func through(transport http.RoundTripper, check func(*http.Response) error) call {
	client := &http.Client{Transport: transport}
	return func(req *http.Request) error {
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		return check(resp)
	}
}

// sendCopy makes one attempt, and leaves req fit for another.
func sendCopy(base http.RoundTripper, req *http.Request) (err error) {
	attempt := *req
	if req.GetBody != nil {
		if attempt.Body, err = req.GetBody(); err != nil {
			return err
		}
	}
	return through(base, checkStatus)(&attempt)
}

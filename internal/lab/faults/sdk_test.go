package faults_test

import (
	"context"
	"errors"
	"net/http"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/retry/retry"
)

// throughSDK sends m, in a loop that cares nothing for safety if c has one.
// Its error is that of the last send, and says nothing of the others.
func (c *client) throughSDK(ctx context.Context, m message) error {
	m.request = c.trial.newNumber()
	if c.Adapter == noAdapter {
		m.unseenCall = m.request
	}
	var err, final error
	for range max(c.Loop, 1) {
		if c.Protocol == gRPC {
			err = c.sendGRPC(ctx, m)
		} else {
			final, err = c.sendHTTP(ctx, m)
		}
		if err == nil {
			return final
		}
		c.trial.note(c.visit, "got", err)
		if !sdkRetries(err) {
			break
		}
	}
	if c.Loop == 0 {
		return err
	}
	return c.Dialect.report(err)
}

func sdkRetries(err error) bool {
	if code := grpcCode(err); code != codes.OK {
		return code == codes.Unavailable || code == codes.Aborted || code == codes.ResourceExhausted
	}
	e, answered := err.(*retry.StatusError) //nolint:errorlint // a response, and not a refusal that quotes one
	return !answered || e.Code >= 500 || e.Code == http.StatusTooManyRequests || e.Code == http.StatusConflict
}

// A dialect is how an SDK reports a failure.
type dialect string

const (
	wrapping    dialect = "wrapping"
	opaque      dialect = "opaque" // its errors wrap nothing
	aws         dialect = "AWS"
	statusField dialect = "status in a field"
	sqlPool     dialect = "sql.DB"
)

func (d dialect) report(err error) error {
	e, answered := err.(*retry.StatusError) //nolint:errorlint // as in sdkRetries
	own := sdkError{"sdk: " + err.Error(), httpStatus(err)}
	switch {
	case d == opaque:
		return &own
	case d == wrapping, !answered:
		return err
	case d == aws:
		return &awsError{own, awsCodes[e.Code], e.Code}
	case d == statusField:
		return &fieldError{own, e.Code}
	case e.Code == http.StatusTooManyRequests:
		return &sqlError{own, "53300"} // too many connections
	case e.Code == http.StatusServiceUnavailable:
		return &sqlError{own, "57P03"} // cannot connect now
	}
	return &own
}

type sdkError struct {
	text     string
	passedOn int
}

func (e *sdkError) Error() string { return e.text }
func (e *sdkError) toPassOn() int { return e.passedOn }

type awsError struct {
	sdkError

	code   string
	status int
}

var awsCodes = map[int]string{400: "RequestTimeout", 401: "ExpiredTokenException", 403: "AccessDeniedException", 429: "ThrottlingException"}

// errInStream is an event stream's, which comes after its 200.
var errInStream = &awsError{sdkError{"sdk: throttled in the stream", http.StatusTooManyRequests}, "ThrottlingException", 0}

func (e *awsError) ErrorCode() string   { return e.code }
func (e *awsError) HTTPStatusCode() int { return e.status }

type fieldError struct {
	sdkError

	StatusCode int
}

type sqlError struct {
	sdkError

	state string
}

func (e *sqlError) SQLState() string { return e.state }

// httpStatus returns the status that a service would pass on for err.
func httpStatus(err error) int {
	var own interface{ toPassOn() int }
	if errors.As(err, &own) {
		return own.toPassOn()
	}
	if e, ok := errors.AsType[*retry.StatusError](err); ok && e.Code >= http.StatusBadRequest {
		return e.Code
	}
	if code := grpcCode(err); code != codes.OK {
		for httpCode, same := range grpcCodes {
			if code == same {
				return httpCode
			}
		}
	}
	return http.StatusBadGateway
}

// grpcCode is status.Code, but OK for an error that has no status.
func grpcCode(err error) codes.Code {
	var carrier interface{ GRPCStatus() *status.Status }
	if errors.As(err, &carrier) {
		return carrier.GRPCStatus().Code()
	}
	return codes.OK
}

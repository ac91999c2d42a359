package known_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

type grpcError uint32

func (grpcError) Error() string           { return "rpc error" }
func (e grpcError) GRPCStatus() grpcError { return e }
func (e grpcError) Code() uint32          { return uint32(e) }

type notGRPCError struct{ error }

func (notGRPCError) GRPCStatus(int) {}

func TestABreakerReadsGRPCCodes(t *testing.T) {
	const unknownCode, aborted, internal = grpcError(2), grpcError(10), grpcError(13)
	for name, c := range map[string]struct {
		err   error
		opens bool
	}{
		"Internal":                    {fmt.Errorf("get: %w", internal), true},
		"Internal, from the client":   {retry.Rejected(internal), false},
		"Aborted":                     {retry.Transient(aborted), false},
		"connect-go's Internal":       {&Error{code: uint32(internal)}, true},
		"connect-go's Aborted":        {&Error{code: uint32(aborted)}, false},
		"Unknown":                     {unknownCode, false},
		"a method with the same name": {notGRPCError{errBoom}, false},
	} {
		p := retry.Policy{MaxAttempts: 1, Breaker: &retry.Breaker{Failures: 1}, Clock: retrytest.NewClock()}
		op := retry.Idempotent(func(context.Context) error { return c.err })
		assert.Error(t, p.Do(t.Context(), op), name)
		assert.Equal(t, c.opens, errors.Is(p.Do(t.Context(), op), retry.ErrOpen), name)
	}
}

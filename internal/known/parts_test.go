package known_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

type itemError struct{ err error }

func (*itemError) Error() string   { return "item" }
func (e *itemError) Unwrap() error { return e.err }

// Each of these holds many errors in its own way.
type (
	sliceError    []error
	pointersError []*itemError
	structsError  []itemError
	mapError      map[int]error
	fieldsError   struct {
		failed
		Errs []error
	}
	methodError struct {
		failed
		parts []error
	}
	wrappedError struct {
		failed
		parts []error
		cause error
	}
	joinError struct {
		failed
		parts []error
	}
)

func (sliceError) Error() string              { return "many" }
func (pointersError) Error() string           { return "many" }
func (structsError) Error() string            { return "many" }
func (mapError) Error() string                { return "many" }
func (e *methodError) Errors() []error        { return e.parts }
func (e wrappedError) WrappedErrors() []error { return e.parts }
func (e wrappedError) Unwrap() error          { return e.cause }
func (e joinError) Unwrap() []error           { return e.parts }

func batchesOf(parts ...error) map[string]error {
	pointers, structs, byIndex := make(pointersError, len(parts)), structsError{}, mapError{}
	for i, part := range parts {
		if byIndex[i] = part; part != nil {
			pointers[i], structs = &itemError{err: part}, append(structs, itemError{err: part})
		}
	}
	return map[string]error{
		"a slice": sliceError(parts), "pointers": pointers, "structs": structs, "a map": byIndex, "a field": &fieldsError{Errs: parts},
		"Errors": &methodError{parts: parts}, "WrappedErrors": wrappedError{parts: parts, cause: parts[len(parts)-1]},
	}
}

func TestABatchIsJudgedLikeAJoinButProvesNothing(t *testing.T) {
	lost := syscall.ECONNRESET
	for name, c := range map[string]struct {
		parts []error
		want  retry.Verdict
	}{
		"all can pass":     {[]error{lost, nil, io.ErrUnexpectedEOF}, transient},
		"the longest hint": {[]error{status(429, "Retry-After", "3"), status(503, "Retry-After", "1")}, after(throttled, 3*s)},
		"all were refused": {[]error{status(429), retry.NotSent(errBoom)}, throttled},
		"one is unknown":   {[]error{errBoom, lost}, unknown},
		"one is marked":    {[]error{retry.Permanent(errBoom), retry.Transient(errBoom)}, permanent},
		"one is a batch":   {[]error{sliceError{nil, status(401)}, lost}, denied},
		"none has failed":  {[]error{nil, nil}, unknown},
	} {
		for kind, batch := range batchesOf(c.parts...) {
			verdicts{name + ", in " + kind: {batch, c.want}}.check(t)
		}
	}

	type Detailed struct {
		failed
		StatusCode int
		Errors     []error
	}
	verdicts{
		"a join with a part that succeeded": {joinError{parts: []error{nil, status(429)}}, throttled},
		"a wrapper of one error":            {wrappedError{parts: []error{status(429)}, cause: status(429)}, noEffect(throttled)},
		"a cause beside the parts":          {wrappedError{parts: []error{lost, lost}, cause: retry.Permanent(errBoom)}, permanent},
		"the details of one reply":          {Detailed{StatusCode: 400, Errors: []error{lost}}, permanent},
		"a method that panics":              {(*methodError)(nil), unknown},
	}.check(t)
}

func TestADoubtInsideABatchStopsEveryOp(t *testing.T) {
	p := retry.Policy{Clock: retrytest.NewClock()}
	uncertain := p.Do(t.Context(), retry.AtMostOnce(func(context.Context) error { return syscall.ECONNRESET }))
	for _, doubt := range []error{uncertain, status(503, "Outcome-Uncertain", "final")} {
		for kind, batch := range batchesOf(doubt, syscall.ECONNRESET) {
			err := p.Do(t.Context(), retry.Idempotent(func(context.Context) error { return batch }))
			assert.ErrorIs(t, err, retry.ErrUncertain, kind)
			assert.ErrorContains(t, err, "after 1 attempt", kind)
		}
	}
}

func TestHugeAndEndlessBatches(t *testing.T) {
	var lost error = syscall.ECONNRESET
	ring, hidden := sliceError{lost, nil}, sliceError{lost, nil}
	ring[1], hidden[1] = ring, hidden
	doubled := lost
	for range 64 {
		doubled = errors.Join(doubled, doubled)
	}
	assert.Equal(t, unknown, classify(ring))
	assert.Equal(t, unknown, classify(wrappedError{parts: []error{lost, lost}, cause: &itemError{err: hidden}}))
	assert.Equal(t, unknown, classify(doubled))
	assert.Equal(t, transient, classify(sliceError(slices.Repeat([]error{lost}, 100_000))))
}

type detailsError struct {
	failed
	status int
	Errors []error
}

func (e *detailsError) StatusCode() int { return e.status }

type finalError struct{ fieldsError }

func (finalError) Retryable() bool { return false }

func TestTheWholeSpeaksBeforeItsParts(t *testing.T) {
	assert.Equal(t, transient, classify(&detailsError{status: 503, Errors: []error{status(404)}}))
	assert.Equal(t, retry.ClassPermanent, classify(&detailsError{status: 400, Errors: []error{status(503)}}).Class)
	assert.Equal(t, retry.ClassUnknown, classify(finalError{fieldsError{Errs: []error{syscall.ECONNRESET}}}).Class)

	allButInvalid := retry.Policy{Classifier: retry.RetryIf(func(err error) bool { return !errors.As(err, new(sliceError)) })}
	assert.Equal(t, retry.ClassPermanent, allButInvalid.Classify(retry.Op{}, sliceError{io.EOF}).Class)
	assert.Equal(t, retry.ClassTransient, allButInvalid.Classify(retry.Op{}, mapError{1: io.EOF}).Class)
	assert.Equal(t, retry.ClassPermanent, allButInvalid.Classify(retry.Op{}, mapError{1: retry.Permanent(io.EOF)}).Class, "a marker outranks it")
}

func TestOddBatches(t *testing.T) {
	assert.Equal(t, transient, classify(mapError{1: (*itemError)(nil), 2: syscall.ECONNRESET}), "a nil pointer is no failure")

	var deep error = syscall.ECONNRESET
	for range 40 {
		first := &itemError{deep}
		deep = wrappedError{parts: []error{first, syscall.ECONNRESET}, cause: first}
	}
	assert.Equal(t, transient, classify(deep), "each cause is a part too")

	p := retry.Policy{Clock: retrytest.NewClock()}
	hidden := wrappedError{parts: []error{syscall.ECONNRESET, syscall.ECONNRESET}, cause: wrappedError{parts: []error{io.EOF, io.EOF}, cause: retry.ErrUncertain}}
	assert.ErrorContains(t, p.Do(t.Context(), retry.Idempotent(func(context.Context) error { return hidden })), "after 1 attempt")
}

type firstError struct {
	failed
	Errors []error
}

func (e firstError) Unwrap() error { return e.Errors[0] }

func TestTheFirstPartDoesNotSpeakForABatch(t *testing.T) {
	assert.Equal(t, transient, classify(firstError{Errors: []error{retry.NotSent(io.EOF), syscall.ECONNRESET}}))
}

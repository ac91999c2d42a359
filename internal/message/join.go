package message

import (
	"errors"
	"fmt"
	"io"
	"reflect"
)

var (
	joinType    = reflect.TypeOf(errors.Join(io.EOF))
	twoWrapType = reflect.TypeOf(fmt.Errorf("%w: %w", io.EOF, io.EOF))
)

// isJoin reports whether errors.Join made err, whose text is then only that of its parts.
func isJoin(err error) bool { return reflect.TypeOf(err) == joinType }

// partsOf returns the parts of any kind of join, and nil for another error.
func partsOf(err error) []error {
	if join, ok := err.(interface{ Unwrap() []error }); ok {
		return join.Unwrap()
	}
	return nil
}

// joined returns the parts and the type of the join that ends err's chain, if one does.
func (r *Reader) joined(err error) ([]error, reflect.Type) {
	if next := r.Chain.Next(err); next != nil {
		return r.joined(next)
	}
	if r.Call(err) != nil { // one with no failure, which unwraps to its reason
		return nil, nil
	}
	return partsOf(err), reflect.TypeOf(err)
}

// count returns how many failures err holds, through all its joins and calls.
func (r *Reader) count(err error) int {
	parts, join := r.joined(err)
	failures := 0
	for _, part := range parts {
		failures += r.count(part)
	}
	if join == twoWrapType { // as in "%w: %w", its parts tell of one failure
		failures -= len(parts) - 1
	}
	return max(failures, 1)
}

// lastFailure returns err or, if it ends in a join, the last part of that. It spares reading the whole join.
func (r *Reader) lastFailure(err error) error {
	if parts, _ := r.joined(err); len(parts) > 0 {
		return r.lastFailure(parts[len(parts)-1])
	}
	return err
}

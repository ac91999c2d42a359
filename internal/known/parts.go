package known

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
)

// Parts returns the errors that err itself holds, if it is a join or a batch, and
// otherwise nil. A nil among them stands for a part of the work that may have succeeded.
func Parts(err error) []error {
	if holdsOnlyText(err) {
		return nil
	}
	if join, ok := err.(interface{ Unwrap() []error }); ok {
		return join.Unwrap()
	}
	parts := batchIn(err)
	if parts == nil {
		return nil
	}
	if cause := errors.Unwrap(err); cause != nil && batchIn(cause) == nil && !isAmong(cause, parts) {
		parts = append(parts, cause)
	}
	return append(parts, nil) // a batch may list its failures only, as Sarama's does
}

func isAmong(err error, parts []error) bool {
	return err != nil && reflect.ValueOf(err).Comparable() && slices.Contains(parts, err)
}

// batchIn returns a copy of the errors in a batch: an error that holds others in a way that errors.Is does not
// know. It has an Errors or WrappedErrors method, is a slice or map of errors, or has one in a field named Errors or Errs.
// A field does not count in an error that unwraps to something else, which is then what matters.
//
//nolint:errorlint // one link at a time
func batchIn(err error) []error {
	switch err.(type) {
	case interface{ Unwrap() []error }, interface{ Retryable() bool }, interface{ IsRetryable() bool }: // the last two speak for the whole
		return nil
	case interface{ Errors() []error }, interface{ WrappedErrors() []error }:
		return readBatch(err)
	}
	t := reflect.TypeOf(err)
	if t == nil {
		return nil
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if holdsErrors(t) {
		return readBatch(err)
	}
	if t.Kind() != reflect.Struct || shapeOf(t).batch == "" {
		return nil
	}
	parts := readBatch(err)
	if _, wraps := err.(interface{ Unwrap() error }); wraps && (parts == nil || !isAmong(errors.Unwrap(err), parts)) {
		return nil
	}
	return parts
}

//nolint:errorlint // one link at a time
func readBatch(err error) (parts []error) {
	defer func() { _ = recover() }() // err is a nil pointer or its method has panicked, and parts is still nil

	var held reflect.Value
	switch e := err.(type) {
	case interface{ Errors() []error }:
		held = reflect.ValueOf(e.Errors())
	case interface{ WrappedErrors() []error }:
		held = reflect.ValueOf(e.WrappedErrors())
	default:
		v := valueOf(reflect.ValueOf(err))
		if v.shape != nil {
			v = v.field(v.shape.batch)
		}
		held = v.v
	}
	if held.Len() == 1 && errors.Unwrap(err) != nil { // a mere wrapper
		return nil
	}
	return errorsIn(held)
}

var errorType = reflect.TypeFor[error]()

func holdsErrors(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Slice:
		return t.Elem().Implements(errorType) || reflect.PointerTo(t.Elem()).Implements(errorType)
	case reflect.Map:
		return t.Elem().Implements(errorType)
	default:
		return false
	}
}

func errorsIn(held reflect.Value) (parts []error) {
	for _, item := range held.Seq2() {
		if !item.Type().Implements(errorType) {
			item = item.Addr()
		}
		if item.Kind() == reflect.Interface {
			item = item.Elem()
		}
		var part error
		if item.IsValid() && (item.Kind() != reflect.Pointer || !item.IsNil()) {
			part, _ = item.Interface().(error)
		}
		parts = append(parts, part)
	}
	return parts
}

const (
	maxLinks  = 1 << 15 // ends the walk along a chain that is a cycle
	maxErrors = 1 << 22 // ends it in a tree whose parts share their own parts, and so double at each level
)

// Readable returns err, unless to follow its chain and its parts would panic or never end.
// An error that names its type then takes its place, so that errors.Is stays safe.
func (c Chain) Readable(err error) error {
	if err == nil || c.ends(err) {
		return err
	}
	return fmt.Errorf("a %T whose chain of errors has a nil pointer, a cycle or millions of parts", err)
}

func (c Chain) ends(err error) (ends bool) {
	defer func() { _ = recover() }() // ends is still false
	room := maxErrors
	return c.endsWithin(err, maxLinks, &room)
}

func (c Chain) endsWithin(err error, links int, room *int) bool {
	var parts []error // of the first batch, and of a join at the end
	for err != nil {
		if links, *room = links-1, *room-1; links < 0 || *room < 0 {
			return false
		}
		next := c.Next(err) // even past a batch, since errors.Is goes there
		if _, join := err.(interface{ Unwrap() []error }); join && next == nil || !join && parts == nil {
			parts = append(parts, Parts(err)...)
		}
		err = next
	}
	*room -= len(parts)
	for _, part := range parts {
		if !c.endsWithin(part, links, room) {
			return false
		}
	}
	return true
}

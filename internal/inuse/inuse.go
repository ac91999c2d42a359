// Package inuse knows the values that still need the context they were made under,
// such as a response whose body is unread, and learns when they are gone.
package inuse

import (
	"context"
	"io"
	"reflect"
	"runtime"
	"sync/atomic"
	"time"
)

// Parts returns what of value is still in use: itself if it is a stream, a cursor or a
// transaction, and its Body if it is a struct whose Body is one of those.
func Parts(value any) (parts []reflect.Value) {
	v := reflect.ValueOf(value)
	if isOpen(v) {
		parts = append(parts, v)
	}
	if v = reflect.Indirect(v); v.Kind() != reflect.Struct {
		return parts
	}
	// The Body counts by itself, since a caller may keep it and drop the rest.
	if field, ok := v.Type().FieldByName("Body"); ok {
		if body, err := v.FieldByIndexErr(field.Index); err == nil && body.CanInterface() && isOpen(body) {
			parts = append(parts, body)
		}
	}
	return parts
}

func isOpen(v reflect.Value) bool {
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if !v.IsValid() || v.Type().Size() == 0 || v.Kind() == reflect.Pointer && v.IsNil() { // no size is http.NoBody
		return false
	}
	switch v.Interface().(type) {
	case io.Reader, io.Closer, interface{ Close() }, interface{ Close(context.Context) error }, // pgx's rows, MongoDB's cursor
		interface{ Rollback() error }, interface{ Rollback(context.Context) error },
		interface{ CloseSend() error }: // a gRPC stream
		return true
	}
	return false
}

// AfterLast calls release once all of parts are unreachable. It never does where that cannot
// be known: for a part with no pointer, or with one that the garbage collector does not free.
func AfterLast(parts []reflect.Value, release func()) {
	if inBubble() {
		return
	}
	var left atomic.Int64
	gone := func(release func()) {
		if left.Add(-1) == 0 {
			release()
		}
	}
	left.Store(1)
	defer func() { _ = recover() }() // AddCleanup refuses a pointer to C's memory
	for _, part := range parts {
		pointers := pointersIn(part)
		if len(pointers) == 0 {
			return
		}
		for _, p := range pointers {
			left.Add(1)
			runtime.AddCleanup(p, gone, release)
		}
	}
	gone(release)
}

// pointersIn returns the pointers that v holds directly, and so that each copy of it holds.
func pointersIn(v reflect.Value) (pointers []*byte) {
	switch kind := v.Kind(); {
	case kind == reflect.Pointer && !v.IsNil():
		return []*byte{(*byte)(v.UnsafePointer())}
	case kind == reflect.Interface:
		return pointersIn(v.Elem())
	case kind == reflect.Struct:
		for i := range v.NumField() {
			pointers = append(pointers, pointersIn(v.Field(i))...)
		}
	}
	return pointers
}

// inBubble reports whether the caller runs under testing/synctest, whose times have no monotonic
// reading. A cleanup runs outside the bubble, and would crash the test if it ended a context inside.
func inBubble() bool {
	now := time.Now()
	return now == now.Round(0) //nolint:staticcheck // Equal ignores the very difference
}

// Package inuse knows the values that still need the context they were made under,
// such as a response whose body is unread, and learns when they are gone.
package inuse

import (
	"context"
	"io"
	"reflect"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"weak"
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

// watched has each object that a Watch is waiting for.
var watched = claims{of: make(map[weak.Pointer[byte]]claim)}

type claims struct {
	mu sync.Mutex
	of map[weak.Pointer[byte]]claim
}

type claim struct {
	first   uint64 // the least serial
	watches int
}

// take reports whether object stands for the context with this serial. One that came with an earlier context, as
// one from a cache did, says nothing of this one. One from a nested call came with a later context.
func (c *claims) take(object weak.Pointer[byte], serial uint64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	held, ok := c.of[object]
	if ok && held.first < serial {
		return false
	}
	c.of[object] = claim{serial, held.watches + 1}
	return true
}

func (c *claims) drop(object weak.Pointer[byte]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if held := c.of[object]; held.watches > 1 {
		c.of[object] = claim{held.first, held.watches - 1}
	} else {
		delete(c.of, object)
	}
}

// Watch calls release, which ends ctx, once parts are unreachable, and so is user, the form in which
// ctx was handed out. Neither is enough alone: a caller may keep only what a part wraps, and
// a goroutine only the Done channel. If ctx ends first, Watch lets go of them all.
// Serial is greater for a context that was made later.
func Watch[U any](ctx context.Context, user *U, serial uint64, parts []reflect.Value, release func()) {
	if inBubble() {
		return
	}
	w := &watch{release: release}
	w.left.Store(1)
	cleanups := []runtime.Cleanup{runtime.AddCleanup(user, (*watch).gone, w)}
	var objects []weak.Pointer[byte]
	for _, part := range parts {
		pointers := pointersIn(part, false)
		if _, ends := ctx.Deadline(); len(pointers) == 0 && ends {
			pointers = pointersIn(part, true)
		}
		for _, p := range pointers {
			cleanup, ok := w.addCleanup(p)
			if !ok {
				continue
			}
			if object := weak.Make(p); watched.take(object, serial) {
				w.left.Add(1)
				cleanups, objects = append(cleanups, cleanup), append(objects, object)
			} else {
				cleanup.Stop()
			}
			runtime.KeepAlive(p)
		}
	}
	runtime.KeepAlive(user)

	context.AfterFunc(ctx, func() {
		for _, cleanup := range cleanups {
			cleanup.Stop()
		}
		for _, object := range objects {
			watched.drop(object)
		}
	})
}

type watch struct {
	left    atomic.Int64 // objects that are still reachable
	release func()
}

func (w *watch) gone() {
	if w.left.Add(-1) == 0 {
		w.release()
	}
}

func (w *watch) addCleanup(p *byte) (_ runtime.Cleanup, ok bool) {
	defer func() { _ = recover() }() // p points to C's memory
	return runtime.AddCleanup(p, (*watch).gone, w), true
}

// pointersIn returns the pointers and channels that v holds directly, and so that each copy of it holds.
// It leaves out contexts and, unless orDone, what may be their Done channels: a watch can reach
// those, and would wait for them until its context ends.
func pointersIn(v reflect.Value, orDone bool) (pointers []*byte) {
	switch kind := v.Kind(); {
	case !v.IsValid(), v.Type() == reflect.TypeFor[context.Context](), v.Type() == reflect.TypeFor[<-chan struct{}]() && !orDone:
	case (kind == reflect.Pointer || kind == reflect.Chan) && !v.IsNil():
		return []*byte{(*byte)(v.UnsafePointer())}
	case kind == reflect.Interface:
		return pointersIn(v.Elem(), orDone)
	case kind == reflect.Struct:
		for i := range v.NumField() {
			pointers = append(pointers, pointersIn(v.Field(i), orDone)...)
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

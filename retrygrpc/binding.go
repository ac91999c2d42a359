package retrygrpc

import (
	"context"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"weak"
)

// A binding ties a key in some context's metadata to the one request that it may go
// with to a target. It lasts as long as that metadata does, so it needs no bound, and an
// equal key in another context, such as another tenant's, has nothing to do with it.
type binding struct {
	mu     sync.Mutex
	digest string
	calls  int // that did, may or still can have an effect
}

// take reports whether the request with this digest may carry the key.
func (b *binding) take(digest string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.calls > 0 && b.digest != digest {
		return false
	}
	b.digest = digest
	b.calls++
	return true
}

// release undoes take, for a call that had no effect.
func (b *binding) release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.calls--
}

// spend lets no further request carry the key.
func (b *binding) spend() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.digest = ""
}

var bindings sync.Map // of bindingName to *binding

type bindingName struct {
	slot        weak.Pointer[string]
	key, target string
}

// bindingOf returns the binding of the key that is kept in slot. With no slot, it is a new one.
func bindingOf(slot *string, key, target string) *binding {
	if slot == nil {
		return new(binding)
	}
	name := bindingName{weak.Make(slot), key, target}
	b, found := bindings.LoadOrStore(name, new(binding))
	if !found {
		runtime.AddCleanup(slot, func(name bindingName) { bindings.Delete(name) }, name)
	}
	return b.(*binding)
}

// A metadataReader returns the values of one entry of a context's metadata.
type metadataReader func(ctx context.Context, name string) []string

// slotOf returns where ctx keeps this value of a metadata entry, or nil. That address is all
// that the contexts derived from ctx have in common, and package metadata gives out only copies.
func slotOf(ctx context.Context, read metadataReader, name, value string) *string {
	spy := &spyContext{Context: ctx}
	read(spy, name)
	return findSlot(reflect.ValueOf(spy.found), "", name, value)
}

// spyContext remembers the last value that was found in it.
type spyContext struct {
	context.Context //nolint:containedctx // it is a derived context
	found           any
}

func (c *spyContext) Value(key any) any {
	c.found = c.Context.Value(key)
	return c.found
}

// findSlot searches v, which holds maps from names to values, and lists of names and values in
// turn. Entry is the name that v belongs to, if that is known.
func findSlot(v reflect.Value, entry, name, value string) (slot *string) {
	switch kind := v.Kind(); {
	case kind == reflect.String && v.CanAddr() && v.String() == value && strings.EqualFold(entry, name):
		return (*string)(v.Addr().UnsafePointer())
	case kind == reflect.Struct:
		for i := 0; i < v.NumField() && slot == nil; i++ {
			slot = findSlot(v.Field(i), "", name, value)
		}
	case kind == reflect.Map:
		for entries := v.MapRange(); slot == nil && entries.Next(); {
			slot = findSlot(entries.Value(), entries.Key().String(), name, value)
		}
	case kind == reflect.Slice:
		for i := 0; i < v.Len() && slot == nil; i++ {
			if entry == "" && i%2 == 1 && v.Index(i).Kind() == reflect.String {
				slot = findSlot(v.Index(i), v.Index(i-1).String(), name, value)
			} else {
				slot = findSlot(v.Index(i), entry, name, value)
			}
		}
	}
	return slot
}

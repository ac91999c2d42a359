package canon

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"sync"

	jsonv2 "github.com/go-json-experiment/json"
)

// A shape is what a comparison needs to know about a type.
type shape struct {
	encodesItself bool
	fields        []field // of a struct
}

type field struct {
	name string
	role role
}

type role int

const (
	exported role = iota // or embedded, with fields that may be
	hidden               // unexported, so JSON does not have it
	private              // unexported, and left to the methods of a type that encodes itself
	ignored              // holds no data
)

var shapes sync.Map // of reflect.Type to *shape

func shapeOf(t reflect.Type) *shape {
	if known, ok := shapes.Load(t); ok {
		return known.(*shape) //nolint:forcetypeassert // nothing else is stored
	}
	s := &shape{encodesItself: t.Kind() != reflect.Pointer && hasEncoder(t)}
	if t.Kind() == reflect.Struct {
		// A method that comes from an embedded field knows nothing of the other fields.
		unexported, fields := hidden, slices.Collect(t.Fields())
		if s.encodesItself && !slices.ContainsFunc(fields, func(f reflect.StructField) bool { return f.Anonymous && hasEncoder(f.Type) }) {
			unexported = private
		}
		for _, f := range fields {
			s.fields = append(s.fields, field{f.Name, roleOf(t, f, unexported)})
		}
	}
	shapes.Store(t, s)
	return s
}

func roleOf(in reflect.Type, f reflect.StructField, unexported role) role {
	_, protobuf := reflect.PointerTo(in).MethodByName("ProtoReflect")
	switch {
	case f.Tag.Get("json") == "-", slices.Contains(locks, f.Type), protobuf && (f.Name == "state" || f.Name == "sizeCache"):
		return ignored
	case f.IsExported(), f.Anonymous && pointee(f.Type).Kind() == reflect.Struct && unexported == hidden:
		return exported
	}
	return unexported
}

var locks = []reflect.Type{
	reflect.TypeFor[sync.Mutex](), reflect.TypeFor[sync.RWMutex](), reflect.TypeFor[sync.Once](),
	reflect.TypeFor[*sync.Mutex](), reflect.TypeFor[*sync.RWMutex](),
}

func hasEncoder(t reflect.Type) bool {
	switch reflect.Zero(reflect.PointerTo(pointee(t))).Interface().(type) {
	case json.Marshaler, jsonv2.MarshalerTo, encoding.TextMarshaler, encoding.TextAppender:
		return true
	}
	return false
}

func pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

package known

import (
	"net/http"
	"reflect"
	"slices"
	"sync"
)

// value reads an error of a type that we cannot import, or one of its fields.
// Whatever is missing, nil or of another kind reads as zero.
type value struct {
	v     reflect.Value
	shape *shape // nil unless v is a struct
}

// shape is what reflection finds in a struct type. It is found once.
type shape struct {
	name     string
	hidden   []string                        // the names of the fields that are not exported
	fields   map[string]*reflect.StructField // the exported ones, those of embedded structs included
	response string                          // the field that holds an HTTP response, or ""
	batch    string                          // the field that holds the errors of a batch, or ""

	chooseFinder sync.Once
	findReply    func(value) Reply
}

func (s *shape) named(name string) bool { return s != nil && s.name == name }

func (s *shape) has(field string) bool { return s != nil && s.fields[field] != nil }

func (s *shape) hides(field string) bool { return s != nil && slices.Contains(s.hidden, field) }

// hasA reports whether s has this field, and it is a T.
func hasA[T any](s *shape, field string) bool {
	return s.has(field) && s.fields[field].Type == reflect.TypeFor[T]()
}

var shapes sync.Map // of reflect.Type to *shape

func shapeOf(t reflect.Type) *shape {
	if s, ok := shapes.Load(t); ok {
		return s.(*shape)
	}
	s := &shape{name: t.Name(), fields: map[string]*reflect.StructField{}}
	for _, f := range reflect.VisibleFields(t) {
		if !f.IsExported() {
			s.hidden = append(s.hidden, f.Name)
			continue
		}
		s.fields[f.Name] = &f
		if s.response == "" && holdsResponse(f) {
			s.response = f.Name
		}
		if (f.Name == "Errors" || f.Name == "Errs") && holdsErrors(f.Type) {
			s.batch = f.Name
		}
	}
	if hasReplyFields(s) {
		s.batch = "" // they are the details of one reply
	}
	shapes.Store(t, s)
	return s
}

// holdsResponse is true of an *http.Response, and of an SDK's own form of one.
func holdsResponse(f reflect.StructField) bool {
	return f.Type == reflect.TypeFor[*http.Response]() || f.Name == "Response" || f.Name == "LastResponse"
}

func valueOf(v reflect.Value) value {
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if v.Kind() == reflect.Pointer {
		v = v.Elem()
	}
	if v.Kind() != reflect.Struct {
		return value{v: v}
	}
	return value{v, shapeOf(v.Type())}
}

func (v value) field(name string) value {
	if v.shape == nil {
		return value{}
	}
	described := v.shape.fields[name]
	if described == nil {
		return value{}
	}
	f, _ := v.v.FieldByIndexErr(described.Index) // zero past a nil embedded pointer
	return valueOf(f)
}

func (v value) response() value {
	if v.shape == nil {
		return value{}
	}
	return v.field(v.shape.response)
}

// address returns the pointer that led to v.
func (v value) address() value {
	if !v.v.CanAddr() {
		return value{}
	}
	return value{v: v.v.Addr()}
}

// result calls a method that takes nothing and returns one thing. Look the method up by a
// constant name: any other makes the linker keep every exported method of the program.
func result(method reflect.Value) value {
	if !method.IsValid() || method.Type().NumIn() != 0 || method.Type().NumOut() != 1 {
		return value{}
	}
	return valueOf(method.Call(nil)[0])
}

// items visits the elements of a slice.
func (v value) items(yield func(value) bool) {
	if v.v.Kind() != reflect.Slice {
		return
	}
	for i := range v.v.Len() {
		if !yield(valueOf(v.v.Index(i))) {
			return
		}
	}
}

func (v value) number() int {
	switch {
	case v.v.CanInt():
		return int(v.v.Int())
	case v.v.CanUint():
		return int(min(v.v.Uint(), 1<<31-1))
	}
	return 0
}

func (v value) string() string {
	if v.v.Kind() != reflect.String {
		return ""
	}
	return v.v.String()
}

// as returns v if it is a T.
func as[T any](v value) (t T, ok bool) {
	if !v.v.IsValid() || !v.v.CanInterface() {
		return t, false
	}
	return reflect.TypeAssert[T](v.v)
}

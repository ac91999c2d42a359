package canon

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
)

// A loss is a part of a value that its JSON does not give back.
type loss struct {
	path string // from the whole value, such as .Lines[2].cents
	why  string
}

func (l *loss) Error() string {
	return fmt.Sprintf("would lose data as JSON: %s %s", cmp.Or(l.path, "it"), l.why)
}

func (l *loss) within(step string) *loss {
	if l != nil {
		l.path = step + l.path
	}
	return l
}

func lostIf(lost bool) *loss {
	if lost {
		return &loss{why: "does not come back the same"}
	}
	return nil
}

// A comparison finds what a value had and its decoded copy lacks. Nil and empty
// are the same to it.
type comparison struct {
	// alone means that there is no copy, and the value stands in for it. Then only
	// unexported data counts.
	alone bool

	// visited is set inside a type that encodes itself. Such a type may give a number
	// back in another form, as 10e1 for 100, and its parts may form a cycle.
	visited map[visit]bool
}

type visit struct {
	address uintptr
	typ     reflect.Type
}

func (c *comparison) values(had, got reflect.Value) *loss {
	switch t := had.Type(); {
	case t == reflect.TypeFor[json.RawMessage]():
		return lostIf(!had.IsNil() && !bytes.Equal(had.Bytes(), got.Bytes())) // nil is null
	case t == reflect.TypeFor[json.Number]():
		return nil // its digits are written as they are
	case shapeOf(t).encodesItself && had.CanInterface():
		return c.selfEncoded(had, got)
	}
	return c.parts(had, got)
}

func (c *comparison) parts(had, got reflect.Value) *loss {
	switch had.Kind() { //nolint:exhaustive // the other kinds have no parts
	case reflect.Struct:
		return c.fields(had, got)
	case reflect.Interface:
		return c.dynamic(had, got)
	case reflect.Pointer:
		if had.IsNil() || c.again(had) {
			return nil
		}
		if got.IsNil() {
			got = reflect.New(had.Type().Elem())
		}
		return c.values(had.Elem(), got.Elem())
	case reflect.Slice, reflect.Array:
		return c.elements(had, got)
	case reflect.Map:
		return c.entries(had, got)
	case reflect.String:
		return lostIf(had.String() != got.String() && (c.visited == nil || had.Len() > 0))
	case reflect.Func, reflect.Chan, reflect.UnsafePointer:
		return lostIf(vanished(had, got))
	}
	if c.visited != nil {
		return lostIf(vanished(had, got))
	}
	return lostIf(!had.Equal(got))
}

// again reports whether a pointer or a map has been compared already.
func (c *comparison) again(v reflect.Value) bool {
	if c.visited == nil {
		return false // the encoder has refused any cycle
	}
	key := visit{v.Pointer(), v.Type()}
	seen := c.visited[key]
	c.visited[key] = true
	return seen
}

func (c *comparison) elements(had, got reflect.Value) *loss {
	switch {
	case had.Len() != got.Len():
		return lostIf(c.visited == nil || vanished(had, got))
	case had.Type() == reflect.TypeFor[[]byte]():
		return lostIf(!bytes.Equal(had.Bytes(), got.Bytes()))
	}
	for i := range had.Len() {
		if lost := c.values(had.Index(i), got.Index(i)); lost != nil {
			return lost.within(fmt.Sprintf("[%d]", i))
		}
	}
	return nil
}

func (c *comparison) entries(had, got reflect.Value) *loss {
	if had.Len() != got.Len() {
		return lostIf(c.visited == nil || vanished(had, got))
	}
	if c.again(had) {
		return nil
	}
	for key, value := range had.Seq2() {
		var lost *loss
		if back := got.MapIndex(key); back.IsValid() {
			lost = c.values(value, back)
		} else if c.visited == nil { // a key such as a time comes back equal, but not identical
			lost = survives(value)
		}
		if lost != nil {
			return lost.within("[…]") // a key is data
		}
	}
	return nil
}

func (c *comparison) fields(had, got reflect.Value) *loss {
	for i, field := range shapeOf(had.Type()).fields {
		var lost *loss
		switch mine, back := had.Field(i), got.Field(i); {
		case field.role == ignored:
		case field.role == exported:
			lost = c.values(mine, back)
		case field.role == private: // only text is sure to have one form
			lost = lostIf(mine.Kind() == reflect.String && mine.Len() > 0 && back.Len() > 0 && mine.String() != back.String())
		case vanished(mine, back) || c.alone && !isEmpty(mine):
			lost = &loss{why: `is unexported; export it, or tag it json:"-" if it need not be kept`}
		}
		if lost != nil {
			return lost.within("." + field.name)
		}
	}
	return nil
}

// dynamic compares interfaces. What one holds comes back as maps, slices and
// scalars, so it is only asked whether all of it was written.
func (c *comparison) dynamic(had, got reflect.Value) *loss {
	switch {
	case had.IsNil():
		return nil
	case got.IsNil(), c.visited != nil:
		// Only null may come back as nil, and a cycle must not be followed.
		if text, err := marshal(had.Interface()); err != nil || got.IsNil() {
			return lostIf(got.IsNil() && string(bytes.Trim(text, space)) != "null")
		}
	}
	if !c.alone && had.Elem().Type() == got.Elem().Type() {
		return c.values(had.Elem(), got.Elem())
	}
	return survives(had.Elem())
}

// survives checks a value that has no copy. A struct gets one, if it decodes as its own type.
func survives(had reflect.Value) *loss {
	if reflect.Indirect(had).Kind() == reflect.Struct {
		got := reflect.New(had.Type())
		if text, err := marshal(had.Interface()); err == nil && Decode(text, got.Interface()) == nil {
			return new(comparison).values(had, got.Elem())
		}
	}
	return (&comparison{alone: true}).values(had, had)
}

// selfEncoded compares values of a type with its own way to be encoded. That has
// a say in what counts as the same, but may not drop a field or garble a text.
func (c *comparison) selfEncoded(had, got reflect.Value) *loss {
	switch {
	case c.alone || saysEqual(had, got):
		return nil
	case c.visited != nil || !slices.Contains([]reflect.Kind{reflect.Struct, reflect.Slice, reflect.Array, reflect.Map}, had.Kind()):
		return c.parts(had, got)
	case reflect.DeepEqual(had.Interface(), got.Interface()):
		return nil
	case !encodedAlike(had, got):
		return lostIf(true)
	case had.Kind() != reflect.Struct:
		return nil // such as a set, which comes back sorted
	}
	return (&comparison{visited: map[visit]bool{}}).parts(had, got)
}

// saysEqual asks a method like that of time.Time.
func saysEqual(had, got reflect.Value) bool {
	method := pointerTo(had).MethodByName("Equal")
	if !method.IsValid() || method.Type().NumIn() != 1 || method.Type().NumOut() != 1 || method.Type().Out(0).Kind() != reflect.Bool {
		return false
	}
	for _, other := range []reflect.Value{got, pointerTo(got)} {
		if method.Type().In(0) == other.Type() {
			return method.Call([]reflect.Value{other})[0].Bool()
		}
	}
	return false
}

func encodedAlike(had, got reflect.Value) bool {
	first, err := marshal(pointerTo(had).Interface())
	if err != nil {
		return false
	}
	second, err := marshal(pointerTo(got).Interface())
	return err == nil && sameJSON(first, second)
}

func pointerTo(v reflect.Value) reflect.Value {
	if v.CanAddr() {
		return v.Addr()
	}
	pointer := reflect.New(v.Type())
	pointer.Elem().Set(v)
	return pointer
}

func vanished(had, got reflect.Value) bool { return !isEmpty(had) && isEmpty(got) }

func isEmpty(v reflect.Value) bool {
	return v.IsZero() || (v.Kind() == reflect.Slice || v.Kind() == reflect.Map) && v.Len() == 0
}

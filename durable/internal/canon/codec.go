package canon

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// Encode returns value as JSON, by the rules of encoding/json, except that it
// escapes no HTML and keeps every byte of a [json.RawMessage]. It returns an error
// unless [Decode] would give all of value's data back. The error completes a
// sentence such as "the payload ...", and quotes none of the data of its own accord.
//
// Encode and Decode call the value's own methods, and let their panics through.
func Encode[T any](value T) ([]byte, error) {
	text, err := marshal(&value)
	if err != nil {
		return nil, fmt.Errorf("cannot be encoded: %w", err)
	}
	var back T
	if err := Decode(text, &back); err != nil {
		return nil, fmt.Errorf("does not decode from its own JSON: %w", err)
	}
	if lost := new(comparison).values(reflect.ValueOf(&value).Elem(), reflect.ValueOf(&back).Elem()); lost != nil {
		return nil, lost
	}
	return text, nil
}

// Decode reads what [Encode] or encoding/json wrote into a pointer. A field that
// the type lacks is an error, unless the value's own methods write it again, as they
// may a total. A number in an interface is a float64 where that is exact, and
// otherwise a [json.Number].
func Decode(text []byte, into any) error {
	err := unmarshal(text, into, true)
	if err == nil {
		return nil
	}
	reflect.ValueOf(into).Elem().SetZero()
	if unmarshal(text, into, false) == nil {
		if again, failed := marshal(into); failed == nil && sameJSON(text, again) {
			return nil
		}
	}
	return err
}

func sameJSON(a, b []byte) bool {
	if bytes.Equal(a, b) {
		return true
	}
	digest, err := Digest(a)
	return err == nil && Matches(digest, b)
}

func unmarshal(text []byte, into any, refuseUnknown bool) error {
	raw := jsonv2.UnmarshalFromFunc(func(decoder *jsontext.Decoder, raw *json.RawMessage) error {
		value, err := decoder.ReadValue()
		if err != nil {
			return err
		}
		// Encode writes no space, so any beside the value is the message's own.
		end := int(decoder.InputOffset())
		start := len(bytes.TrimRight(text[:end-len(value)], space))
		end = len(text) - len(bytes.TrimLeft(text[end:], space))
		*raw = bytes.Clone(text[start:end])
		return nil
	})
	return jsonv2.Unmarshal(text, into, options, jsonv2.RejectUnknownMembers(refuseUnknown), jsonv2.WithUnmarshalers(jsonv2.JoinUnmarshalers(raw, readNumbers)))
}

const space = " \t\r\n"

var (
	options = jsonv2.JoinOptions(
		jsonv1.DefaultOptionsV1(),
		jsontext.EscapeForHTML(false), jsontext.EscapeForJS(false),
		jsontext.AllowInvalidUTF8(false), // replacing it would merge different values
	)

	writeNumber = jsonv2.MarshalToFunc(func(encoder *jsontext.Encoder, n json.Number) error {
		return jsonv1.Number(n).MarshalJSONTo(encoder)
	})

	readNumbers = jsonv2.JoinUnmarshalers(
		jsonv2.UnmarshalFromFunc(func(decoder *jsontext.Decoder, n *json.Number) error {
			return (*jsonv1.Number)(n).UnmarshalJSONFrom(decoder)
		}),
		jsonv2.UnmarshalFromFunc(func(decoder *jsontext.Decoder, into *any) error {
			if decoder.PeekKind() != '0' {
				return errors.ErrUnsupported // which asks for the usual
			}
			number, err := decoder.ReadValue()
			if err == nil {
				*into = floatOrNumber(number)
			}
			return err
		}),
	)
)

func marshal(value any) ([]byte, error) {
	// The encoder would respace a raw message, so it gets a one-byte stand-in for each.
	type splice struct {
		at  int
		raw json.RawMessage
	}
	var splices []splice
	standIn := jsonv2.MarshalToFunc(func(encoder *jsontext.Encoder, raw json.RawMessage) error {
		if raw == nil {
			return encoder.WriteToken(jsontext.Null)
		}
		if err := new(jsontext.Value(bytes.Clone(raw))).Compact(jsontext.AllowInvalidUTF8(false)); err != nil {
			return err
		}
		err := encoder.WriteToken(jsontext.Int(0))
		splices = append(splices, splice{int(encoder.OutputOffset()) - 1, raw})
		return err
	})
	text, err := jsonv2.Marshal(value, options, jsonv2.WithMarshalers(jsonv2.JoinMarshalers(standIn, writeNumber)))
	if err != nil || splices == nil {
		return text, err
	}
	var whole []byte
	copied := 0
	for _, s := range splices {
		whole = append(append(whole, text[copied:s.at]...), s.raw...)
		copied = s.at + 1
	}
	return append(whole, text[copied:]...), nil
}

// floatOrNumber returns a float64 if that would be written with the same value
// again and, where it is whole, converts to the same integer.
func floatOrNumber(number []byte) any {
	f, err := strconv.ParseFloat(string(number), 64)
	exact := appendExact(nil, number)
	writtenAs := func(format byte, precision int) bool {
		return bytes.Equal(exact, appendExact(nil, strconv.AppendFloat(nil, f, format, precision, 64)))
	}
	roundsIntegers := math.Abs(f) >= 1<<53 && math.Abs(f) <= 1<<64
	if err == nil && writtenAs('e', -1) && (!roundsIntegers || writtenAs('f', 0)) {
		return f
	}
	return json.Number(number)
}

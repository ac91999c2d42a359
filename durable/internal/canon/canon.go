// Package canon stores values as JSON that comes back the same, and says when two
// JSON texts are the same payload.
package canon

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// Digest returns the SHA-256 of text's canonical form. That is RFC 8785, except
// that every number keeps its exact value: the RFC would merge 64-bit identifiers,
// and amounts that differ in a late digit. Duplicate names and invalid UTF-8 are
// errors. Digests are stored, so the form must never change.
func Digest(text []byte) ([]byte, error) {
	value := jsontext.Value(text).Clone()
	if err := value.Canonicalize(jsontext.CanonicalizeRawInts(false), jsontext.CanonicalizeRawFloats(false)); err != nil {
		return nil, err
	}
	// No JSON starts like this, so no Digest is any text's RoundedDigest.
	form := append(make([]byte, 0, len(value)+16), "exact:"...)
	copied := 0
	for decoder := jsontext.NewDecoder(bytes.NewBuffer(value)); ; {
		if decoder.PeekKind() == '0' {
			number, _ := decoder.ReadValue() // the text is valid
			end := int(decoder.InputOffset())
			form = appendExact(append(form, value[copied:end-len(number)]...), number)
			copied = end
		} else if _, err := decoder.ReadToken(); errors.Is(err, io.EOF) {
			sum := sha256.Sum256(append(form, value[copied:]...))
			return sum[:], nil
		} else if err != nil {
			return nil, err
		}
	}
}

// RoundedDigest is the digest that schema versions 1 and 2 stored. In it a number
// with a fraction or an exponent counts as the nearest float64. It never equals a
// [Digest], so a text may be compared with a stored digest by both.
func RoundedDigest(text []byte) ([]byte, error) {
	value := jsontext.Value(text).Clone()
	if err := value.Canonicalize(jsontext.CanonicalizeRawInts(false)); err != nil {
		return nil, err
	}
	sum := sha256.Sum256(value)
	return sum[:], nil
}

// Matches reports whether a stored digest, of any schema version, is that of text.
func Matches(stored, text []byte) bool {
	if exact, err := Digest(text); err != nil || bytes.Equal(exact, stored) {
		return err == nil
	}
	rounded, err := RoundedDigest(text)
	return err == nil && bytes.Equal(rounded, stored)
}

// appendExact appends the one spelling of a JSON number's value: its significant
// digits, and then the power of ten unless that is zero. 1.50 is 15e-1.
func appendExact(form, number []byte) []byte {
	digits, negative := bytes.CutPrefix(number, []byte("-"))
	var power int64
	var tooLarge error
	if e := bytes.IndexAny(digits, "eE"); e >= 0 {
		power, tooLarge = strconv.ParseInt(string(digits[e+1:]), 10, 32)
		digits = digits[:e]
	}
	if whole, fraction, found := bytes.Cut(digits, []byte(".")); found {
		digits = append(bytes.Clone(whole), fraction...)
		power -= int64(len(fraction))
	}
	digits = bytes.TrimLeft(digits, "0")
	significant := bytes.TrimRight(digits, "0")
	power += int64(len(digits) - len(significant))

	switch {
	case len(significant) == 0:
		return append(form, '0')
	case tooLarge != nil:
		return append(form, number...)
	case negative:
		form = append(form, '-')
	}
	if form = append(form, significant...); power != 0 {
		form = strconv.AppendInt(append(form, 'e'), power, 10)
	}
	return form
}

package canon

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// MaxDepth is how deep a new payload may nest. Digest costs up to the size of a
// text times its depth.
const MaxDepth = 100

var (
	errTooDeep    = fmt.Errorf("its JSON is nested more than %d deep", MaxDepth)
	errOutOfRange = errors.New("its JSON has a number that is beyond the range of a float64, and is not written as an integer")
)

// CheckLimits returns an error for JSON whose digest would be slow to compute, or
// whose [RoundedDigest] a very different payload has. Text that is not JSON passes. It reads
// text once.
//
// The limits are for new payloads. Stored ones may be past them.
func CheckLimits(text []byte) error {
	var fault error
	decoder := jsontext.NewDecoder(bytes.NewBuffer(text))
	for {
		var err error
		if decoder.PeekKind() == '0' {
			var number jsontext.Value
			if number, err = decoder.ReadValue(); err == nil && !inRange(number) {
				fault = errOutOfRange
			}
		} else {
			_, err = decoder.ReadToken()
		}
		switch depth := decoder.StackDepth(); {
		case err != nil:
			return nil //nolint:nilerr // it is not JSON
		case depth > MaxDepth:
			fault = errTooDeep
		case depth == 0:
			if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
				return nil // more follows, so it is not one JSON value
			}
			return fault
		}
	}
}

// inRange reports whether a float64 keeps a number's magnitude.
func inRange(number []byte) bool {
	if !bytes.ContainsAny(number, ".eE") {
		return true // an integer keeps its digits
	}
	value, err := strconv.ParseFloat(string(number), 64)
	if err != nil || value != 0 {
		return err == nil
	}
	digits, _, _ := bytes.Cut(bytes.ToLower(number), []byte("e"))
	return !bytes.ContainsAny(digits, "123456789")
}

// Package canon says when two JSON texts are the same payload.
package canon

import (
	"crypto/sha256"

	"github.com/go-json-experiment/json/jsontext"
)

// Digest returns the SHA-256 of text's canonical form. That is RFC 8785, except
// that integers keep all their digits: the RFC would merge 64-bit identifiers.
// Duplicate names and invalid UTF-8 are errors. Digests are stored, so the form
// must never change.
func Digest(text []byte) ([]byte, error) {
	value := jsontext.Value(text).Clone()
	if err := value.Canonicalize(jsontext.CanonicalizeRawInts(false)); err != nil {
		return nil, err
	}
	sum := sha256.Sum256(value)
	return sum[:], nil
}

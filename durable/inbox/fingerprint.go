package inbox

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"mime"
	"net/url"
)

// Fingerprints are stored, so nothing in this file may change what one is.

// jsonDigest is canon.Digest, or the one that earlier schemas stored.
type jsonDigest func(text []byte) ([]byte, error)

func callFingerprint(ofJSON jsonDigest, c Call) []byte {
	return digest([]byte("call"), []byte(c.Action), payloadDigest(ofJSON, "", c.Payload))
}

func requestFingerprint(ofJSON jsonDigest, method string, target *url.URL, contentType string, body []byte) []byte {
	return digest([]byte("http"), []byte(method), []byte(target.EscapedPath()), sortedForm(target.RawQuery), payloadDigest(ofJSON, contentType, body))
}

// payloadDigest leaves out what a client may write differently when it builds
// the same request again. JSON is known by its look, since it is often mislabelled.
func payloadDigest(ofJSON jsonDigest, contentType string, body []byte) []byte {
	if sum, err := ofJSON(withoutBOM(body)); err == nil {
		return digest([]byte("json"), sum)
	}
	mediaType, parameters, _ := mime.ParseMediaType(contentType) // a bad one means plain bytes
	switch boundary := parameters["boundary"]; {
	case mediaType == "application/x-www-form-urlencoded":
		return digest([]byte("form"), sortedForm(string(body)))
	case mediaType == "multipart/form-data" && boundary != "":
		return digest([]byte("multipart"), digest(bytes.Split(body, []byte("--"+boundary))...))
	}
	return digest([]byte("bytes"), body)
}

func withoutBOM(body []byte) []byte { return bytes.TrimPrefix(body, []byte("\uFEFF")) }

// sortedForm orders a query by name. The values of one name keep their order.
func sortedForm(query string) []byte {
	if values, err := url.ParseQuery(query); err == nil {
		query = values.Encode()
	}
	return []byte(query)
}

// digest hashes each part after its length, so that no two lists run together.
func digest(parts ...[]byte) []byte {
	hash := sha256.New()
	var length [8]byte
	for _, part := range parts {
		binary.BigEndian.PutUint64(length[:], uint64(len(part)))
		hash.Write(length[:])
		hash.Write(part)
	}
	return hash.Sum(nil)
}

package known

import (
	"errors"
	"io/fs"
	"net/http"
	"slices"
	"strings"
)

// missEndings end the errors with which caches, databases and file systems say that there is no such thing.
var missEndings = []string{
	"cache miss", "not found", "does not exist", "no such file or directory",
	"no rows in result set", "no documents in result", "redis: nil",
}

// IsMiss reports whether an error with this text is a lookup that found nothing.
// That is an answer, so it needs no advice on how to retry it.
func IsMiss(text string) bool {
	text = strings.ToLower(text)
	return slices.ContainsFunc(missEndings, func(ending string) bool { return strings.HasSuffix(text, ending) })
}

// IsMiss reports whether err is a lookup that found nothing: by its status, its gRPC or AWS code, or
// the text of its last link. A failure that can pass, such as a dial of a missing socket, is none.
func (c Chain) IsMiss(err error) (miss bool) {
	defer func() { _ = recover() }() // a method of err has panicked, and miss is still false

	f, links := c.LookUp(err), c.appendLinks(nil, err)
	switch code := c.grpcCode(err); {
	case len(links) == 0, f.Kind.canPass(), f.Kind == Denied:
		return false
	case slices.ContainsFunc(links, isAWSMiss):
		return true
	case f.Status != 0:
		return f.Status == http.StatusNotFound || f.Status == http.StatusGone
	case code != 0:
		return code == grpcNotFound
	}
	last := links[len(links)-1]
	return IsMiss(last.text) || last.text != "" && errors.Is(last.err, fs.ErrNotExist) // Windows has other words
}

// isAWSMiss is for the many services that send such a code with a 400.
func isAWSMiss(l link) bool {
	e, ok := l.err.(awsCoded)
	return ok && (strings.HasPrefix(e.ErrorCode(), "NoSuch") || strings.Contains(e.ErrorCode(), "NotFound"))
}

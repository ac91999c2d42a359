package inbox

import (
	"net/http"
	"strings"
)

// maxHeaderValues keeps a stored header well within what url.ParseQuery will read back.
const maxHeaderValues = 1000

// notReplayed are the headers that belong to one exchange, and not to its outcome.
var notReplayed = map[string]bool{
	"Set-Cookie": true, "Date": true, "Content-Length": true,
	"Connection": true, "Keep-Alive": true, "Trailer": true, "Transfer-Encoding": true, "Upgrade": true,
}

// toStore returns what is kept of a response. Past the limit it omits the body
// and the headers that describe it, and then, if it must, the other headers too.
func (in *Inbox) toStore(whole Response) (kept Response, omitted bool) {
	kept = Response{Status: whole.Status, Header: http.Header{}, Body: whole.Body}
	for name, values := range whole.Header {
		name = http.CanonicalHeaderKey(name)
		if !notReplayed[http.CanonicalHeaderKey(strings.TrimPrefix(name, http.TrailerPrefix))] {
			kept.Header[name] = append(kept.Header[name], values...)
		}
	}
	if in.fits(kept) {
		return kept, false
	}
	kept.Body = nil
	for name := range kept.Header {
		if strings.HasPrefix(name, "Content-") && name != "Content-Location" {
			delete(kept.Header, name)
		}
	}
	if !in.fits(kept) {
		kept.Header = nil
	}
	return kept, true
}

func (in *Inbox) fits(r Response) bool {
	size, count := len(r.Body), 0
	for name, values := range r.Header {
		for _, value := range values {
			size, count = size+len(name)+len(value), count+1
		}
	}
	return size <= in.cfg.MaxResponse && count <= maxHeaderValues
}

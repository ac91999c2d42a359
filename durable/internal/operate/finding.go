package operate

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"mime"
	"net/http"
	"strings"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/inbox"
)

// KeyChoices returns what an inbox key allows.
func KeyChoices(r inbox.Record) []Choice {
	if r.State != inbox.Uncertain {
		return nil
	}
	return []Choice{
		{Happened, "It happened", "It becomes completed, for good. Its repeats get the response that you give, which cannot be corrected."},
		{NotHappened, "It did not happen", "Its next request runs. Make sure first that the old handler, and all that it sent, can no longer act, or its work may happen twice."},
	}
}

// Finding is [Order] for an inbox key.
type Finding struct {
	Choice   string
	Revision int64
	Why      string

	// The response that repeats get, which counts only with Happened. Empty is 200, no body, and JSON.
	Status, Body, ContentType string
}

// Check is [Order.Check] for a key.
func (f Finding) Check(r inbox.Record) (question string, _ error) {
	if r.Revision != f.Revision {
		return "", moved(inbox.ErrChanged, r.Revision, f.Revision, string(r.State))
	}
	for _, c := range KeyChoices(r) {
		if c.Name == f.Choice {
			question = about(r.Key, r.Action, r.Account, string(r.State), c)
		}
	}
	_, _, fault := f.read()
	_, err := Reason(f.Why)
	return question, cmp.Or(fault, err)
}

// read checks what it can, because a stored response cannot be corrected.
func (f Finding) read() (_ retry.Effect, response inbox.Response, _ error) {
	status, err := Number(cmp.Or(f.Status, "200"))
	switch {
	case f.Choice == NotHappened:
		return retry.EffectNone, response, nil
	case f.Choice != Happened:
		return 0, response, Invalid("say whether it happened")
	case err != nil, status < http.StatusOK, status >= http.StatusBadRequest:
		return 0, response, Invalid("Finding.Status must be a number from 200 to 399")
	}
	if response.Status = int(status); f.Body == "" {
		return retry.EffectApplied, response, nil
	}
	contentType := cmp.Or(f.ContentType, "application/json")
	mediaType, _, err := mime.ParseMediaType(contentType)
	if err != nil {
		return 0, response, Invalid("Finding.ContentType: %v", err)
	}
	if strings.HasSuffix(mediaType, "json") {
		f.Body = strings.TrimPrefix(f.Body, "\ufeff") // from a file that Windows saved
		if err := json.Unmarshal([]byte(f.Body), new(json.RawMessage)); err != nil {
			return 0, response, Invalid("Finding.Body is not JSON (%v); correct it, or give Finding.ContentType", err)
		}
	}
	response.Header, response.Body = http.Header{"Content-Type": {contentType}}, []byte(f.Body)
	return retry.EffectApplied, response, nil
}

// Record stores f on r, in an operator's name.
func (f Finding) Record(ctx context.Context, box *inbox.Inbox, r inbox.Record, by string) (inbox.Record, error) {
	if _, err := f.Check(r); err != nil {
		return r, err
	}
	effect, response, _ := f.read() // Check has read it
	return box.Resolve(ctx, inbox.Change{Account: r.Account, Key: r.Key, Revision: r.Revision, By: by, Why: strings.TrimSpace(f.Why)}, effect, response)
}

// Recorded reports whether r is as that operator leaves it with f.
func (f Finding) Recorded(r inbox.Record, by string) bool {
	effect, response, err := f.read()
	if err != nil || len(r.History) == 0 || r.Revision <= f.Revision {
		return false
	}
	switch e := r.History[len(r.History)-1]; {
	case e.By != by, e.Why != strings.TrimSpace(f.Why):
		return false
	case effect == retry.EffectNone:
		return e.State == inbox.Released
	default:
		return e.State == inbox.Completed && r.Response.Status == response.Status && bytes.Equal(r.Response.Body, response.Body)
	}
}

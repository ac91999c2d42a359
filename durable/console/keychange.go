package console

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/inbox"
	"github.com/retry/retry/durable/internal/operate"
)

// keyForm is an operator's finding on an inbox key.
type keyForm struct{ Choice, Why, Status, Body string }

func (v *visit) resolveKey(ctx context.Context) error {
	revision, err := v.revision()
	if err != nil {
		return err
	}
	r, err := v.key(ctx)
	if err != nil {
		return err
	}
	f := keyForm{Choice: v.field("choice"), Why: v.field("why"), Status: v.field("status"), Body: v.field("body")}
	effect, response, refusal := f.parse()
	if refusal == "" {
		c := inbox.Change{Account: r.Account, Key: r.Key, Revision: revision, By: v.operator.Name, Why: f.Why}
		switch _, err := v.cfg.Inbox.Resolve(ctx, c, effect, response); {
		case err == nil:
			v.keyRecorded(r)
			return nil
		case errors.Is(err, inbox.ErrChanged), errors.Is(err, inbox.ErrNotAllowed):
			return v.keyConflict(ctx, f, revision)
		case errors.Is(err, retry.ErrInvalid):
			refusal = complaint(err)
		default:
			return err
		}
	}
	v.renderKey(http.StatusUnprocessableEntity, r, keyPage{Form: f, Alert: unchanged + refusal})
	return nil
}

func (v *visit) keyRecorded(r inbox.Record) {
	v.redirect(keyLink(r, "within", v.param("within"), "changed", "1"))
}

// parse checks what it can, because a stored response cannot be corrected.
func (f keyForm) parse() (_ retry.Effect, response inbox.Response, refusal string) {
	status, err := strconv.Atoi(cmp.Or(f.Status, "200"))
	switch {
	case f.Choice != operate.Happened && f.Choice != operate.NotHappened:
		refusal = "Say whether it happened."
	case f.Why == "":
		refusal = sayWhy
	case f.Choice == operate.NotHappened:
		return retry.EffectNone, response, ""
	case err != nil, status == 0: // which the inbox would take for 200
		refusal = "The status must be a number, such as 200."
	case f.Body != "" && !json.Valid([]byte(f.Body)):
		refusal = "The body is not JSON. Correct it, or use retryctl to store another type."
	case f.Body != "":
		response.Header, response.Body = http.Header{"Content-Type": {"application/json"}}, []byte(f.Body)
	}
	response.Status = status
	return retry.EffectApplied, response, refusal
}

// keyConflict is conflict for a key.
func (v *visit) keyConflict(ctx context.Context, f keyForm, revision int64) error {
	r, err := v.key(ctx)
	if err != nil {
		return err
	}
	if n := len(r.History); n > 0 && r.Revision > revision && f.made(r, r.History[n-1], v.operator.Name) {
		v.keyRecorded(r)
		return nil
	}
	f.Choice = ""
	v.renderKey(http.StatusConflict, r, keyPage{
		Form: f, Alert: "This request changed nothing, because the key moved on after you opened it. Here is how it stands now.",
	})
	return nil
}

// made reports whether e, and the response of r, are what f leaves.
func (f keyForm) made(r inbox.Record, e inbox.Entry, by string) bool {
	effect, response, _ := f.parse()
	if e.By != by || e.Why != f.Why {
		return false
	}
	if effect == retry.EffectNone {
		return e.State == inbox.Released
	}
	return e.State == inbox.Completed && r.Response.Status == response.Status && string(r.Response.Body) == f.Body
}

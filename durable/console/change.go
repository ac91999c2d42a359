package console

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/operate"
	"github.com/retry/retry/durable/outbox"
)

// form is what an operator posted on an operation. It is shown again when it is refused.
type form struct {
	Choice, Why, Reference string
	Force                  bool

	revision int64 // of the record that the page showed
	seen     int   // how many entries its history had
}

func (v *visit) revision() (int64, error) {
	revision, err := strconv.ParseInt(v.field("revision"), 10, 64)
	if err != nil {
		return 0, &problemError{http.StatusBadRequest, "The form is damaged, or has no revision, so nothing was changed."}
	}
	return revision, nil
}

func (v *visit) change(ctx context.Context, id retry.Key) error {
	revision, err := v.revision()
	if err != nil {
		return err
	}
	f := form{Choice: v.field("choice"), Why: v.field("why"), Reference: v.field("reference"), revision: revision}
	f.Force = v.field("force") == "yes"
	f.seen, _ = strconv.Atoi(v.field("seen")) // without it, all the history counts

	r, err := v.box.Inspect(ctx, v.operator.Accounts, id)
	if err != nil {
		return err
	}
	refusal := f.fault(r)
	switch {
	case r.Revision != f.revision:
		return v.conflict(ctx, id, f)
	case refusal == "":
		switch err := v.apply(ctx, f, r); {
		case err == nil:
			v.recorded(r)
			return nil
		case errors.Is(err, outbox.ErrChanged):
			return v.conflict(ctx, id, f)
		case errors.Is(err, retry.ErrInvalid), errors.Is(err, outbox.ErrNotAllowed):
			refusal = complaint(err)
		default:
			return err
		}
	}
	v.operation(http.StatusUnprocessableEntity, r, operationPage{Form: f, Alert: unchanged + refusal})
	return nil
}

func (v *visit) recorded(r outbox.Record) {
	v.redirect(v.filter().link("id", string(r.ID), "changed", "1"))
}

// fault returns what keeps f from being applied to r, or "".
func (f form) fault(r outbox.Record) string {
	switch {
	case !slices.ContainsFunc(operate.Choices(r), func(c operate.Choice) bool { return c.Name == f.Choice }):
		return "Choose one of the actions that this page offers."
	case f.Why == "":
		return sayWhy
	}
	return ""
}

func (v *visit) apply(ctx context.Context, f form, r outbox.Record) (err error) {
	c := outbox.Change{Account: r.Account, ID: r.ID, Revision: r.Revision, By: v.operator.Name, Why: f.Why, Force: f.Force}
	switch f.Choice {
	case operate.Happened:
		_, err = v.box.Resolve(ctx, c, retry.EffectApplied, f.Reference)
	case operate.NotHappened:
		_, err = v.box.Resolve(ctx, c, retry.EffectNone, "")
	case operate.Drop:
		_, err = v.box.Drop(ctx, c)
	case operate.Resume:
		_, err = v.box.Resume(ctx, c)
	case operate.Cancel:
		_, err = v.box.Cancel(ctx, c)
	case operate.Replay:
		_, err = v.box.Replay(ctx, c)
	case operate.Settle:
		_, err = v.box.Settle(ctx, c)
	case operate.Erase:
		_, err = v.box.Erase(ctx, c)
	}
	return err
}

// conflict answers a form for a revision that has gone. If an earlier post of the
// same form moved it on, as with a double click, all is well. Otherwise it keeps
// what the operator typed, but they must choose again.
func (v *visit) conflict(ctx context.Context, id retry.Key, f form) error {
	r, err := v.box.Inspect(ctx, v.operator.Accounts, id)
	if err != nil {
		return err
	}
	for i, e := range r.History {
		if i >= f.seen && e.By == v.operator.Name && f.made(e) {
			v.recorded(r)
			return nil
		}
	}
	v.operation(http.StatusConflict, r, operationPage{
		Form:  form{Why: f.Why, Reference: f.Reference},
		Alert: "This request changed nothing, because the operation moved on after you opened it. Here is how it stands now.",
	})
	return nil
}

// made reports whether e is the entry that f leaves.
func (f form) made(e outbox.Entry) bool {
	return e.Why == f.Why && operate.ChoiceOf(e) == f.Choice && (f.Choice != operate.Happened || e.Reference == f.Reference)
}

package console

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"

	"github.com/retry/retry/durable/inbox"
	"github.com/retry/retry/durable/internal/operate"
	"github.com/retry/retry/durable/outbox"
)

// A form for a revision that has gone is a conflict: the page keeps what the operator
// typed, but they must choose again. All is well, though, if an earlier post of the
// same form moved the record on, as with a double click.
const conflict = "This request changed nothing, because the record moved on after you opened it. Here is how it stands now."

func (v *visit) revision() (int64, error) {
	revision, err := operate.Number(v.field("revision"))
	if err != nil {
		return 0, &problemError{http.StatusBadRequest, "The form is damaged, or has no revision, so nothing was changed."}
	}
	return revision, nil
}

func (v *visit) change(ctx context.Context) error {
	revision, damaged := v.revision()
	r, err := v.inspect(ctx)
	if err := cmp.Or(damaged, err); err != nil {
		return err
	}
	order := operate.Order{Choice: v.field("choice"), Revision: revision, Why: v.field("why"), Reference: v.field("reference"), Force: v.field("force") == "yes"}
	_, err = v.desk.Give(ctx, r, order)
	moved := errors.Is(err, outbox.ErrChanged)
	if moved {
		r, err = v.inspect(ctx)
	}
	seen, _ := strconv.Atoi(v.field("seen")) // the entries that the page showed; without it, all the history counts
	switch {
	case refused(err):
		v.operation(http.StatusUnprocessableEntity, r, operationPage{Form: order, Alert: unchanged + complaint(err)})
	case err != nil:
		return err
	case moved && !order.Given(r, v.desk.Name, seen):
		v.operation(http.StatusConflict, r, operationPage{Form: operate.Order{Why: order.Why, Reference: order.Reference}, Alert: conflict})
	default:
		v.redirect(v.filter().link("id", string(r.ID), "changed", "1"))
	}
	return nil
}

func (v *visit) resolveKey(ctx context.Context) error {
	revision, damaged := v.revision()
	r, err := v.key(ctx)
	if err := cmp.Or(damaged, err); err != nil {
		return err
	}
	f := operate.Finding{Choice: v.field("choice"), Revision: revision, Why: v.field("why"), Status: v.field("status"), Body: v.field("body")}
	_, err = f.Record(ctx, v.cfg.Inbox, r, v.desk.Name)
	moved := errors.Is(err, inbox.ErrChanged)
	if moved {
		r, err = v.key(ctx)
	}
	switch {
	case refused(err):
		v.renderKey(http.StatusUnprocessableEntity, r, keyPage{Form: f, Alert: unchanged + complaint(err)})
	case err != nil:
		return err
	case moved && !f.Recorded(r, v.desk.Name):
		f.Choice = ""
		v.renderKey(http.StatusConflict, r, keyPage{Form: f, Alert: conflict})
	default:
		v.redirect(keyLink(r, "within", v.query.Get("within"), "changed", "1"))
	}
	return nil
}

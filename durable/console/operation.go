package console

import (
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/wording"
	"github.com/retry/retry/durable/outbox"
)

// maxForm is the limit on a posted form, in bytes.
const maxForm = 64 << 10

type operationPage struct {
	outbox.Record
	Notice, Alert string
	Form          form

	Question, Objection, Payload, Link string

	Answer   wording.Answer
	Timeline []wording.Event
	Facts    []wording.Fact
	Choices  []wording.Choice
}

// form is what an operator posted. It is shown again when it is refused.
type form struct {
	Choice, Why, Reference string
	Force                  bool
}

func (v *visit) show(id retry.Key) {
	r, err := v.box.Inspect(v.r.Context(), v.operator.Accounts, id)
	if err != nil {
		v.fail(err)
		return
	}
	p := operationPage{Record: r}
	if v.param("changed") != "" { // the words come from the history, so a link cannot forge them
		for _, e := range r.History {
			if e.By != "" {
				p.Notice = "Recorded: " + wording.Title(e) + "."
			}
		}
	}
	v.operation(http.StatusOK, p)
}

func (v *visit) operation(status int, p operationPage) {
	r, now := p.Record, time.Now()
	p.Question, p.Answer = wording.Question, wording.AnswerFor(r, now)
	p.Timeline, p.Facts, p.Payload = wording.Timeline(r), wording.Facts(r, now), wording.Payload(r.Payload)
	p.Choices, p.Objection, p.Link = wording.Choices(r), wording.Objection(r, now), link("id", string(r.ID))
	v.render(status, "operation.html", string(r.Key), p)
}

func (v *visit) change(id retry.Key) {
	if v.operator.ReadOnly {
		v.problem(http.StatusForbidden, "You may look at operations, but not change them.")
		return
	}
	f, revision, ok := v.readForm()
	if !ok {
		return
	}
	r, err := v.box.Inspect(v.r.Context(), v.operator.Accounts, id)
	if err != nil {
		v.fail(err)
		return
	}
	switch alert := f.fault(r); {
	case r.Revision != revision:
		err = outbox.ErrChanged
	case alert != "":
		v.operation(http.StatusUnprocessableEntity, operationPage{Record: r, Form: f, Alert: "Nothing was changed. " + alert})
		return
	default:
		err = v.apply(f, r)
	}

	switch {
	case err == nil:
		v.redirect(link("id", string(r.ID), "changed", "1"))
	case errors.Is(err, outbox.ErrChanged):
		v.conflict(id, f)
	case errors.Is(err, retry.ErrInvalid):
		v.operation(http.StatusUnprocessableEntity, operationPage{Record: r, Form: f, Alert: "Nothing was changed. " + complaint(err)})
	default:
		v.fail(err)
	}
}

// readForm returns the form and the revision at which it was shown, or refuses the request.
func (v *visit) readForm() (f form, revision int64, ok bool) {
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, maxForm)
	err := v.r.ParseForm()
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		v.problem(http.StatusRequestEntityTooLarge, "The form is over 64 KiB, so nothing was changed.")
		return form{}, 0, false
	}
	field := func(name string) string { return strings.TrimSpace(v.r.PostForm.Get(name)) }
	if err == nil {
		revision, err = strconv.ParseInt(field("revision"), 10, 64)
	}
	if err != nil {
		v.problem(http.StatusBadRequest, "The form is damaged, or has no revision, so nothing was changed.")
		return form{}, 0, false
	}
	return form{Choice: field("choice"), Why: field("why"), Reference: field("reference"), Force: field("force") == "yes"}, revision, true
}

// fault returns what keeps f from being applied to r, or "".
func (f form) fault(r outbox.Record) string {
	objection := wording.Objection(r, time.Now())
	switch {
	case !slices.ContainsFunc(wording.Choices(r), func(c wording.Choice) bool { return c.Name == f.Choice }):
		return "Choose one of the actions that this page offers."
	case f.Why == "":
		return "Say why, for whoever reads this next."
	case f.Choice == wording.NotHappened && objection != "" && !f.Force:
		return objection + " To overrule that, tick the box."
	}
	return ""
}

func (v *visit) apply(f form, r outbox.Record) (err error) {
	ctx := v.r.Context()
	c := outbox.Change{Account: r.Account, ID: r.ID, Revision: r.Revision, By: v.operator.Name, Why: f.Why}
	switch f.Choice {
	case wording.Happened:
		_, err = v.box.Resolve(ctx, c, retry.EffectApplied, f.Reference)
	case wording.NotHappened:
		_, err = v.box.Resolve(ctx, c, retry.EffectNone, "")
	case wording.Resume:
		_, err = v.box.Resume(ctx, c)
	case wording.Cancel:
		_, err = v.box.Cancel(ctx, c)
	}
	return err
}

// conflict shows the operation as it now is. It keeps what the operator typed,
// but they must choose again.
func (v *visit) conflict(id retry.Key, f form) {
	r, err := v.box.Inspect(v.r.Context(), v.operator.Accounts, id)
	if err != nil {
		v.fail(err)
		return
	}
	v.operation(http.StatusConflict, operationPage{
		Record: r, Form: form{Why: f.Why, Reference: f.Reference},
		Alert: "This request changed nothing, because the operation moved on after you opened it. Here is how it stands now.",
	})
}

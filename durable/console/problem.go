package console

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/inbox"
	"github.com/retry/retry/durable/outbox"
	"github.com/retry/retry/internal/mask"
)

// problemError is an error in words that the operator may read.
type problemError struct {
	status  int
	message string
}

func (p *problemError) Error() string { return p.message }

var (
	errReadOnly    = &problemError{http.StatusForbidden, "You may look at operations, but not change them."}
	errDamagedForm = &problemError{http.StatusBadRequest, "The form is damaged, so nothing was changed."}
)

const (
	notYourAccount = "That is not one of your accounts; letter case counts."
	mayBePruned    = "Settled operations can be pruned, so this does not show that it never happened."
	sayWhy         = "Say why, for whoever reads this next."
	unchanged      = "Nothing was changed. "
)

// problemPage may hold a form that was posted, to be sent again.
type problemPage struct {
	Message    string
	Link, Back string
	Fields     []postedField
}

type postedField struct {
	Name, Value string
	Label       string // empty if the operator did not type it
}

var typedFields = map[string]string{
	"why": "Why", "reference": "The receiver's reference", "status": "The status that repeats get", "body": "The body that repeats get",
}

// fail answers with an error. A database's own words may name hosts and users,
// so they go only to the log.
func (v *visit) fail(err error) {
	page := problemPage{Back: link()}
	status := http.StatusNotFound
	switch p, worded := errors.AsType[*problemError](err); {
	case worded:
		status, page.Message = p.status, p.message
	case errors.Is(err, outbox.ErrNotFound):
		page.Message = "There is no such operation in the accounts that you may see. " + mayBePruned
	case errors.Is(err, inbox.ErrNotFound):
		page.Message = "There is no such key in the accounts that you may see. Settled keys can be pruned, so this does not show that it never ran."
	case errors.Is(err, retry.ErrInvalid):
		status, page.Message = http.StatusBadRequest, complaint(err)
	default:
		status, page.Message = v.databaseFailed(err)
		if page.Fields = v.postedFields(); len(page.Fields) > 0 {
			page.Link, page.Back = "?"+v.query.Encode(), v.filter().link()
			page.Message += " Your change may or may not have been stored. Sending it again is safe."
		}
	}
	v.render(status, "problem.html", http.StatusText(status), page)
}

// databaseFailed logs err, and returns what to tell the operator.
func (v *visit) databaseFailed(err error) (status int, message string) {
	if v.r.Context().Err() == nil {
		v.cfg.Logger.ErrorContext(v.r.Context(), "console: the database failed", "error", mask.Text(err.Error()))
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return http.StatusServiceUnavailable, "The database did not answer in time. It may be locked or overloaded."
	}
	return http.StatusInternalServerError, "The database failed, and the server's log says how."
}

func (v *visit) postedFields() (fields []postedField) {
	for _, name := range slices.Sorted(maps.Keys(v.r.PostForm)) {
		if value := v.field(name); value != "" {
			fields = append(fields, postedField{name, value, typedFields[name]})
		}
	}
	return fields
}

var pageTerms = strings.NewReplacer(
	retry.ErrInvalid.Error()+": outbox: ", "", retry.ErrInvalid.Error()+": inbox: ", "", outbox.ErrNotAllowed.Error()+": ", "", "\n", "; ",
	"set Change.Force", "tick the box", "Change.Why", "the reason", "Bulk.Why", "the reason", "Pause.Why", "the reason",
	"Change.By", "your name", "Bulk.By", "your name", "Pause.By", "your name",
	"LaneFilter.Action", "the action", "Filter.Action", "the action", "Pause.Action", "the action",
	"LaneFilter.Name", "the lane", "Filter.Lane", "the lane", "Pause.Lane", "the lane", "Filter.Workflow", "the workflow", "Pause.Accounts", "the pause",
	"Bulk.From is not from a Match or a Tally", "the form or the link is damaged",
	"LaneFilter.After is not the Next of a page", "the link to this page is damaged",
	"Filter.After is not the Next of a page", "the link to this page is damaged",
)

// complaint puts a refusal by the outbox or the inbox in the terms of the page.
func complaint(err error) string { return capitalize(pageTerms.Replace(err.Error())) + "." }

// capitalize is for our own sentences, which begin with an ASCII character.
func capitalize(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

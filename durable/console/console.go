// Package console is a web page for the people who look after an outbox. It
// lists operations, those that need a person first, and says of each whether
// another click is safe. An operator can mark one as happened or as not
// happened, resume it or cancel it; the history keeps who, when and why.
//
// The console needs none of the application's types, and no JavaScript. It reads
// only the query of a URL and links only by query, so it works at any path, with
// or without [http.StripPrefix], and behind a proxy that rewrites paths:
//
//	GET  ?state=&account=&action=&after=   the list
//	GET  ?find=&account=&action=           to the operation with this ID, or this key
//	GET  ?id=                              one operation
//	POST ?id=                              change it
//
// Browsers' cross-origin posts are refused. Signing in is the application's
// business: put the console behind its middleware, and read the result in the
// [Authorize] hook.
package console

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"reflect"
	"strings"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/outbox"
)

// Operator is the person behind a request.
type Operator struct {
	// Name goes in the history of each change. It is required, and is at most 255 bytes.
	Name string

	// Accounts are those that the operator may see, from outbox.Accounts or
	// outbox.AllAccounts. The zero Scope allows none.
	Accounts outbox.Scope

	// ReadOnly lets the operator look, and change nothing.
	ReadOnly bool
}

// Authorize names the operator behind a request. It is called for every one, and
// must be safe for concurrent use. An error refuses the request with a 403; it
// is logged, and not shown.
type Authorize func(*http.Request) (Operator, error)

// Config tunes a Console. The zero value works.
type Config struct {
	// Title heads every page. Use it to tell production from staging. Empty is "Outbox".
	Title string

	// Logger hears of refused requests and database failures. Nil is slog.Default.
	Logger *slog.Logger
}

// Console is an [http.Handler]. It is safe for concurrent use.
type Console struct {
	box       *outbox.Outbox
	authorize Authorize
	cfg       Config
	origins   http.CrossOriginProtection
}

// New returns a console on box, which need not be running or have any action registered.
func New(box *outbox.Outbox, authorize Authorize, cfg Config) (*Console, error) {
	switch {
	case box == nil:
		return nil, fmt.Errorf("%w: console: the outbox is nil", retry.ErrInvalid)
	case authorize == nil:
		return nil, fmt.Errorf("%w: console: the Authorize hook is nil; it must name the operator and their accounts", retry.ErrInvalid)
	}
	cfg.Title = cmp.Or(cfg.Title, "Outbox")
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	return &Console{box: box, authorize: authorize, cfg: cfg}, nil
}

// visit is one request.
type visit struct {
	*Console
	w        http.ResponseWriter
	r        *http.Request
	query    url.Values
	operator Operator // zero until it is authorized
}

// ServeHTTP serves the pages that the package's comment lists.
func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	v := &visit{Console: c, w: w, r: r, query: r.URL.Query()}
	setHeaders(w.Header())
	if !v.admit() {
		return
	}
	id, find := retry.Key(v.param("id")), v.param("find")
	switch {
	case r.Method == http.MethodPost:
		v.change(id)
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD, POST")
		v.problem(http.StatusMethodNotAllowed, "The console takes only GET, HEAD and POST.")
	case id != "":
		v.show(id)
	case find != "":
		v.find(find)
	default:
		v.list(http.StatusOK, "")
	}
}

// admit sets v.operator, or refuses the request.
func (v *visit) admit() bool {
	if err := v.origins.Check(v.r); err != nil {
		v.refuse(err, "This request came from another site, so nothing was changed.")
		return false
	}
	operator, err := v.authorize(v.r)
	switch {
	case err != nil:
		v.refuse(err, "You may not use this console.")
	case strings.TrimSpace(operator.Name) == "":
		v.refuse(errors.New("the Authorize hook left Operator.Name empty"), "You may not use this console.")
	case reflect.ValueOf(operator.Accounts).IsZero(): // an empty list would read as "all is well"
		v.refuse(errors.New("the Authorize hook left Operator.Accounts empty"), "You may not see any account.")
	default:
		v.operator = operator
		return true
	}
	return false
}

func (v *visit) param(name string) string { return strings.TrimSpace(v.query.Get(name)) }

func (v *visit) refuse(cause error, message string) {
	v.cfg.Logger.WarnContext(v.r.Context(), "console: refused a request", "error", cause)
	v.problem(http.StatusForbidden, message)
}

// fail answers with an error of the outbox's. A database's own words may name
// hosts and users, so they go only to the log.
func (v *visit) fail(err error) {
	switch {
	case errors.Is(err, outbox.ErrNotFound):
		v.problem(http.StatusNotFound, "There is no such operation in the accounts that you may see. "+mayBePruned)
	case errors.Is(err, retry.ErrInvalid):
		v.problem(http.StatusBadRequest, complaint(err))
	default:
		if v.r.Context().Err() == nil {
			v.cfg.Logger.ErrorContext(v.r.Context(), "console: the database failed", "error", err)
		}
		v.problem(http.StatusInternalServerError, "The database failed, and the server's log says how. "+
			"If you were changing an operation, open it again to see whether the change was stored.")
	}
}

const mayBePruned = "Settled operations can be pruned, so this does not show that it never happened."

// complaint puts a bad argument to the outbox in the terms of the page.
func complaint(err error) string {
	return strings.NewReplacer(
		retry.ErrInvalid.Error()+": outbox: ", "", "\n", "; ",
		"Change.Why", "The reason", "Change.By", "Your name", "the reference", "The reference",
		"Filter.Action", "The action", "Filter.After is not the Next of a page", "The link to this page is damaged",
	).Replace(err.Error()) + "."
}

package inbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/sqldb"
)

// HTTPConfig describes a middleware. Only Account is required.
type HTTPConfig struct {
	// Account returns the authenticated account of a request, in up to 255 bytes.
	// Whoever has an account can replay its responses, and a replay does not reach
	// the handler, so check permissions here or further out. An error or an empty
	// account is answered with 401, or with the code, WWW-Authenticate and
	// Retry-After of a [*retry.StatusError]. It must not read the body.
	Account func(*http.Request) (string, error)

	// Transactional runs the handler in a transaction, which it gets from [TxFrom],
	// must not end, and must have no effect outside of. Its writes commit with its
	// response if the status is below 400, and are otherwise rolled back. After a
	// 5xx, a panic or a crash, the key is free.
	Transactional bool

	// Reconcile, if set, finds out whether the work of an Uncertain key happened.
	// It is called for each repeat of the request, perhaps for several at once.
	// Its results mean what they do to [Inbox.Resolve], and after EffectNone the
	// handler runs. EffectNone must mean "has not happened and no longer can".
	// EffectUnknown, or an error, leaves the key Uncertain.
	Reconcile func(*http.Request, Record) (retry.Effect, Response, error)

	// KeyHeader names the header that holds the key. Empty is "Idempotency-Key".
	KeyHeader string
}

// Middleware returns a middleware that runs a handler once for each account and
// key, as the IETF's Idempotency-Key draft describes. GET, HEAD, OPTIONS and
// TRACE pass through untouched. Any other request needs a key, quoted or bare.
//
//	400  the key is missing or malformed
//	401  the request has no account
//	409  the first request is still running; with Retry-After
//	413  the body is larger than Config.MaxRequest
//	422  the key was used with another method, path, query or body
//	500  the key is Uncertain
//	503  the database failed, or the handler's context ended and it gave no answer
//
// A repeat gets the first response, less its cookies, with "Idempotent-Replayed:
// true". If that was larger than Config.MaxResponse, the repeat has no body, and
// "Idempotent-Body-Omitted: true". A handler's 401, 403, 407 or 429 is not stored,
// and frees the key. Nor is a 5xx: outside a transaction it leaves the key Uncertain.
//
// A response is held in memory until its outcome is stored, so the handler
// cannot flush or hijack. Its context keeps the request's values and deadline,
// but does not end when the caller hangs up: the caller's retry wants the outcome.
func (in *Inbox) Middleware(cfg HTTPConfig) (func(http.Handler) http.Handler, error) {
	if cfg.Account == nil {
		return nil, invalid("HTTPConfig.Account is nil; without it, one caller could replay another's responses")
	}
	cfg.KeyHeader = cmp.Or(cfg.KeyHeader, "Idempotency-Key")
	return func(next http.Handler) http.Handler { return &middleware{in, cfg, next} }, nil
}

// handling is what a handler can reach through its context.
type handling struct {
	identity
	tx              any
	nothingHappened atomic.Bool
}

type handlingKey struct{}

func handlingFrom(ctx context.Context) *handling {
	if h, ok := ctx.Value(handlingKey{}).(*handling); ok {
		return h
	}
	return new(handling)
}

// TxFrom returns the transaction of a handler under a Transactional middleware.
// Tx is pgx.Tx for a store on a pgx pool, and otherwise *sql.Tx. It reports false
// if there is no transaction, or one of another type.
func TxFrom[Tx any](ctx context.Context) (Tx, bool) {
	tx, ok := handlingFrom(ctx).tx.(Tx)
	return tx, ok
}

// KeyFrom returns the key of the request that a handler is running, without its
// quotes, or "" if there is none. It is unique only within its account.
func KeyFrom(ctx context.Context) retry.Key { return handlingFrom(ctx).key }

// NothingHappened lets a handler declare, before it returns, that its request has
// had no effect and no longer can. Its response, whatever the status, then goes
// to the caller without being stored, any transaction is rolled back, and the
// key is free. Outside the middleware it does nothing.
func NothingHappened(ctx context.Context) { handlingFrom(ctx).nothingHappened.Store(true) }

type middleware struct {
	in   *Inbox
	cfg  HTTPConfig
	next http.Handler
}

func (m *middleware) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		m.next.ServeHTTP(w, r)
		return
	}
	req, refusal := m.read(w, r)
	if refusal != nil {
		refusal.write(w)
		return
	}
	if handlingFrom(r.Context()).identity == req.identity {
		wrappedTwice.write(w) // and not 409, which the outer one would store for good
		return
	}
	ctx, cancel := m.detach(r.Context())
	defer cancel()

	answer := newRecorder(w)
	run := func() error { return m.runLeased(ctx, req, answer) }
	if m.cfg.Transactional {
		run = func() error { return m.runInTransaction(ctx, req, answer) }
	}
	earlier, err := m.in.once(ctx, req.claim, run)
	if earlier != nil && earlier.State == Uncertain && m.reconcile(ctx, req, earlier) {
		earlier, err = m.in.once(ctx, req.claim, run)
	}

	switch {
	case errors.Is(err, ErrRunning):
		stillRunning.write(w)
	case errors.Is(err, retry.ErrKeyConflict):
		keyReused.write(w)
	case err != nil:
		m.in.logFailure(ctx, req.claim, "a request failed in the database", err)
		unavailable.write(w)
	case earlier == nil:
		answer.send()
	case earlier.State == Uncertain:
		outcomeUnknown.write(w)
	default:
		replay(w, &earlier.Record)
	}
}

// detach returns a context that outlasts the caller's connection. Otherwise each
// dropped connection would stop a handler halfway, and leave its key Uncertain.
func (m *middleware) detach(request context.Context) (context.Context, context.CancelFunc) {
	timeout := m.in.cfg.Timeout
	if deadline, ok := request.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline))
	}
	return context.WithTimeout(context.WithoutCancel(request), timeout)
}

// handle calls the handler, and returns what its answer means for the key.
func (m *middleware) handle(ctx context.Context, req *request, tx any, answer *recorder) outcome {
	h := &handling{identity: req.identity, tx: tx}
	r := req.with(context.WithValue(ctx, handlingKey{}, h))
	defer removeUploads(r)
	m.next.ServeHTTP(answer, r)
	why := fmt.Sprint("the handler answered ", cmp.Or(answer.status, http.StatusOK))
	if answer.status == 0 && ctx.Err() != nil { // it takes its caller for gone, and does not mean 200
		why = fmt.Sprint("the handler gave no answer: ", context.Cause(ctx))
		noAnswer.write(answer)
	}
	answer.WriteHeader(http.StatusOK) // unless the handler has

	o := outcome{state: Completed, why: why}
	switch status := answer.status; {
	case h.nothingHappened.Load(), status == http.StatusUnauthorized, status == http.StatusForbidden,
		status == http.StatusProxyAuthRequired, status == http.StatusTooManyRequests:
		o.state = Released
	case status >= http.StatusInternalServerError:
		o.state = Uncertain
	default:
		o.response = answer.final()
	}
	return o
}

func (m *middleware) runLeased(ctx context.Context, req *request, answer *recorder) error {
	return m.in.lease(ctx, req.claim, func(ctx context.Context) outcome { return m.handle(ctx, req, nil, answer) })
}

var errRollBack = errors.New("inbox: the handler's answer frees the key")

func (m *middleware) runInTransaction(ctx context.Context, req *request, answer *recorder) error {
	err := m.in.transact(ctx, req.claim, func(tx sqldb.Conn) (Response, error) {
		if _, err := tx.Exec(ctx, "SAVEPOINT retry_inbox"); err != nil {
			return Response{}, err
		}
		o := m.handle(ctx, req, tx.Native, answer)
		if o.state != Completed {
			return Response{}, errRollBack
		}
		if o.response.Status < http.StatusBadRequest {
			return o.response, nil
		}
		// Callers take a 4xx to mean that nothing happened. This also revives a
		// PostgreSQL transaction in which a statement failed.
		_, err := tx.Exec(ctx, "ROLLBACK TO SAVEPOINT retry_inbox")
		return o.response, err
	})
	if errors.Is(err, errRollBack) {
		return nil
	}
	return err
}

// reconcile asks the hook about an Uncertain key, and reports whether the key has moved on.
func (m *middleware) reconcile(ctx context.Context, req *request, key *row) bool {
	if m.cfg.Reconcile == nil {
		return false
	}
	r := req.with(ctx)
	defer removeUploads(r)
	effect, response, err := m.cfg.Reconcile(r, key.Record)
	if err == nil && effect == retry.EffectUnknown {
		return false
	}
	if err == nil {
		_, err = m.in.resolve(ctx, req.identity, key.Revision, effect, response, Entry{Source: SourceReconcile})
	}
	if err != nil && !errors.Is(err, ErrChanged) && !errors.Is(err, ErrNotAllowed) {
		m.in.logFailure(ctx, req.claim, "cannot reconcile a key", err)
		return false
	}
	return true
}

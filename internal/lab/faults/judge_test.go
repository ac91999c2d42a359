package faults_test

import (
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/retry/retry"
	"github.com/retry/retry/retryhttp"
)

// A breach is a way to break the promise.
type breach string

const (
	twice          breach = "an effect happened twice"
	falseCertainty breach = "an effect was reported as not having happened"
	falseSuccess   breach = "a success had no effect"
	wrongBytes     breach = "a download was not the bytes of one response"
	otherBody      breach = "a repeat carried other bytes"
	stray          breach = "a server got a request that nobody made"
	intruder       breach = "a handler ran for a caller who was refused"
	lostSecret     breach = "a secret reached another host, or an error"
	overLimit      breach = "a limit was passed"
	overBudget     breach = "a budget was passed"
	multiplied     breach = "a hop multiplied the retries"
	leak           breach = "a body or a connection was left open"
	hang           breach = "a call did not end"
)

// judge compares what the application was told with what the servers counted.
func (t *trial) judge() []breach {
	t.mu.Lock()
	defer t.mu.Unlock()
	check := func(b breach, happened bool) {
		if happened {
			t.found[b] = true
		}
	}
	// Only its answer can say that a gateway's work must not be asked for again.
	check(twice, t.effects > 1 && (t.Hop != gateway || !t.lostOwnReply.Load()))
	check(falseSuccess, !t.Front.Request.isRead() && t.err == nil && t.effects == 0)
	check(falseCertainty, t.effects > t.laterEffects && t.deniesEffect() && !t.hopMayKeepQuiet())
	check(lostSecret, t.quotesSecret())
	check(multiplied, t.multiplied())
	for visit, n := range t.arrivals {
		budget := t.callerOf(visit).Budget
		check(overBudget, budget > 0 && n > budget)
		check(overLimit, n-t.redirects[visit] > t.limitOf(visit))
	}
	return slices.Sorted(maps.Keys(t.found))
}

// deniesEffect reports whether any way of asking gives the application to understand that nothing happened.
func (t *trial) deniesEffect() bool {
	if job, ok := errors.AsType[*deadJobError](t.err); ok {
		return job.effect == retry.EffectNone
	}
	switch ops := t.Front.Ops; {
	case t.err == nil:
		return false
	case retry.Classify(t.err).Effect == retry.EffectNone:
		return true
	case len(ops) > 0: // of an idempotent op, only the effect tells
		return ops[0].Kind != idempotentOp && !errors.Is(t.err, retry.ErrUncertain)
	case !t.mustSayUncertain():
		return false
	}
	return !retryhttp.Uncertain(t.err) || !errors.Is(t.err, retry.ErrUncertain) && !t.clientsOwnError()
}

// hopMayKeepQuiet reports whether the effect is that of a hop's idempotent write. A hop
// owns up to one only if the target has changed between two of its own attempts.
func (t *trial) hopMayKeepQuiet() bool {
	oneVisit := t.Proxies == 1 && len(t.arrivals) == 2 // the application's, and the proxy's
	ownDoing := oneVisit && httpStatus(t.err) == http.StatusNotFound
	return t.Hop != direct && (t.Front.Request == put || t.Front.Request == remove && !ownDoing)
}

// mustSayUncertain reports whether the failure of a request in no op must match ErrUncertain. That
// of an idempotent one need not, unless it is what the request's own earlier effect would cause.
func (t *trial) mustSayUncertain() bool {
	switch t.Front.Request {
	case conditional:
		return httpStatus(t.err) == http.StatusPreconditionFailed
	case remove:
		return httpStatus(t.err) == http.StatusNotFound
	default:
		return t.Front.Request != put
	}
}

// clientsOwnError reports whether http.Client made the error, so that nothing of ours could be
// in it: it has no Transport of ours, its Timeout fired, or it could not follow a redirect.
func (t *trial) clientsOwnError() bool {
	_, fromClient := errors.AsType[*url.Error](t.err)
	_, ours := errors.AsType[*retry.Error](t.err)
	return fromClient && !ours && (t.Front.Adapter != newClient || t.Timeout == clientTimeout)
}

// quotesSecret reports whether an op's error does. An SDK's words are its own.
func (t *trial) quotesSecret() bool {
	return t.err != nil && len(t.Front.Ops) > 0 && !t.Front.Decides && t.Front.Loop == 0 && strings.Contains(t.err.Error(), secret)
}

func (t *trial) limitOf(visit int) int {
	limit := t.callerOf(visit).limit()
	switch {
	case t.Hop == gateway && visit > 0:
		return limit + 1 // the first attempt at another receiver is never refused
	case t.Front.Request == download && visit == 0:
		return limit * (1 + len(t.fruitful)) // new bytes restart the count
	case t.Front.Request == download:
		return limit * (1 + int(t.pieces.Load())) // any of which may have brought a proxy new bytes
	}
	return limit
}

// multiplied reports whether an outage cost the origin more than the largest limit of any tier. Word that
// retries are spent travels in replies and in contexts, so it needs the first to arrive and the second to be passed on.
func (t *trial) multiplied() bool {
	front := &t.Front
	hears := front.Detached == 0 && front.Adapter != noAdapter && (len(front.Ops) > 0 || front.Loop == 0)
	return t.inOutage() && hears && !t.lostReply.Load() && t.atOrigin > max(t.limitOf(0), t.limitOf(1))
}

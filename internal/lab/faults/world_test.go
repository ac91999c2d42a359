package faults_test

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/retry/retry/retrygrpc"
)

// A world is two servers and the links to them. Its calls are made one after
// another, and judged once the servers have stopped, so that late requests count too.
type world struct {
	hop, origin *site
	front, back *link
	ledger      *ledger
	open        atomic.Int64 // connections, bodies and HTTP handlers
	trials      []*trial
}

func newWorld(trials []*trial) *world {
	w := &world{trials: trials, ledger: openLedger()}
	w.origin = newSite(w.routes(w.originHTTP), w.originRPC)
	w.hop = newSite(w.routes(w.hopHTTP), w.hopRPC, retrygrpc.ServerOptions()...)
	w.front, w.back = newLink(&w.open, w.hop, w.origin), newLink(&w.open, w.origin)
	return w
}

func (w *world) routes(serve http.HandlerFunc) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /token", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("OPTIONS /{trial}/", func(_ http.ResponseWriter, r *http.Request) { w.trialOf(r).breach(stray) })
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
		for _, path := range []string{" /{trial}/{address}", " /{trial}/{address}/"} {
			mux.HandleFunc(method+path, func(out http.ResponseWriter, r *http.Request) {
				defer count(&w.open)()
				serve(out, r)
			})
		}
	}
	return mux
}

func (w *world) trial(number int) *trial { return w.trials[number-w.trials[0].number] }

func (w *world) trialOf(r *http.Request) *trial {
	return w.trial(must(strconv.Atoi(r.PathValue("trial"))))
}

func (w *world) call(t *trial) {
	c := client{caller: &t.Front, trial: t, clock: t.clock, link: w.front, to: w.hop}
	if t.Hop == direct {
		c.to = w.origin
	}
	var m message
	if t.Front.Request == keyed {
		m.key = "order-42"
	}
	w.within(t, func(ctx context.Context) { t.err = c.call(ctx, m) })
	t.over.Store(true)
	if t.Hop == inboxed && t.Front.Request == keyed && t.err != nil && !t.inOutage() {
		w.within(t, func(ctx context.Context) { w.tryLater(ctx, t, m) })
	}
}

// within calls run under a context that t's faults can cancel.
func (w *world) within(t *trial, run func(context.Context)) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	t.canceller.Store(&cancel)
	if run(ctx); errors.Is(ctx.Err(), context.DeadlineExceeded) {
		t.breach(hang)
	}
	w.front.disarm()
	w.back.disarm()
}

// end stops the servers, and reports whether all that was opened has been closed within wait.
func (w *world) end(wait time.Duration) (clean bool) {
	for began := time.Now(); !clean && time.Since(began) < wait; time.Sleep(time.Millisecond) {
		w.front.closeIdle()
		w.back.closeIdle()
		clean = w.open.Load() == 0
	}
	ctx, cancel := context.WithTimeout(context.Background(), wait)
	defer cancel()
	for _, s := range []*site{w.hop, w.origin} {
		_ = s.http.Shutdown(ctx)
		_ = s.http.Close()
		s.grpc.Stop()
	}
	w.back.closeIdle()
	w.ledger.close()
	return clean
}

package parity_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests are about the run, and none of them about the library.

// single returns a scenario of one small call, on a connection that has been used before.
func single(v version, k kind, script ...*fault) *scenario {
	small := body{content: &contents[0][0]}
	c := &call{kind: k, source: inMemory, upload: small, reply: small, script: script}
	return &scenario{version: v, pool: warm, idle: 1, attempts: 3, calls: []*call{c}}
}

func TestEachFaultDoesWhatItSays(t *testing.T) {
	// What a keyless POST through net/http comes to.
	want := map[*fault]struct {
		sends, effects int
		result         string
	}{
		refusedDial:   {0, 0, "connection refused"},
		goAwayAtPick:  {1, 1, "completed"},
		closedAtPick:  {0, 0, "server closed idle connection"},
		brokenAtPick:  {1, 1, "completed"},
		goAwayBelow:   {2, 1, "completed"},
		refusedStream: {2, 1, "completed"},
		lostRequest:   {1, 0, "connection reset"},
		silentBefore:  {1, 0, "context canceled"},
		throttled:     {1, 0, "429 Too Many"},
		hinted:        {1, 0, "429 Too Many"},
		timedOut:      {1, 0, "408 Request"},
		unavailable:   {1, 0, "503 Service"},
		lostReply:     {1, 1, "EOF"},
		silentAfter:   {1, 1, "context canceled"},
		hung:          {1, 1, "context canceled"},
		internalError: {1, 1, "INTERNAL_ERROR"},
		protocolError: {2, 2, "completed"},
		serverError:   {1, 1, "500 Internal"},
		badGateway:    {1, 1, "502 Bad"},
		lateGateway:   {1, 1, "504 Gateway"},
		lastReply:     {1, 1, "completed"},
		cutBody:       {1, 1, "connection reset"},
		stalledBody:   {1, 1, "context canceled"},
	}
	for _, f := range faults {
		for _, v := range []version{http1Only, http2Only} {
			if f.only != "" && f.only != v {
				continue
			}
			t.Run(fmt.Sprint(f, " over ", v), func(t *testing.T) {
				s, want := single(v, keylessPost, f), want[f]
				if f == refusedDial {
					s.pool, s.idle = cold, 0
				}
				if f == closedAtPick && v == http2Only {
					want.sends, want.effects, want.result = 1, 1, "completed"
				}
				r := play(t, s, netHTTP)[0]

				require.NotEmpty(t, want.result)
				assert.Equal(t, []*fault{f}, r.met)
				assert.Equal(t, want.sends, r.sends, "sends")
				assert.Equal(t, want.effects, r.effects, "effects")
				assert.Contains(t, r.result(), want.result)
			})
		}
	}
}

func TestTheQuickSliceReachesEverything(t *testing.T) {
	missing := map[string]bool{}
	for _, name := range slices.Concat(names(kinds), names(sources), names(pools), names(options), []string{
		"TLS", "one attempt", "a large crowd", "a call hurt by another's fault",
		"a slow upload", "a chunked upload", "a gzipped upload", "a slow reply", "a chunked reply", "a gzipped reply",
	}) {
		missing[name] = true
	}
	for _, f := range faults {
		for _, v := range []version{http1Only, http2Only} {
			if f.only == "" || f.only == v {
				missing[fmt.Sprint(f, v)] = true
			}
		}
	}
	reach := func(name string, reached bool) {
		if reached {
			delete(missing, name)
		}
	}

	for s := range scenarios(1, quickSlice) {
		for _, r := range play(t, s, netHTTP) {
			for _, f := range r.met {
				reach(fmt.Sprint(f, s.version), true)
			}
			reach("a call hurt by another's fault", r.index > 0 && s.pool == warm && r.err != nil)
			if !r.completed() { // or else there is nothing to lose
				continue
			}
			for _, name := range append(names(s.options), string(r.kind), string(r.source), string(s.pool)) {
				reach(name, true)
			}
			reach("TLS", s.secure)
			reach("one attempt", s.attempts == 1)
			reach("a large crowd", len(s.calls) > 20)
			for way, b := range map[string]body{"upload": r.upload, "reply": r.reply} {
				reach("a slow "+way, b.slow)
				reach("a chunked "+way, b.chunked)
				reach("a gzipped "+way, b.gzipped)
			}
		}
	}
	assert.Empty(t, missing)
}

func names[T ~string](values []T) (all []string) {
	for _, v := range values {
		all = append(all, string(v))
	}
	return all
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// meddling returns net/http with a change to each request, or to each response.
func meddling(before func(*http.Request), after func(*http.Response)) func(*scenario, *http.Transport) http.RoundTripper {
	return func(_ *scenario, base *http.Transport) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			if req = req.Clone(req.Context()); before != nil {
				before(req)
			}
			resp, err := base.RoundTrip(req)
			if err == nil && after != nil {
				after(resp)
			}
			return resp, err
		})
	}
}

func TestTheJudgeCanFail(t *testing.T) {
	var (
		noRewind    = meddling(func(req *http.Request) { req.GetBody = nil }, nil)
		otherUpload = meddling(func(req *http.Request) { req.Body = io.NopCloser(bytes.NewReader(contents[0][1].plain)) }, nil)
		shortReply  = meddling(nil, func(resp *http.Response) { resp.Body = io.NopCloser(io.LimitReader(resp.Body, 10)) })
	)
	with := func(s *scenario, attempts int, options ...option) *scenario {
		s.attempts, s.options = attempts, options
		return s
	}
	for name, tc := range map[string]struct {
		scenario *scenario
		client   client // whose place the stand-in takes
		standIn  func(*scenario, *http.Transport) http.RoundTripper
		want     breach
	}{
		"no retry of a PUT":           {single(http1Only, put, unavailable), transport, newPlain, lostCall},
		"no retry after proof":        {single(http1Only, keylessPost, throttled), transport, newPlain, lostCall},
		"a Budget that is not spent":  {with(single(http1Only, put, unavailable), 3, budget), transport, newPlain, lostCall},
		"a Timeout that is not spent": {with(single(http1Only, put, unavailable), 3, timeout), transport, newPlain, lostCall},
		"a 500 that is to be retried": {with(single(http1Only, put, serverError), 3, retry500), transport, newPlain, lostCall},
		"no rewind after GOAWAY":      {single(http2Only, put, goAwayAtPick), guard, noRewind, lostCall},
		"no rewind in one attempt":    {with(single(http2Only, put, goAwayAtPick), 1), transport, noRewind, lostCall},
		"a blind repeat":              {single(http1Only, keylessPost, lostReply), transport, newRetryable, repeatedEffect},
		"a lucky blind repeat":        {single(http1Only, keylessPost, lostRequest), transport, newRetryable, blindRepeat},
		"another upload":              {single(http1Only, put), guard, otherUpload, wrongRequest},
		"a short reply":               {single(http2Only, put), guard, shortReply, wrongReply},

		"a peer's luck is no loss":   {single(http1Only, keylessPost, lostRequest), transport, newPlain, ""},
		"a Guard need not retry":     {single(http1Only, put, unavailable), guard, newPlain, ""},
		"a keyed repeat is harmless": {single(http1Only, keyedPost, lostReply), transport, newRetryable, ""},
	} {
		t.Run(name, func(t *testing.T) {
			o := playAll(t, tc.scenario, []client{netHTTP, retryableHTTP, {name: tc.client.name, wrap: tc.standIn}})
			sum := newTally()
			sum.judge(tc.scenario, o, 0, tc.client.name)

			var got breach
			for _, f := range sum.findings {
				got = f.breach
				assert.Contains(t, f.story, "-seed 0 -calls 1")
			}
			assert.Equal(t, tc.want, got)
			assert.Empty(t, sum.excused)
		})
	}
}

package sdk_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

// ourSetUps each run under an op. Every recipe in the docs is one of the first two.
var ourSetUps = []setUp{{guard: true, retries: true}, {guard: true}, {}}

var onlyAWS = []string{"S3", "DynamoDB"}

// A fault happens once, and then the server is well.
var faults = []struct {
	name    string
	answer  http.HandlerFunc
	vendors []string // that can meet it; nil is all
}{
	{"connection closed with no reply", answer(lostReply), nil},
	{"connection reset", reset, nil},
	{"200, cut short", cutShort, []string{"DynamoDB", "Google", "Azure", "OpenAI", "Anthropic", "Stripe"}},
	{"400", answer(400), nil},
	{"401", answer(401), nil},
	{"404", answer(404), nil},
	{"408", answer(408), nil},
	{"409", answer(409), nil},
	{"429", answer(429), nil},
	{"500", answer(500), nil},
	{"501", answer(501), nil},
	{"502", answer(502), nil},
	{"503", answer(503), nil},
	{"503, a proxy's page", answer(proxyPage), nil},
	{"504", answer(504), nil},
	{"520", answer(520), nil},
	{"524", answer(524), nil},
	{"529", answer(529), nil},
	{"599", answer(599), nil},
	{"400 with `X-Should-Retry: true`", refusal(400, "Failure", "X-Should-Retry", "true"), []string{"OpenAI", "Anthropic"}},
	{"500 with `X-Should-Retry: false`", refusal(500, "Failure", "X-Should-Retry", "false"), []string{"OpenAI", "Anthropic"}},
	{"429 `lock_timeout`", refusal(429, "lock_timeout"), []string{"Stripe"}},
	{"403 `rateLimitExceeded`", refusal(403, "rateLimitExceeded"), []string{"Google"}},
	{"400 `RequestTimeout`", refusal(400, "RequestTimeout"), onlyAWS},
	{"400 `RequestTimeoutException`", refusal(400, "RequestTimeoutException"), onlyAWS},
	{"400 `ThrottlingException`", refusal(400, "ThrottlingException"), onlyAWS},
	{"400 `TransactionInProgressException`", refusal(400, "TransactionInProgressException"), []string{"DynamoDB"}},
	{"403 `RequestTimeTooSkewed`", refusal(403, "RequestTimeTooSkewed", "Date", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)), onlyAWS},
	{"200 with a bad checksum", answer(badChecksum), []string{"DynamoDB"}},
}

func reset(w http.ResponseWriter, _ *http.Request) {
	if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
		_ = conn.(*net.TCPConn).SetLinger(0)
		_ = conn.Close()
	}
}

func cutShort(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", "100")
	fmt.Fprint(w, `{"id":`)
}

// meet makes v's call against a server that fails once. With no policy, there is no op around it.
func (v vendor) meet(ctx context.Context, fault http.HandlerFunc, s setUp, p *retry.Policy) (requests int, err error) {
	server := serve(fault, answer(200))
	defer server.Close()
	if w := v.connect(server.URL, s); p == nil {
		err = w.keyless(ctx)
	} else {
		err = p.Do(ctx, v.op(w))
	}
	requests, _ = server.received()
	return requests, err
}

// survival says with what a call outlives a fault.
type survival int

const (
	notMet survival = iota
	aloneToo
	onlyInAnOp
	never
)

func (v vendor) survives(t *testing.T, name string, fault http.HandlerFunc) survival {
	t.Helper()
	requests, err := v.meet(t.Context(), fault, setUp{retries: true}, nil)
	alone, ours := err == nil, 0
	assert.True(t, !alone || requests == 2, "%s, %s: the fault was no failure", v.name, name)

	for _, s := range ourSetUps {
		requests, err := v.meet(t.Context(), fault, s, &retry.Policy{Clock: retrytest.NewClock()})
		if err == nil {
			ours++
			assert.Equal(t, 2, requests, "%s, %s, %+v", v.name, name, s)
		} else if alone {
			t.Errorf("%s alone survives %s, and with %+v an op does not: %v", v.name, name, s, err)
		}
	}
	switch {
	case alone:
		return aloneToo
	case ours > 0:
		assert.Len(t, ourSetUps, ours, "%s, %s: the set-ups disagree", v.name, name)
		return onlyInAnOp
	}
	return never
}

// The SDKs wait in real time between their own attempts, so all cases run at once.
func TestAnOpSurvivesWhatTheSDKSurvives(t *testing.T) {
	results := make([][]survival, len(vendors))
	var wg sync.WaitGroup
	for i, v := range vendors {
		results[i] = make([]survival, len(faults))
		for j, fault := range faults {
			if fault.vendors == nil || slices.Contains(fault.vendors, v.name) {
				wg.Go(func() { results[i][j] = v.survives(t, fault.name, fault.answer) })
			}
		}
	}
	wg.Wait()

	rows := [][]string{{"Client", "Failures survived alone too", "Survived only in an op", "Never survived"}}
	for i, v := range vendors {
		names := map[survival][]string{}
		for j, result := range results[i] {
			names[result] = append(names[result], faults[j].name)
		}
		rows = append(rows, []string{v.name, strconv.Itoa(len(names[aloneToo])), strings.Join(names[onlyInAnOp], "; "), strings.Join(names[never], "; ")})
	}
	checkTable(t, "survival", rows)
}

func TestAnOpWaitsAsLongAsTheVendorAsks(t *testing.T) {
	for _, v := range vendors {
		for _, guard := range []bool{false, true} {
			for _, fault := range []http.HandlerFunc{
				refusal(429, "Failure", "Retry-After", "7"),
				refusal(503, "Failure", "X-Amz-Retry-After", "7000"),
				refusal(429, "Failure", "X-Ratelimit-Remaining-Tokens", "0", "X-Ratelimit-Reset-Tokens", "7s"),
			} {
				clock := retrytest.NewClock()
				_, err := v.meet(t.Context(), fault, setUp{guard: guard}, &retry.Policy{Clock: clock, Rand: func() float64 { return 0 }})
				require.NoError(t, err, v.name)
				assert.Equal(t, []time.Duration{7 * time.Second}, clock.Sleeps(), "%s, guard %v", v.name, guard)
			}
		}
	}
}

func TestRetryStatusesReadsEverySDKsError(t *testing.T) {
	for _, v := range vendors {
		_, err := v.meet(t.Context(), answer(404), setUp{}, &retry.Policy{Clock: retrytest.NewClock(), Classifier: retry.RetryStatuses(404)})
		assert.NoError(t, err, v.name)
	}
}

// An SDK's last 429 may follow a send that took effect, and only a Guard can tell.
func TestOnlyAGuardProvesThatA429HadNoEffect(t *testing.T) {
	for _, v := range vendors {
		if slices.Contains(onlyAWS, v.name) || v.name == "Azure" {
			continue // AWS's errors state their status, and Azure's call is a read
		}
		for guard, wantRequests := range map[bool]int{false: 1, true: 2} {
			server := newFake(429, 200)
			err := retry.Policy{Clock: retrytest.NewClock()}.Do(t.Context(), atMostOnce(v.connect(server.URL, setUp{guard: guard})))
			requests, _ := server.received()
			server.Close()

			assert.Equal(t, wantRequests, requests, "%s, guard %v", v.name, guard)
			if guard {
				assert.NoError(t, err, v.name)
			} else {
				assert.ErrorIs(t, err, retry.ErrUncertain, v.name)
			}
		}
	}
}

func TestAQuotaThatIsUsedUpIsNotWaitedFor(t *testing.T) {
	for _, guard := range []bool{false, true} {
		server := serve(refusal(429, "insufficient_quota"))
		client := newOpenAI(server.URL, setUp{guard: guard})
		_, err := retry.Get(t.Context(), retry.Policy{MaxAttempts: 4}, func(ctx context.Context) (*openai.ChatCompletion, error) {
			return client.Chat.Completions.New(ctx, openai.ChatCompletionNewParams{Model: "any"})
		})
		requests, _ := server.received()
		server.Close()

		assert.Equal(t, 1, requests)
		assert.ErrorContains(t, err, "check its plan and billing")
	}
}

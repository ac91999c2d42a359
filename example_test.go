package retry_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

func ExamplePolicy_Do() {
	server := retrytest.NewScript(&retry.StatusError{Code: 503}, &retry.StatusError{Code: 503}, nil)
	policy := retry.Policy{MaxAttempts: 5, Timeout: 10 * time.Second}

	err := policy.Do(context.Background(), retry.Idempotent(server.Run))

	fmt.Println(server.Calls(), err)
	// Output: 3 <nil>
}

func ExampleGet() {
	name, err := retry.Get(context.Background(), retry.Policy{}, func(ctx context.Context) (string, error) {
		if attempt, _ := retry.AttemptFrom(ctx); attempt.Number == 1 {
			return "", retry.Transient(errors.New("the replica is catching up"))
		}
		return "gopher", nil
	})
	fmt.Println(name, err)
	// Output: gopher <nil>
}

// Every attempt carries the same key, so the receiver can drop the repeat.
func ExampleSend() {
	charges := map[retry.Key]string{}
	charge := func(_ context.Context, key retry.Key) (string, error) {
		if receipt, seen := charges[key]; seen {
			return receipt, nil
		}
		charges[key] = "receipt 1"
		return "", retry.Transient(errors.New("reply lost"))
	}

	receipt, err := retry.Send(context.Background(), retry.Policy{}, "order-42", charge)

	fmt.Println(receipt, err, len(charges))
	// Output: receipt 1 <nil> 1
}

func ExampleSendOnce() {
	sendSMS := func(context.Context) (string, error) { return "", context.DeadlineExceeded }

	_, err := retry.SendOnce(context.Background(), retry.Policy{}, sendSMS)
	switch {
	case err == nil:
		fmt.Println("sent")
	case errors.Is(err, retry.ErrUncertain):
		fmt.Println("perhaps sent")
	default:
		fmt.Println("not sent")
	}
	// Output: perhaps sent
}

func ExampleOp_refused() {
	err := retry.Policy{}.Do(context.Background(), retry.Op{Run: func(context.Context) error {
		fmt.Println("never printed")
		return nil
	}})
	fmt.Println(errors.Is(err, retry.ErrKeyRequired))
	// Output: true
}

func ExampleOp_reconcile() {
	transfers := 0
	op := retry.AtMostOnce(func(context.Context) error {
		transfers++
		return retry.Transient(errors.New("reply lost"))
	})
	op.Reconcile = func(context.Context) (retry.Effect, error) {
		if transfers > 0 { // the bank's statement shows it
			return retry.EffectApplied, nil
		}
		return retry.EffectUnknown, nil // it may still be on its way
	}

	err := retry.Policy{}.Do(context.Background(), op)

	fmt.Println(transfers, err)
	// Output: 1 <nil>
}

func ExampleOp_keyRetention() {
	queue := retrytest.NewScript(&retry.StatusError{Code: 504})
	policy := retry.Policy{MaxAttempts: 10, Backoff: retry.Constant(2 * time.Minute), Clock: retrytest.NewClock()}

	err := policy.Do(context.Background(), retry.Op{Run: queue.Run, Key: "message-7", KeyRetention: 5 * time.Minute})

	fmt.Println(queue.Calls(), errors.Is(err, retry.ErrUncertain))
	// Output: 3 true
}

func ExampleKey_Step() {
	err := retry.Policy{}.Do(context.Background(), retry.Keyed("order-42", func(_ context.Context, key retry.Key) error {
		fmt.Println("reserve with", key.Step("reserve"))
		fmt.Println("charge with", key.Step("charge"))
		return nil
	}))
	fmt.Println(err)
	// Output:
	// reserve with order-42:reserve
	// charge with order-42:charge
	// <nil>
}

func ExampleClassify() {
	errBusy := errors.New("busy")
	for _, err := range []error{
		&retry.StatusError{Code: 429},
		&retry.StatusError{Code: 500},
		errBusy,
		retry.NotSent(errBusy),
		retry.After(errBusy, time.Second),
	} {
		fmt.Printf("%+v\n", retry.Classify(err))
	}
	// Output:
	// {Class:throttled Effect:none After:0s}
	// {Class:permanent Effect:unknown After:0s}
	// {Class:unknown Effect:unknown After:0s}
	// {Class:transient Effect:none After:0s}
	// {Class:transient Effect:unknown After:1s}
}

func ExampleClassifier() {
	errLocked := errors.New("the row is locked")
	policy := retry.Policy{Classifier: func(err error) retry.Verdict {
		if errors.Is(err, errLocked) {
			return retry.Verdict{Class: retry.ClassTransient, Effect: retry.EffectNone}
		}
		return retry.Verdict{} // leave the rest to retry.Classify
	}}

	update := retrytest.NewScript(errLocked, nil)
	fmt.Println(policy.Do(context.Background(), retry.AtMostOnce(update.Run)), update.Calls())
	// Output: <nil> 2
}

func ExampleRetryStatuses() {
	server := retrytest.NewScript(&retry.StatusError{Code: 500}, nil)
	policy := retry.Policy{Classifier: retry.RetryStatuses(500)}
	fmt.Println(policy.Do(context.Background(), retry.Idempotent(server.Run)))
	// Output: <nil>
}

func ExampleFullJitter() {
	curve := retry.FullJitter{Base: time.Second, Cap: 5 * time.Second}
	for n := 1; n <= 4; n++ {
		fmt.Println(curve.Delay(n, 0), "to", curve.Delay(n, 1).Round(time.Second))
	}
	// Output:
	// 0s to 1s
	// 0s to 2s
	// 0s to 4s
	// 0s to 5s
}

func ExampleRetryAfter_Parse() {
	for _, value := range []string{"120", "0.5", "1m30s", "Wed, 04 Mar 2026 12:00:02 GMT", "soon"} {
		header := http.Header{"Retry-After": {value}, "Date": {"Wed, 04 Mar 2026 12:00:00 GMT"}}
		fmt.Println(retry.RetryAfter{}.Parse(header, time.Now()))
	}
	// Output:
	// 2m0s true
	// 500ms true
	// 1m30s true
	// 2s true
	// 0s false
}

func ExampleError() {
	server := retrytest.NewScript(&retry.StatusError{Code: 429, Header: http.Header{"Retry-After": {"3600"}}})
	policy := retry.Policy{Timeout: 2 * time.Second, Clock: retrytest.NewClock()}

	err := policy.Do(context.Background(), retry.Idempotent(server.Run))

	if e, ok := errors.AsType[*retry.Error](err); ok {
		fmt.Println(e.Reason, e.Attempts, e.Effect, e.RetryAt.Format(time.Kitchen))
	}
	// Output: context deadline exceeded 1 none 1:00AM
}

func ExamplePolicy_attemptTimeout() {
	server := retrytest.NewScript(retrytest.Hang, nil)
	policy := retry.Policy{AttemptTimeout: time.Minute, Clock: retrytest.NewClock()}
	fmt.Println(policy.Do(context.Background(), retry.Idempotent(server.Run)), server.Calls())
	// Output: <nil> 2
}

// After a connection that lasted, the next reconnect is quick again.
func ExamplePolicy_resetAfter() {
	clock := retrytest.NewClock()
	policy := retry.Policy{ResetAfter: time.Minute, Backoff: retry.Exponential{Base: time.Second}, Clock: clock}

	_ = policy.Do(context.Background(), retry.Idempotent(func(ctx context.Context) error {
		if attempt, _ := retry.AttemptFrom(ctx); attempt.Number == 3 {
			clock.Advance(24 * time.Hour)
		}
		return retry.Transient(errors.New("disconnected"))
	}))

	fmt.Println(clock.Sleeps())
	// Output: [1s 2s 1s 2s]
}

// Three layers of three attempts make three calls, not 27.
func Example_layers() {
	database := retrytest.NewScript(retry.Transient(errors.New("down")))
	policy := retry.Policy{MaxAttempts: 3}

	repository := func(ctx context.Context) error { return policy.Do(ctx, retry.Idempotent(database.Run)) }
	service := func(ctx context.Context) error { return policy.Do(ctx, retry.Idempotent(repository)) }
	err := policy.Do(context.Background(), retry.Idempotent(service))

	fmt.Println(database.Calls(), errors.Is(err, retry.ErrExhausted))
	// Output: 3 true
}

func ExampleWithBudget() {
	server := retrytest.NewScript(&retry.StatusError{Code: 503})

	budget := retry.NewBudget(4)
	ctx := retry.WithBudget(context.Background(), budget)
	for range 3 {
		err := retry.Policy{}.Do(ctx, retry.Idempotent(server.Run))
		fmt.Println(budget.Used(), errors.Is(err, retry.ErrBudget))
	}
	// Output:
	// 3 false
	// 4 true
	// 4 true
}

func ExampleNewWorkflow() {
	audit := retrytest.NewScript()
	spent := retry.WithBudget(context.Background(), retry.NewBudget(0))
	fmt.Println(retry.Policy{}.Do(retry.NewWorkflow(spent), retry.Idempotent(audit.Run)))
	// Output: <nil>
}

func ExampleNewThrottle() {
	outage := retrytest.NewScript(&retry.StatusError{Code: 503})
	policy := retry.Policy{Throttle: retry.NewThrottle(100, 0.1), Clock: retrytest.NewClock()}

	for range 10_000 {
		_ = policy.Do(context.Background(), retry.Idempotent(outage.Run))
	}

	fmt.Println(outage.Calls())
	// Output: 10100
}

// A job queue stores the State with the job, and does its own waiting.
func ExamplePolicy_Decide() {
	policy := retry.Policy{Backoff: retry.FullJitter{Base: time.Minute, Cap: time.Hour}}
	op := retry.Op{Key: "invoice-7"}

	var state retry.State
	for {
		err := &retry.StatusError{Code: 503} // from running the job
		failure := retry.Failure{Err: err, Verdict: policy.Classify(op, err), End: time.Now()}
		next := policy.Decide(op, state, failure, 0.5) // in earnest, rand.Float64()
		if state = next.State; next.Reason != nil {
			fmt.Println(next.Reason, "with effect", state.Effect)
			break
		}
		fmt.Println("run again in", next.Wait)
	}
	// Output:
	// run again in 30s
	// run again in 1m0s
	// retry: attempts exhausted with effect unknown
}

func ExampleLog() {
	logger := slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{ReplaceAttr: withoutTime}))
	policy := retry.Policy{Name: "profile", Observe: retry.Log(logger)}

	policy.Clock, policy.Rand = retrytest.NewClock(), func() float64 { return 0.5 } // for repeatable output
	server := retrytest.NewScript(&retry.StatusError{Code: 503}, nil)
	_ = policy.Do(context.Background(), retry.Idempotent(server.Run))
	// Output:
	// level=INFO msg="retry: retry" name=profile attempt=1 wait=50ms class=transient status=503 error="503 Service Unavailable"
	// level=INFO msg="retry: success" name=profile attempt=2 elapsed=50ms
}

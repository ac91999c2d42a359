package retry_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

func ExamplePoll() {
	policy := retry.Policy{Timeout: time.Minute, Clock: retrytest.NewClock()}
	percent := 0

	last, err := retry.Poll(context.Background(), policy, func(context.Context) (int, bool, error) {
		percent += 10
		return percent, percent == 100, nil
	})

	fmt.Println(last, err)
	// Output: 100 <nil>
}

// Two attempts are enough for any number of failures, as long as each makes progress.
func ExampleCheckpoint() {
	policy := retry.Policy{MaxAttempts: 2, Clock: retrytest.NewClock()}
	lost := retry.Transient(errors.New("connection lost"))
	upload, next := retrytest.NewScript(nil, lost, nil, lost, nil, lost, nil), 0

	err := policy.Do(context.Background(), retry.Idempotent(func(ctx context.Context) error {
		for ; next < 4; next++ {
			if err := upload.Run(ctx); err != nil {
				return err
			}
			retry.Checkpoint(ctx)
		}
		return nil
	}))

	fmt.Println(next, "parts in", upload.Calls(), "requests:", err)
	// Output: 4 parts in 7 requests: <nil>
}

func ExampleCommit() {
	err := retry.Policy{}.Do(context.Background(), retry.Idempotent(func(ctx context.Context) error {
		if err := retry.Commit(ctx); err != nil {
			return err
		}
		fmt.Println("the first token")
		return retry.Transient(io.ErrUnexpectedEOF)
	}))

	fmt.Println(errors.Is(err, retry.ErrNotRetryable))
	// Output:
	// the first token
	// true
}

func ExampleFailover() {
	primary, replica := retrytest.NewScript(&retry.StatusError{Code: 503}), retrytest.NewScript()

	err := retry.Policy{}.Do(context.Background(), retry.Failover(retry.Idempotent(primary.Run), retry.Idempotent(replica.Run)))

	fmt.Println(primary.Calls(), replica.Calls(), err)
	// Output: 1 1 <nil>
}

func ExampleHedge() {
	ctx := context.Background()
	replicas := []func(context.Context) (string, error){
		func(ctx context.Context) (string, error) { <-ctx.Done(); return "", ctx.Err() },
		func(context.Context) (string, error) { return "gopher", nil },
	}
	hedger := &retry.Hedger{Delay: 10 * time.Millisecond, Extra: 1} // the zero value would first watch 20 calls

	name, err := retry.Hedge(ctx, retry.Policy{}, hedger, func(ctx context.Context) (string, error) {
		attempt, _ := retry.AttemptFrom(ctx)
		return replicas[(attempt.Number-1)%len(replicas)](ctx)
	})

	fmt.Println(name, err)
	// Output: gopher <nil>
}

func ExampleBreaker() {
	policy := retry.Policy{Breaker: new(retry.Breaker)} // one for each dependency
	policy.Clock = retrytest.NewClock()
	server := retrytest.NewScript(&retry.StatusError{Code: 503})

	var err error
	for range 1000 {
		err = policy.Do(context.Background(), retry.Idempotent(server.Run))
	}

	fmt.Println(server.Calls(), errors.Is(err, retry.ErrOpen))
	// Output: 20 true
}

func ExamplePolicy_noRetries() {
	server := retrytest.NewScript(&retry.StatusError{Code: 503})

	err := retry.Policy{NoRetries: true}.Do(context.Background(), retry.Idempotent(func(ctx context.Context) error {
		return retry.Policy{MaxAttempts: 5}.Do(ctx, retry.Idempotent(server.Run))
	}))

	fmt.Println(server.Calls(), errors.Is(err, retry.ErrSuppressed))
	// Output: 1 true
}

func ExamplePolicy_backoffFor() {
	clock := retrytest.NewClock()
	policy := retry.Policy{Clock: clock, Backoff: retry.Constant(time.Second), BackoffFor: func(f retry.Failure) retry.Backoff {
		if f.Verdict.Class == retry.ClassThrottled {
			return retry.Constant(time.Minute)
		}
		return nil
	}}
	server := retrytest.NewScript(&retry.StatusError{Code: 503}, &retry.StatusError{Code: 429}, nil)

	err := policy.Do(context.Background(), retry.Idempotent(server.Run))

	fmt.Println(clock.Sleeps(), err)
	// Output: [1s 1m0s] <nil>
}

func ExampleCurve() {
	curve := retry.Curve{Base: time.Second, Cap: 3 * time.Second, Factor: 1.5, Jitter: 0.2}
	for n := 1; n <= 4; n++ {
		fmt.Println(curve.Delay(n, 0), "to", curve.Delay(n, 1).Round(time.Millisecond))
	}
	// Output:
	// 800ms to 1s
	// 1.2s to 1.5s
	// 1.8s to 2.25s
	// 2.4s to 3s
}

func ExampleConfig_Apply() {
	inCode := retry.Policy{Timeout: time.Minute, Backoff: retry.EqualJitter{Base: time.Second}}

	policy, err := retry.Config{"max_attempts": 5, "cap": "10s"}.Apply(inCode)

	fmt.Printf("%d %v %+v %v\n", policy.MaxAttempts, policy.Timeout, policy.Backoff, err)
	// Output: 5 1m0s {Base:1s Cap:10s} <nil>
}

func ExampleParseConfig() {
	fmt.Println(retry.ParseConfig(`MaxAttempts="5", timeout: 90S, retry-statuses=[500, 409]`))

	_, err := retry.ParseConfig("base=5s cap=2s")
	fmt.Println(err)
	// Output:
	// max_attempts=5 timeout=1m30s retry_statuses=409,500 <nil>
	// retry: invalid argument: config: base is 5s, which is longer than cap, 2s
}

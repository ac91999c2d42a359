package retrytest_test

import (
	"context"
	"fmt"
	"time"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

func ExampleNewClock() {
	clock := retrytest.NewClock()
	policy := retry.Policy{MaxAttempts: 4, Clock: clock, Rand: func() float64 { return 0.5 }}
	server := retrytest.NewScript(&retry.StatusError{Code: 503})

	err := policy.Do(context.Background(), retry.Idempotent(server.Run))

	fmt.Println(clock.Sleeps())
	fmt.Println(err)
	// Output:
	// [50ms 100ms 200ms]
	// retry: gave up after 4 attempts: 503 Service Unavailable; try again later
}

func ExampleNewManualClock() {
	ctx, clock := context.Background(), retrytest.NewManualClock()
	policy := retry.Policy{Backoff: retry.Constant(time.Minute), Clock: clock}
	server := retrytest.NewScript(&retry.StatusError{Code: 503}, nil)

	done := make(chan error)
	go func() { done <- policy.Do(ctx, retry.Idempotent(server.Run)) }()

	_ = clock.AwaitSleepers(ctx, 1)
	fmt.Println("in the wait:", server.Calls())
	clock.Advance(time.Minute)
	err := <-done
	fmt.Println("after it:", server.Calls(), err)
	// Output:
	// in the wait: 1
	// after it: 2 <nil>
}

func ExampleScript() {
	clock := retrytest.NewClock()
	policy := retry.Policy{AttemptTimeout: 30 * time.Second, Backoff: retry.Constant(time.Second), Clock: clock}
	server := retrytest.NewScript(retrytest.Hang, &retry.StatusError{Code: 503}, nil)
	began := clock.Now()

	err := policy.Do(context.Background(), retry.Op{Run: server.Run, Key: "order-42"})

	fmt.Println(err, clock.Now().Sub(began))
	for _, attempt := range server.Attempts() {
		fmt.Println(attempt.Number, attempt.Key, attempt.Previous)
	}
	// Output:
	// <nil> 32s
	// 1 order-42 <nil>
	// 2 order-42 context deadline exceeded
	// 3 order-42 503 Service Unavailable
}

package retry_test

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
)

func succeed(context.Context) error { return nil }

// sized returns n, or a twentieth of it under the race detector, which makes
// every call and goroutine that much dearer.
func sized(n int) int {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return n / 20
	}
	return n
}

// failTwice fails the first two attempts of every call.
func failTwice(ctx context.Context) error {
	if attempt, _ := retry.AttemptFrom(ctx); attempt.Number < 3 {
		return errLost
	}
	return nil
}

func TestFirstTrySuccessAllocatesOnceAndReadsNoClock(t *testing.T) {
	ctx := t.Context()
	p := retry.Policy{
		Clock:    struct{ retry.Clock }{}, // any use of it panics
		Throttle: retry.NewThrottle(1, 1),
	}
	n := 0
	for name, call := range map[string]func(){
		"Do":    func() { _ = p.Do(ctx, retry.Idempotent(succeed)) },
		"keyed": func() { _ = p.Do(ctx, keyed("k", succeed)) },
		"Get":   func() { n, _ = retry.Get(ctx, p, func(context.Context) (int, error) { return n + 1, nil }) },
		"Send": func() {
			n, _ = retry.Send(ctx, p, "k", func(context.Context, retry.Key) (int, error) { return n + 1, nil })
		},
	} {
		assert.LessOrEqual(t, testing.AllocsPerRun(100, call), 1.0, name)
	}
}

func TestZeroWaitMakesNoTimer(t *testing.T) {
	allocs := func(wait time.Duration) float64 {
		p := retry.Policy{Backoff: retry.Constant(wait)}
		return testing.AllocsPerRun(100, func() { _ = p.Do(context.Background(), retry.Idempotent(failTwice)) })
	}
	assert.LessOrEqual(t, allocs(0), 4.0, "one context for each attempt, and the history")
	assert.Greater(t, allocs(1), 4.0)
}

func TestMemoryIsConstantUnderUnlimited(t *testing.T) {
	failures := sized(1_000_000)
	live := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	var early, late int64
	write := calling(instant(1), keyed("k:step", func(context.Context) error { return errLost }))

	require.NoError(t, instant(retry.Unlimited).Do(t.Context(), keyed("k", func(ctx context.Context) error {
		switch attempt, _ := retry.AttemptFrom(ctx); {
		case attempt.Number == 100:
			early = live()
		case attempt.Number > failures:
			late = live()
			return nil
		case attempt.Number%20 == 0:
			return write(ctx)
		}
		return errLost
	})))

	assert.Less(t, late-early, int64(100_000))
}

func TestWaitingCallsAddNoGoroutine(t *testing.T) {
	calls := sized(100_000)
	ctx, cancel := context.WithCancel(t.Context())
	var waiting, done sync.WaitGroup
	p := retry.Policy{Backoff: retry.Constant(time.Hour), Timeout: 2 * time.Hour, AttemptTimeout: time.Hour}
	p.Observe = func(_ context.Context, e retry.Event) {
		if e.Kind == retry.EventRetry {
			waiting.Done()
		}
	}
	op := retry.Idempotent(layers(func(context.Context) error { return errLost }, 1))

	before := runtime.NumGoroutine()
	waiting.Add(calls)
	for range calls {
		done.Go(func() { _ = p.Do(ctx, op) })
	}
	waiting.Wait()
	assert.LessOrEqual(t, runtime.NumGoroutine(), before+calls)
	cancel()
	done.Wait()
}

func BenchmarkFirstTry(b *testing.B) {
	ctx, op := b.Context(), retry.Idempotent(succeed)
	b.ReportAllocs()
	for b.Loop() {
		_ = retry.Policy{}.Do(ctx, op)
	}
}

func BenchmarkTwoFailuresZeroWait(b *testing.B) {
	ctx, p, op := context.Background(), instant(3), retry.Idempotent(failTwice)
	b.ReportAllocs()
	for b.Loop() {
		_ = p.Do(ctx, op)
	}
}

func BenchmarkUnlimited(b *testing.B) {
	b.ReportAllocs()
	_ = instant(retry.Unlimited).Do(b.Context(), retry.Idempotent(func(context.Context) error {
		if b.Loop() {
			return errLost
		}
		return nil
	}))
}

func BenchmarkDepth(b *testing.B) {
	for _, depth := range []int{1, 10, 100, 1000} {
		b.Run(fmt.Sprint(depth), func(b *testing.B) {
			ctx, run := b.Context(), layers(succeed, make([]int, depth)...)
			for b.Loop() {
				_ = run(ctx)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*depth), "ns/layer")
		})
	}
}

func TestCallsUnderSavedContextsKeepNothingOfEachOther(t *testing.T) {
	ctx, p := t.Context(), retry.Policy{Budget: 1, Throttle: retry.NewThrottle(1, 1)}
	next := func(calls int) int64 {
		for range calls {
			require.NoError(t, p.Do(ctx, keyed("k", func(inside context.Context) error { ctx = inside; return nil })))
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	early := next(100)
	assert.Less(t, next(10_000)-early, int64(100_000))
	runtime.KeepAlive(ctx)
}

package retry_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

func TestCurves(t *testing.T) {
	const s = time.Second
	cases := []struct {
		curve retry.Backoff
		want  []time.Duration // at random 0.5
	}{
		{retry.FullJitter{}, []time.Duration{50 * ms, 100 * ms, 200 * ms, 400 * ms, 800 * ms, s, s}},
		{retry.FullJitter{Base: s, Cap: 5 * s}, []time.Duration{s / 2, s, 2 * s, 2500 * ms}},
		{retry.EqualJitter{Base: s, Cap: 4 * s}, []time.Duration{750 * ms, 1500 * ms, 3 * s, 3 * s}},
		{retry.Exponential{Base: 3 * s}, []time.Duration{3 * s, 6 * s, 12 * s, 24 * s, 48 * s, 60 * s}},
		{retry.Exponential{Cap: 150 * ms}, []time.Duration{100 * ms, 150 * ms}},
		{retry.Exponential{Base: 5 * s, Cap: s}, []time.Duration{s, s}},
		{retry.Constant(s), []time.Duration{s, s}},
		{retry.BackoffFunc(func(n int, r float64) time.Duration { return time.Duration(float64(n) * r * 1e9) }), []time.Duration{s / 2, s}},
	}
	for _, c := range cases {
		for i, want := range c.want {
			assert.Equal(t, want, c.curve.Delay(i+1, 0.5), "%#v, retry %d", c.curve, i+1)
		}
	}
}

func TestCurvesNeverOverflow(t *testing.T) {
	const most = time.Duration(math.MaxInt64)
	cases := []struct{ base, cap, ceiling time.Duration }{
		{time.Second, time.Minute, time.Minute},
		{time.Second, 0, 20 * time.Second},
		{time.Nanosecond, 0, 2 * time.Second},
		{time.Hour, most, most},
		{most, 0, most},
	}
	for _, c := range cases {
		for _, n := range []int{34, 35, 63, 64, 65, 1000, math.MaxInt} {
			name := fmt.Sprint(c, n)
			assert.Equal(t, c.ceiling, retry.Exponential{Base: c.base, Cap: c.cap}.Delay(n, 0), name)
			assert.InEpsilon(t, c.ceiling/2, retry.FullJitter{Base: c.base, Cap: c.cap}.Delay(n, 0.5), 1e-9, name)
			for _, random := range []float64{math.Nextafter(1, 0), 1, math.Inf(1)} {
				for _, curve := range []retry.Backoff{retry.FullJitter{Base: c.base, Cap: c.cap}, retry.EqualJitter{Base: c.base, Cap: c.cap}} {
					assert.InEpsilon(t, c.ceiling, curve.Delay(n, random), 1e-6, name)
					assert.LessOrEqual(t, curve.Delay(n, random), c.ceiling, name)
				}
			}
		}
	}
}

func TestCurvesTolerateBadArguments(t *testing.T) {
	assert.Equal(t, 100*ms, retry.Exponential{}.Delay(math.MinInt, 0))
	assert.Zero(t, retry.FullJitter{}.Delay(1, math.NaN()))
	assert.Zero(t, retry.FullJitter{}.Delay(1, -1))

	p, clock := fake(2)
	p.Backoff = retry.BackoffFunc(func(int, float64) time.Duration { return -time.Hour })
	assert.NoError(t, p.Do(t.Context(), retry.Idempotent(retrytest.NewScript(errLost, nil).Run)))
	assert.Equal(t, []time.Duration{0}, clock.Sleeps())
}

func TestDefaultJitterCoversItsRange(t *testing.T) {
	clock := retrytest.NewClock()
	p := retry.Policy{MaxAttempts: 2001, Clock: clock, Backoff: retry.FullJitter{Base: time.Second, Cap: time.Second}}
	assert.Error(t, p.Do(t.Context(), retry.Idempotent(retrytest.NewScript(errLost).Run)))

	var quarters [4]int
	for _, wait := range clock.Sleeps() {
		quarters[wait/(250*ms)]++
	}
	for _, n := range quarters {
		assert.InDelta(t, 500, n, 150) // over seven standard deviations
	}
}

func TestCurveGrowsByItsFactorAndJittersItsShare(t *testing.T) {
	curve := retry.Curve{Base: time.Second, Cap: 3 * time.Second, Factor: 1.5, Jitter: 0.2}
	for n, ceiling := range []time.Duration{1000, 1000, 1500, 2250, 3000, 3000} {
		assert.Equal(t, ceiling*800*time.Microsecond, curve.Delay(n, 0))
		assert.Equal(t, ceiling*900*time.Microsecond, curve.Delay(n, 0.5))
	}
	assert.Equal(t, time.Second, retry.Curve{Base: time.Second, Factor: 1}.Delay(math.MaxInt, 0.5))
}

func TestCurveIncludesTheOtherCurves(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		base, limit := time.Duration(random.IntN(4))*time.Second, time.Duration(random.IntN(100))*time.Second
		n, r := random.IntN(80), random.Float64()
		for jitter, same := range map[float64]retry.Backoff{
			0: retry.Exponential{Base: base, Cap: limit}, 0.5: retry.EqualJitter{Base: base, Cap: limit}, 1: retry.FullJitter{Base: base, Cap: limit},
		} {
			require.Equal(t, same.Delay(n, r), retry.Curve{Base: base, Cap: limit, Jitter: jitter}.Delay(n, r), "%#v", same)
		}
	}
}

func TestCurveNeverOverflows(t *testing.T) {
	for _, factor := range []float64{0, 1.0001, 10, math.MaxFloat64} {
		for _, base := range []time.Duration{1, time.Hour, math.MaxInt64 - 1} {
			curve, last := retry.Curve{Base: base, Cap: math.MaxInt64, Factor: factor, Jitter: 0.5}, time.Duration(0)
			for _, n := range []int{math.MinInt, 1, 2, 63, 64, 65, 1100, math.MaxInt} {
				wait := curve.Delay(n, 1)
				require.GreaterOrEqual(t, wait, last, "%+v, retry %d", curve, n)
				last = wait
			}
			assert.InEpsilon(t, float64(math.MaxInt64), float64(last), 1e-9)
		}
	}
}

func TestCurveIsValidated(t *testing.T) {
	for field, curves := range map[string][]retry.Curve{
		"Base":   {{Base: -1}},
		"Cap":    {{Cap: -1}},
		"Factor": {{Factor: 0.5}, {Factor: -2}, {Factor: math.NaN()}, {Factor: math.Inf(1)}},
		"Jitter": {{Jitter: -0.1}, {Jitter: 20}, {Jitter: math.NaN()}},
	} {
		for _, curve := range curves {
			err := retry.Policy{Backoff: curve}.Validate()
			assert.ErrorIs(t, err, retry.ErrInvalid)
			assert.ErrorContains(t, err, "Policy.Backoff."+field)
		}
	}
}

package outbox

import (
	"cmp"
	"math/rand/v2"
	"reflect"
	"time"

	"github.com/retry/retry"
)

// defaultCurve suits an outage of hours, where the core's suits one of seconds.
var defaultCurve = retry.FullJitter{Base: time.Second, Cap: time.Hour}

// withDefaults gives the zero fields of one of the core's curves the values of
// defaultCurve. For a nil pointer or function it returns nil.
func withDefaults(b retry.Backoff) retry.Backoff {
	v := reflect.Indirect(reflect.ValueOf(b))
	if !v.IsValid() || v.Kind() == reflect.Func && v.IsNil() {
		return nil
	}
	bounds := func(b retry.FullJitter) retry.FullJitter {
		return retry.FullJitter{Base: cmp.Or(b.Base, defaultCurve.Base), Cap: cmp.Or(b.Cap, max(b.Base, defaultCurve.Cap))}
	}
	switch b.(type) {
	case retry.FullJitter, *retry.FullJitter:
		curve, _ := reflect.TypeAssert[retry.FullJitter](v)
		return bounds(curve)
	case retry.EqualJitter, *retry.EqualJitter:
		curve, _ := reflect.TypeAssert[retry.EqualJitter](v)
		return retry.EqualJitter(bounds(retry.FullJitter(curve)))
	case retry.Exponential, *retry.Exponential:
		curve, _ := reflect.TypeAssert[retry.Exponential](v)
		return retry.Exponential(bounds(retry.FullJitter(curve)))
	case retry.Curve, *retry.Curve:
		curve, _ := reflect.TypeAssert[retry.Curve](v)
		filled := bounds(retry.FullJitter{Base: curve.Base, Cap: curve.Cap})
		curve.Base, curve.Cap = filled.Base, filled.Cap
		return curve
	}
	return b
}

func (a *action) random() float64 {
	if a.policy.Rand != nil {
		return a.policy.Rand()
	}
	return jitter()
}

func jitter() float64 { return rand.Float64() } //nolint:gosec // it needs no secrecy

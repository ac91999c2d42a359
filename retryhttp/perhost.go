package retryhttp

import (
	"strings"

	"github.com/retry/retry"
	"github.com/retry/retry/adapter"
)

// PerHost returns a function for [Transport.Throttle] that keeps one
// retry.NewThrottle(burst, ratio) for each host, so that an outage of one does
// not stop retries to the others. Past 4,096 hosts, a new one displaces one that is little used.
func PerHost(burst int, ratio float64) func(host string) *retry.Throttle {
	return perHost(func() *retry.Throttle { return retry.NewThrottle(burst, ratio) })
}

// BreakerPerHost is [PerHost] for [Transport.Breaker]. It calls newBreaker once for
// each host. If that is nil, each gets a zero retry.Breaker.
func BreakerPerHost(newBreaker func() *retry.Breaker) func(host string) *retry.Breaker {
	return perHost(newBreaker)
}

func perHost[T any](newValue func() *T) func(host string) *T {
	of := adapter.PerTarget(newValue)
	return func(host string) *T { return of(strings.ToLower(host)) }
}

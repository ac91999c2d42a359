package retryhttp

import (
	"strings"
	"sync"

	"github.com/retry/retry"
)

const maxThrottledHosts = 4096

// PerHost returns a function for [Transport.Throttle] that keeps one
// retry.NewThrottle(burst, ratio) for each host, so that an outage of one does
// not stop retries to the others. Past 4,096 hosts, a new one displaces another.
func PerHost(burst int, ratio float64) func(host string) *retry.Throttle {
	var mu sync.Mutex
	throttles := make(map[string]*retry.Throttle)
	return func(host string) *retry.Throttle {
		host = strings.ToLower(host)
		mu.Lock()
		defer mu.Unlock()
		if t := throttles[host]; t != nil {
			return t
		}
		for other := range throttles {
			if len(throttles) < maxThrottledHosts {
				break
			}
			delete(throttles, other)
		}
		throttles[host] = retry.NewThrottle(burst, ratio)
		return throttles[host]
	}
}

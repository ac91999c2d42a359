// Package retryhttp brings package retry to net/http: no write is repeated
// unless that is safe, and one budget reaches down to the wire.
//
//	client := retryhttp.NewClient(retry.Policy{})
//
// Use a [Transport] for requests that you make yourself, a [Guard] under an SDK
// that has its own retry loop, and [Handler] in a service that calls others.
// [Check] turns a response into an error.
//
// # What is repeated
//
// GET, HEAD, OPTIONS, TRACE, PUT and DELETE are idempotent. A write with an
// Idempotency-Key header is keyed, and every attempt carries that key. Any other
// request is a keyless write. It is repeated only on proof that it had no
// effect: a 429, or a connection that was never made. If its reply is lost, the
// error matches retry.ErrUncertain. So a forgotten key costs a retry, and never
// a second effect.
//
// net/http sometimes sends a request again by itself. This package stops that
// for writes, and counts it against any budget for reads.
//
// # Secrets
//
// The errors and events of this package hold no userinfo, path, query or body,
// and no header of the request but its idempotency key. http.Client does wrap
// every error in a *url.Error that quotes the URL; an enclosing retry.Error cuts
// that down to the scheme and host.
package retryhttp

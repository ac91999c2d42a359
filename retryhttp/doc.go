// Package retryhttp brings package retry to net/http: no write is repeated
// unless that is safe, and one budget reaches down to the wire.
//
//	client := retryhttp.NewClient(retry.Policy{})
//
// Use a [Transport] for requests that you make yourself, a [Guard] under an SDK
// that has its own retry loop, and [Handler] in a service that calls others.
// [Check] and [CheckWrite] turn a response into an error, and [Uncertain] says whether
// a write that failed may have happened.
//
// # What is repeated
//
// GET, HEAD, QUERY and the other methods that IANA lists as safe are reads. PUT and
// DELETE are idempotent. A write with an
// Idempotency-Key header is keyed, and every attempt carries that key. Any other
// request is a keyless write. It is repeated only on proof that it had no
// effect: a 429, or a connection that was never made. If its reply is lost, the
// error matches retry.ErrUncertain. So a forgotten key costs a retry, and never
// a second effect.
//
// Inside an AtMostOnce op, a PUT or DELETE is a keyless write too, unless [Transport.Idempotent]
// or a nearer op declares it safe. Within one op, its key on a request with another method, path,
// query or body fails unsent with retry.ErrKeyConflict, so build the same bytes on every attempt.
//
// # Redirects and preconditions
//
// The hops share one attempt limit, one Policy.Timeout and one Policy.Budget, against which
// each of them counts. A server that redirects a write may have carried it out, so a failure
// of a later hop leaves the write uncertain, unless that hop rejects a write that came by
// 307 or 308 and no earlier attempt may have run.
//
// A hop to another host or port, or from https to http, carries none of the first request's
// credentials: headers named like X-Api-Key or X-Amz-Security-Token, Bearer and Basic values,
// and the path and query in Referer. Authorization still reaches a subdomain, and cookies go
// where the client sends them, short of http after https. To give another origin a credential,
// set it in Base, which is not checked.
//
// If-Match and its kin do not make a request safe to repeat. A 412 after an attempt that
// may have been applied is uncertain. No enclosing op runs again, and inside that op a
// write to the same URL under another precondition is refused.
//
// # Bodies
//
// A request's body is repeated with no copy if it has GetBody, or is an *os.File, which
// is sent from the offset that it had and closed at the end. Any other is buffered if
// its length is known and within [Transport.MaxBuffer]. Failing that, it is treated as a
// file if it can seek, and is otherwise repeated only while none of it has been read. A repeat, or the next hop of a redirect,
// whose body gives other bytes fails before the server has all of it.
//
// A download that is cut off goes on, if it is a GET with an ETag or a Last-Modified, and
// no trailers. The rest is asked for by Range where offsets are sure: the body has no
// Content-Encoding, and its ETag is strong or, lacking any, its Last-Modified is a minute old.
// Only a 206 of the same version, at the next byte, is joined. Otherwise the request is made
// again, and its answer must begin with the bytes already read. If the download cannot go on,
// Read returns the cut's own error, and the policy's observer learns why.
//
// In a chain of httputil.ReverseProxy, only the proxy nearest the origin resumes a download, and
// says so by the header Resumed-By-Proxy. The others leave a cut to the final client.
// As for any failure, each needs [Handler] to keep the next from multiplying its attempts.
//
// A failed response is read for at most 64 KiB and 250ms, so that its connection can be reused.
//
// # Silent connections
//
// After a policy's timeout or a stall, an HTTP/2 connection gets no more requests. To
// arrange that, Base is handed an OPTIONS request that fails before it is sent, which a
// logging Base will show. That cannot reach a connection on which requests are queued
// behind a blocked write: set HTTP2Config.WriteByteTimeout for those.
//
// # Re-sends inside net/http
//
// After a failure on a reused connection, and after some HTTP/2 resets, net/http sends a
// request again by itself, even one that the server has run. This package decides that in its
// place, so Base sees a write with no GetBody.
//
// A request that never left, as when its connection got a GOAWAY just before, is sent again
// whatever its kind, and at no cost. One that left counts as an attempt, and against budgets,
// so NoRetries stops its re-send. A Transport leaves a write to its policy. A Guard sends it
// again, at most twice, if net/http would have and that is safe.
//
// Base must be an *http.Transport, or pass the request's context down to one; with any other,
// no failure proves that a request never left. If it drops the context's cancellation, a
// re-send is stopped by closing its connection, which cuts the other requests on that.
//
// One harmless re-send is lost. If a keyless write has no body, and a GOAWAY turns it away after it
// has left, it ends uncertain: net/http hides whether the cause was that, or a reset that promises
// nothing. Behind a wrapper in Base, so does one that was refused. Give it a key or a body.
//
// # Secrets
//
// The errors and events of this package hold no userinfo, path, query or body, and no
// header of the request but its idempotency key. StatusError.Header has the response's.
// http.Client does wrap every error in a *url.Error that quotes the URL; an enclosing
// retry.Error cuts that down to the scheme and host, and masks the secrets in an SDK's message.
package retryhttp

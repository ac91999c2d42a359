package retryhttp

import (
	"context"
	"time"
)

// maxHeadStart is the most time that a write gives up, to end before the timer of its client.
const maxHeadStart = 20 * time.Millisecond

// endBeforeClient makes a write end just before http.Client.Timeout fires. After that, the
// client keeps only the text of an error, which would then not match retry.ErrUncertain.
func (x *exchange) endBeforeClient() {
	if x.req.Cancel == nil || !x.mayEndUncertain() { //nolint:staticcheck // a client with a Timeout sets it
		return
	}
	if deadline, ok := x.req.Context().Deadline(); ok {
		headStart := min(time.Until(deadline)/10, maxHeadStart)
		// The response's body needs ctx. Its parent ends with the client's call, or at its own deadline.
		ctx, cancel := context.WithDeadline(x.req.Context(), deadline.Add(-headStart)) //nolint:gosec // see above
		_ = cancel
		x.req = x.req.WithContext(ctx)
	}
}

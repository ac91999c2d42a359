package faults_test

import "slices"

// This file says which plans the promise covers, and what it allows them.

// possible reports whether a program could do what p says.
func (p *plan) possible() bool {
	front, back := &p.Front, &p.Back
	httpOnly := slices.Contains([]request{download, remove, conditional, appending}, front.Request)
	switch {
	case front.Protocol == gRPC && (httpOnly || p.Hop == proxy || p.Hop == inboxed),
		back.Protocol == gRPC && back.Request == conditional,
		back.Decides,
		p.inOutage() && (front.Body.changes() || back.Body.changes()), // it is the only fault
		front.plain() && front.Request.isRead(), back.plain() && back.Request.isRead(),
		p.Hop == gateway && (len(back.Ops) == 0 || back.Ops[0].Kind != keyedOp || back.Detached > 0):
		return false
	}
	// The timeout must belong to a layer that has a policy, and whose context reaches the request.
	switch p.Timeout {
	case attemptTimeout:
		return front.retries()
	case opTimeout:
		return len(front.attached()) > 0
	case callTimeout:
		return front.retries() || len(front.attached()) > 0
	case clientTimeout:
		return front.Protocol != gRPC
	default:
		return true
	}
}

// unseeable names what no library could see in p, or returns "". The judge
// excuses a few more such things, which it names itself.
func (p *plan) unseeable() string {
	for _, c := range []*caller{&p.Front, &p.Back} {
		if why := c.unseeable(c == &p.Front); why != "" {
			return why
		}
	}
	switch {
	case p.Front.unguarded() && p.Hop != direct:
		return "an SDK with no guard repeats a request, which to a hop is a new one"
	case p.Back.Adapter == noAdapter && !p.Back.Request.isRead() && p.Back.innermost() != keyedOp && p.Back.innermost() != atMostOnceOp:
		return "a service makes a write that passes through nothing of ours, and that no op declares"
	case p.Hop == inboxed && p.Front.Request == keyless && !p.Inbox.UnderHandler:
		return "a service has no Handler, and no key to keep"
	}
	return ""
}

func (c *caller) unseeable(isApplication bool) string {
	// To a service, the key that its caller made up is a key like any other.
	unsafe := c.Request == keyless || c.Request == appending || c.Request == madeUpKey && isApplication
	switch {
	case c.Loop > 0 && len(c.attached()) == 0 && (!c.Request.isRead() || c.Adapter != guard):
		return "with no op around it, an SDK's repeat looks like a new request"
	case c.Request == keyless && c.declaresAnyWriteSafe():
		return "an idempotent op declares that a write with no key is safe to repeat, and it is not"
	case c.Request == appending && c.innermost() != atMostOnceOp:
		return "a PUT appends, and no op that it can find says so"
	case c.Request == conditional && c.Detached > 0 && isApplication:
		return "an op that the request cannot find reads again, and makes its change under a new precondition"
	case c.Request == madeUpKey && c.Detached > 0 && isApplication && c.declaresAnyWriteSafe() && !c.leavesNewKeyToAdapter():
		return "an idempotent op that the request cannot find makes a new key, which to it looks like a steady one"
	case c.Adapter == noAdapter && (c.Request == conditional || unsafe && len(c.Ops) > 0 && c.innermost() != atMostOnceOp):
		return "an op declares that a write is safe to repeat, and nothing of ours sees that write"
	}
	return ""
}

// plain reports whether c uses net/http and nothing more.
func (c *caller) plain() bool { return c.Adapter == noAdapter && c.Loop == 0 }

// unguarded reports whether c uses an SDK that has a loop, with nothing of ours under it.
func (c *caller) unguarded() bool { return c.Adapter == noAdapter && c.Loop > 0 }

// retries reports whether c's adapter has a policy.
func (c *caller) retries() bool { return c.Adapter != guard && c.Adapter != noAdapter }

// leavesNewKeyToAdapter reports whether c's adapter would make a key up. Under an SDK's loop, each try would get another.
func (c *caller) leavesNewKeyToAdapter() bool { return c.AddKey && c.Loop == 0 && !c.inKeyedOp() }

func (c *caller) inKeyedOp() bool {
	return slices.ContainsFunc(c.attached(), func(o op) bool { return o.Kind == keyedOp })
}

// attached returns the ops whose context reaches the request.
func (c *caller) attached() []op { return c.Ops[c.Detached:] }

// innermost returns the kind of the last of those, or "".
func (c *caller) innermost() opKind {
	if len(c.attached()) == 0 {
		return ""
	}
	return c.Ops[len(c.Ops)-1].Kind
}

// declaresAnyWriteSafe reports whether c has an idempotent op with no at-most-once op inside it.
func (c *caller) declaresAnyWriteSafe() bool {
	for _, o := range slices.Backward(c.Ops) {
		if o.Kind != keyedOp {
			return o.Kind == idempotentOp
		}
	}
	return false
}

// limit is the most sends that c may make, not counting those that are redirected: the largest
// limit among its layers. Layers that a context does not link cannot find each other, and multiply.
func (c *caller) limit() int {
	limit := c.Attempts
	switch {
	case c.Adapter == noAdapter:
		limit = 1 // see message.unseenCall
	case c.Adapter == guard && len(c.attached()) == 0:
		limit = c.Loop * 3 // no op sets one, so net/http may send each read twice more
	case c.Adapter == guard:
		limit = c.Loop
	case c.Loop > 0:
		limit += c.Loop - 1 // each further try of the loop is one request
	}
	return largest(c.Ops[:c.Detached], 1) * largest(c.attached(), limit)
}

func largest(ops []op, limit int) int {
	for _, o := range ops {
		limit = max(limit, o.Attempts)
	}
	return limit
}

package nest

// The tree knows calls, and nothing of requests. What package adapter remembers
// about requests hangs on it as memos, which guard their own fields.

// An AttemptMemo lasts as long as one attempt.
type AttemptMemo interface {
	// Cost returns the largest count of attempts among the calls that only the memo
	// knows of, and that have not recovered.
	Cost() int
}

// A CallMemo lasts over all the attempts of a call.
type CallMemo interface {
	// Settle records that the call's uncertain writes did not happen.
	Settle()

	// Advance records that the call goes on from here, and will not run again what has succeeded.
	Advance()
}

// Memo returns the memo of the nearest attempt or, outside any call, of the
// nearest budget. It returns nil if there is neither.
func (l Limits) Memo(create func() AttemptMemo) AttemptMemo {
	var s *attemptState
	switch {
	case l.Attempt != nil:
		s = ensure(&l.Attempt.state)
	case l.budgets != nil:
		s = ensure(&l.budgets.state)
	default:
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.memo == nil {
		s.memo = create()
	}
	return s.memo
}

// Advance tells c's memo, if it has one.
func (c *Call) Advance() {
	s := c.state.Load()
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.memo != nil {
		s.memo.Advance()
	}
}

// CallMemo returns the memo of a's call.
func (a *Attempt) CallMemo(create func() CallMemo) CallMemo {
	s := ensure(&a.call.state)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.memo == nil {
		s.memo = create()
	}
	return s.memo
}

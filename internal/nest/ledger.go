package nest

// A write goes up the tree when it happens. So each call knows at any time what has
// been written in it, and what is being written, without asking the calls that are running.

// A ledger is what a call knows of the writes in it. The call's mutex guards it.
type ledger struct {
	writes  Writes            // that have ended, so Running is zero
	effects int               // how many of those had any Writes.Effects
	running [writeSorts]int32 // for each sort, how many running children show it

	own   Write // the call's own write, once it has been announced
	shown Write // what the parent counts as running, for this call and all in it
}

// nested returns the writes in the call, but for those that one running child shows.
func (l *ledger) nested(but Write) Writes {
	w := l.writes
	for sort, children := range l.running {
		if children > int32(but>>sort&1) {
			w.Running |= 1 << sort
		}
	}
	return w
}

// replace counts a running child's writes anew.
func (l *ledger) replace(was, now Write) {
	for sort := range l.running {
		l.running[sort] += int32(now>>sort&1) - int32(was>>sort&1)
	}
}

func (l *ledger) add(w Writes) {
	l.writes.Done |= w.Done
	if l.writes.Uncertain |= w.Uncertain; w.Effects() != 0 {
		l.effects++
	}
}

// update changes c's ledger, and those of the calls around it. Added are the nested writes that the change brings.
func (c *Call) update(added Write, change func(*ledger)) {
	s := ensure(&c.state)
	s.mu.Lock()
	defer s.mu.Unlock()
	if change(&s.ledger); c.parent == nil {
		return
	}
	if c.returned.Load() { // nothing will report how they end
		c.parent.call.AddWrites(Writes{Uncertain: late{}.past(c).mark(c.outward(added))})
		return
	}
	c.show(s, c.outward(added))
}

// show brings the parent's count of c's writes up to date. Added are those that are new to it. The caller holds s.mu.
func (c *Call) show(s *callState, added Write) {
	was, now := s.shown, s.own|c.outward(s.nested(0).all())
	s.shown = now
	c.parent.call.update(added, func(l *ledger) { l.replace(was, now) })
}

// closeLedger gives the call around c, which has returned, the writes of c and of all in it.
// They take the place of what was running in one step, so that it never misses one.
func (c *Call) closeLedger(own Writes, succeeded bool) (all Writes) {
	if c.state.Load() == nil && own.Any() == 0 {
		return all
	}
	all = c.outside(c.NestedWrites(), succeeded)
	if all.Done, all.Uncertain = all.Done|own.Done, all.Uncertain|own.Uncertain; all.Any() != 0 {
		c.passKeyOn(succeeded)
	}
	s := ensure(&c.state)
	s.mu.Lock()
	defer s.mu.Unlock()
	was := s.shown
	s.shown = 0
	c.parent.call.update(all.Any(), func(l *ledger) {
		l.replace(was, 0)
		l.add(all)
	})
	return all
}

// AddWrites records writes in c that are no call's of their own.
func (c *Call) AddWrites(w Writes) {
	if w.Any() != 0 {
		c.update(w.Any(), func(l *ledger) { l.add(w) })
	}
}

// Settle records that c is known not to have happened. That clears its uncertain
// writes, but cannot undo one that was seen to succeed and that stops c.
func (c *Call) Settle() {
	c.update(0, func(l *ledger) {
		l.writes = Writes{Done: l.writes.Done & c.Kind.StoppedBy(), Checkpointed: l.writes.Checkpointed}
		s := c.state.Load()
		if s.keys.settle(); s.memo != nil {
			s.memo.Settle()
		}
	})
}

// NestedWrites returns the writes of all calls nested in c, running or not.
func (c *Call) NestedWrites() Writes { return c.nestedWrites(0) }

func (c *Call) nestedWrites(but Write) Writes {
	s := c.state.Load()
	if s == nil {
		return Writes{}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.nested(but)
}

// nestedWritesBut returns all the writes in c but those of one running child, which may be nil.
func (c *Call) nestedWritesBut(child *Call) Write {
	if child == nil || child.parent.call != c {
		return c.NestedWrites().all()
	}
	s := ensure(&child.state)
	s.mu.Lock()
	defer s.mu.Unlock()
	return c.nestedWrites(s.shown).all()
}

// Effects returns a count that grows whenever a call nested in a's ends with any Writes.Effects.
func (a *Attempt) Effects() int {
	s := a.call.state.Load()
	if s == nil {
		return 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.effects
}

package nest

// Announce tells the calls around c that its write, if it is one, is about to be made.
// If it returns an error, the write must not be.
func (c *Call) Announce() error {
	w := c.OwnWrite()
	if w == 0 {
		return nil
	}
	if err := c.Outer().announce(w); err != nil {
		return err
	}
	s := ensure(&c.state)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.own = w
	c.show(s, w)
	return nil
}

// announce calls the BeforeUnsafe of each enclosing call that the write w would stop.
// Only a Commit is known to be Final beforehand.
func (l Limits) announce(w Write) error {
	for a := range l.Enclosing() {
		c, stops := a.call, StopsAll
		if c.Kind == Keyed { // to a call with no key, a keyless write is safe or is its own effect
			stops = c.Kind.StoppedBy()
		}
		if c.BeforeUnsafe != nil && w&stops != 0 {
			if err := c.BeforeUnsafe(w&Final != 0); err != nil {
				return err
			}
		}
		w = c.outward(w)
	}
	return nil
}

package nest

// Announce calls the BeforeUnsafe of each enclosing call that the write w, which is
// about to be made, would stop. If it returns an error, w must not be made.
// Only a Commit is known to be Final beforehand.
func (l Limits) Announce(w Write) error {
	for a := range l.Enclosing() {
		c, stops := a.call, StopsAll
		if c.kind == Keyed { // to a call with no key, a keyless write is safe or is its own effect
			stops = c.kind.StoppedBy()
		}
		if c.beforeUnsafe != nil && w&stops != 0 {
			if err := c.beforeUnsafe(w&Final != 0); err != nil {
				return err
			}
		}
		w = c.outward(w)
	}
	return nil
}

package nest

// A goroutine may write after the call that started it has returned, and has said that it
// had no effect. The ops further out must then see the write as that call would have shown it.

// late is the sorts that a write gains from such calls.
type late struct {
	always Write // it is their effect after all
	keyed  Write // if it has a key
}

// past returns l, with what a write gains from c, which has returned.
func (l late) past(c *Call) late {
	if l.always |= c.late.always; c.failed.Load() { // a success has told of its effect
		l.always |= c.OwnWrite() & StopsAll
	}
	l.keyed |= c.outward(OwnKey) & StopsAll
	return l
}

// mark returns w with what it gains.
func (l late) mark(w Write) Write {
	if w&(OwnKey|ForeignKey) != 0 {
		w |= l.keyed
	}
	if w != 0 {
		w |= l.always
	}
	return w
}

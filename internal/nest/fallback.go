package nest

// While another receiver is untried, it is a better bet than a retry of this one. So a nested
// call gives way: it returns its failure at once. But it does so only if the work can then move.

// MayMove reports whether the work of c may go to another receiver, which does not know
// this one's keys. MayHaveRun says that an attempt of c may have had an effect.
func (c *Call) MayMove(mayHaveRun bool) bool { return c.mayMove(c.NestedWrites().all(), mayHaveRun) }

func (c *Call) mayMove(nested Write, mayHaveRun bool) bool {
	switch {
	case c.Committed() != nil:
		return false
	case c.Kind.Idempotent():
		return nested&(OwnKey|ForeignKey|StopsAll) == 0
	}
	return !mayHaveRun && nested == 0 && !c.Checkpointed()
}

// GivesWay reports whether an enclosing call could move to another receiver, if c failed now.
func (c *Call) GivesWay(mayHaveRun bool) bool {
	return c.Outer().givesWay(c, c.Writer, mayHaveRun)
}

// GivesWay is [Call.GivesWay] for a loop that is not in the tree.
func (l Limits) GivesWay(w Writer, mayHaveRun bool) bool { return l.givesWay(nil, w, mayHaveRun) }

// givesWay follows the failure of a call outward, and adds up what each op would know by then.
func (l Limits) givesWay(failing *Call, w Writer, mayHaveRun bool) bool {
	if !l.Allowance().HasFallback {
		return false
	}
	var writes Write
	if failing != nil {
		writes = failing.outward(failing.NestedWrites().all())
	}
	ofWrite := false
	for a := range l.Enclosing() {
		op := a.call
		if ofWrite = ofWrite || w.Kind != Idempotent; mayHaveRun {
			writes |= a.WriteOf(w)
		}
		writes |= op.nestedWritesBut(failing)

		// A read's failure proves nothing of an op that writes, and may have done so unseen.
		unproven := !ofWrite && op.Kind != Idempotent
		mayHaveRun = mayHaveRun || a.MayHaveRun || writes != 0 || unproven
		if a.HasFallback && op.mayMove(writes, mayHaveRun) {
			return true
		}
		failing, w, writes = op, op.Writer, op.outward(writes)
	}
	return false
}

package nest

import "context"

// A Doubt is the evidence that an uncertain error carries, for an op that gets the
// error and was not linked to the call that failed. The zero Doubt stops no op.
type Doubt struct {
	Own    Writer   // the call, if it may have had an effect
	Nested Write    // the writes in it, as the op around it sees them
	Apart  *Attempt // see Detach; may be nil
	NewKey bool     // as in Terms
}

// Doubt returns the evidence for the error of c. Own says that c itself may have had an effect.
func (c *Call) Doubt(ctx context.Context, own bool) *Doubt {
	d := &Doubt{Nested: c.outward(c.NestedWrites().all()), Apart: ApartFrom(ctx), NewKey: c.NewKey}
	if own {
		d.Own = c.Writer
	}
	return d
}

// To returns the writes that d means to the op c, which has this key. C may be nil.
func (d *Doubt) To(c *Call, key string) Write {
	if d.Apart != nil && d.Apart.call == c {
		return 0
	}
	if d.NewKey {
		return Rekeyed
	}
	return d.Own.To(key) | d.Nested
}

type apartKey struct{}

// Detach returns a context at the top of a workflow. What is done under it is no
// part of the op around ctx, even if that op returns its error.
func Detach(ctx context.Context) context.Context {
	l := From(ctx)
	if l.Attempt != nil {
		ctx = context.WithValue(ctx, apartKey{}, l.Attempt)
	}
	return With(ctx, Limits{Clock: l.Clock})
}

// ApartFrom returns the attempt that ctx was last detached from, or nil.
func ApartFrom(ctx context.Context) *Attempt {
	a, _ := ctx.Value(apartKey{}).(*Attempt)
	return a
}

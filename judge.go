package retry

import (
	"errors"
	"time"
)

// judge ranks the sources of a verdict on an error tree: markers, then the
// policy's classifier, then a nested call's own verdict, then the default table.
type judge struct {
	custom Classifier
	keyed  bool      // the op has a key
	now    time.Time // for the dates in hints; if zero, headers are not read
}

// chain is what one unbranched run of wrapped errors holds.
type chain struct {
	mark   Verdict       // of the markers, outermost first
	retry  bool          // an After marker outranks the class
	call   *Error        // the outermost nested call
	sealed bool          // a marker outside that call speaks for the effect
	hint   time.Duration // the longest in any headers
	parts  []error       // the join that ends the chain, if one does
}

// classify returns the verdict on err, and whether any part of it was recognised.
func (j *judge) classify(err error) (v Verdict, recognised bool) {
	if err == nil {
		return Verdict{}, false
	}
	c := j.walk(err)

	var joined Verdict
	if c.parts != nil {
		joined, recognised = j.join(c.parts)
	}
	v = c.mark
	if recognised {
		v = v.or(joined)
	} else if v.Class == ClassUnknown && j.custom != nil {
		v = v.or(j.custom(err))
	}
	if c.call != nil {
		v = v.or(c.call.verdict())
	}
	if v.Class == ClassUnknown {
		v = v.or(recognise(err, j.keyed))
	}

	if c.call != nil && !c.sealed {
		v.Effect = c.call.Effect
	}
	if c.retry {
		v = worthRetrying(v)
	}
	v.After = max(v.After, joined.After, c.hint)
	return v, recognised || v.Class != ClassUnknown
}

//nolint:errorlint // it visits each link by itself
func (j *judge) walk(err error) (c chain) {
	for ; err != nil; err = cause(err) {
		switch e := err.(type) {
		case *marked:
			c.retry = c.retry || e.retry && c.mark.Class == ClassUnknown
			c.mark = c.mark.or(e.verdict)
		case *Error:
			if c.call == nil {
				c.call, c.sealed = e, c.mark.Class != ClassUnknown || c.mark.Effect != EffectUnknown
				c.hint = max(c.hint, e.verdict().After)
			}
			if e.Err == nil && !errors.Is(e.Reason, ErrBudget) && !isTimeout(e.Reason) {
				c.mark = c.mark.or(Verdict{Class: ClassPermanent}) // it was refused, and would be again
			}
		case *StatusError:
			if len(e.Header) > 0 && !j.now.IsZero() {
				hint, _ := RetryAfter{}.Parse(e.Header, j.now)
				c.hint = max(c.hint, hint)
			}
		case interface{ Unwrap() []error }:
			c.parts = e.Unwrap()
		}
	}
	return c
}

// caution orders the classes so that a join takes the most cautious of its parts.
var caution = map[Class]int{ClassTransient: 0, ClassThrottled: 1, ClassUnknown: 2, ClassDenied: 3, ClassPermanent: 4}

func (j *judge) join(parts []error) (all Verdict, recognised bool) {
	first := true
	for _, part := range parts {
		if part == nil {
			continue
		}
		v, known := j.classify(part)
		recognised = recognised || known
		if first || caution[v.Class] > caution[all.Class] {
			all.Class = v.Class
		}
		if first || all.Effect == EffectNone || v.Effect == EffectUnknown {
			all.Effect = v.Effect
		}
		all.After, first = max(all.After, v.After), false
	}
	return all, recognised
}

// cause returns the next link in err's chain. For a nested call that is its
// last failure, and not its reason for stopping.
func cause(err error) error {
	if e, ok := err.(*Error); ok { //nolint:errorlint // one link at a time
		return e.Err
	}
	return errors.Unwrap(err)
}

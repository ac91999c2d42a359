package retry

import (
	"reflect"
	"slices"
)

// alsoRetrying returns own, which may be nil, changed to retry these statuses
// in place of any that an earlier call of it added.
func alsoRetrying(statuses []int, own Classifier) Classifier {
	own = withoutStatuses(own)
	if len(statuses) == 0 {
		return own
	}
	return (&statusList{statuses: statuses, listed: RetryStatuses(statuses...), own: own}).classify
}

// A statusList lays retry_statuses over a policy's own classifier.
type statusList struct {
	statuses    []int
	listed, own Classifier
}

func (l *statusList) classify(err error) Verdict {
	if request, ok := err.(*ownQueryError); ok { //nolint:errorlint // it is never wrapped
		request.own = l.own
		return Verdict{}
	}
	if l.own == nil {
		return l.listed(err)
	}
	v := l.own(err)
	switch {
	case v.Class == ClassUnknown:
		return v.or(l.listed(err))
	case slices.Contains(l.statuses, lookUp(err, false).status):
		return worthRetrying(v)
	}
	return v
}

// An ownQueryError asks a statusList for the classifier beneath it. A Policy
// holds the list only as a function, and so can reach it only by a call.
type ownQueryError struct {
	error
	own Classifier
}

// withoutStatuses returns the classifier beneath c if c is a statusList's, and otherwise c, uncalled.
func withoutStatuses(c Classifier) Classifier {
	if reflect.ValueOf(c).Pointer() != reflect.ValueOf(new(statusList).classify).Pointer() {
		return c
	}
	request := ownQueryError{error: ErrInvalid}
	c(&request)
	return request.own
}

package retry

// maxHistory bounds Error.History, so that memory is constant under Unlimited.
const maxHistory = 10

// history holds the first failure of a call, which often explains the rest, and
// the latest ones. It allocates nothing for the first two.
type history struct {
	first   Failure
	between []Failure
	latest  Failure
}

func (h *history) empty() bool { return h.latest.Attempt == 0 }

// shift makes room for a new latest failure.
func (h *history) shift() {
	switch {
	case h.latest.Attempt <= 1:
		h.first = h.latest
	case len(h.between) < maxHistory-2:
		h.between = append(h.between, h.latest)
	default:
		copy(h.between, h.between[1:])
		h.between[len(h.between)-1] = h.latest
	}
}

func (h *history) list() []Failure {
	all := make([]Failure, 0, len(h.between)+2)
	if h.latest.Attempt > 1 {
		all = append(append(all, h.first), h.between...)
	}
	return append(all, h.latest)
}

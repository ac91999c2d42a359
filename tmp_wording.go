package retry

import (
	"fmt"

	"github.com/retry/retry/internal/known"
)

// isMiss reports whether the error at the end of err's chain is a lookup that found nothing.
func isMiss(err error) bool {
	if next := cause(err); next != nil {
		return isMiss(next)
	}
	return err != nil && known.IsMiss(textOf(err))
}

// textOf is err.Error(), even if that panics on a nil pointer.
func textOf(err error) (text string) {
	defer func() {
		if recover() != nil {
			text = fmt.Sprintf("a %T with a nil pointer", err)
		}
	}()
	return err.Error()
}

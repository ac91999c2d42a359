package known

import "strings"

// QuotesDoubt reports whether err itself is a timeout that has only the text of an uncertain
// error. An http.Client makes such an error when its Timeout has fired.
func QuotesDoubt(err error) bool {
	defer func() { _ = recover() }() // a method of err has panicked
	timeout, ok := err.(interface{ Timeout() bool })
	return ok && timeout.Timeout() && strings.Contains(err.Error(), "; outcome uncertain: ")
}

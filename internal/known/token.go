package known

import "errors"

// IsTokenFailure reports whether err is an OAuth 2 client's failure to get its token. The
// request that needed it has not left, but an earlier one may have: err does not show that.
func IsTokenFailure(err error) bool {
	for n := 0; err != nil && n < maxLinks; n, err = n+1, errors.Unwrap(err) {
		if hasPrefix(err.Error(), tokenFailures) {
			return true
		}
	}
	return false
}

// tokenFailures begin the errors of golang.org/x/oauth2, and of Google's successor to it.
var tokenFailures = []string{"oauth2: ", "oauth2/google: ", "auth: cannot fetch token"}

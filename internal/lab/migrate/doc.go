// Package migrate holds the code of docs/migrating.md: the same job done with
// another library and with this one, so that tests can compare the two.
package migrate

import (
	"context"
	"errors"
)

var errNotFound = errors.New("no such user")

// A lookup stands for the application's own call.
type lookup func(context.Context) (string, error)

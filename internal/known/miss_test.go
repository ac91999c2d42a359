package known_test

import (
	"database/sql"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry/internal/known"
)

func TestMisses(t *testing.T) {
	chain := known.Chain{Next: errors.Unwrap, Reply: func(error) (known.Reply, bool) { return known.Reply{}, false }}
	_, noFile := os.Stat(filepath.Join(t.TempDir(), "none"))
	for i, miss := range []error{
		sql.ErrNoRows, noFile, grpcError(5), &Error{code: 5}, &fieldError{StatusCode: 404}, awsError{status: 400, code: "ResourceNotFoundException"},
	} {
		assert.True(t, chain.IsMiss(fmt.Errorf("reading: %w", miss)), i)
	}
	for i, other := range []error{
		nil, errBoom, grpcError(14), &fieldError{StatusCode: 400, Err: sql.ErrNoRows}, &net.OpError{Op: "dial", Err: syscall.ENOENT},
		errors.Join(errBoom, noFile), (*fieldError)(nil),
	} {
		assert.False(t, chain.IsMiss(other), i)
	}
}

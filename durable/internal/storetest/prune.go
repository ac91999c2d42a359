package storetest

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// AssertPruneRests checks that a slow prune of several batches lets go of SQLite's
// lock for longer than another process's writer sleeps. Call it in a synctest bubble.
func AssertPruneRests(t *testing.T, prune func(context.Context, time.Duration, func(int)) (int, error)) {
	t.Helper()
	var longest time.Duration
	last := time.Now()
	_, err := prune(t.Context(), time.Hour, func(int) {
		longest = max(longest, time.Since(last))
		time.Sleep(150 * time.Millisecond) // as if the batch took this long
		last = time.Now()
	})
	require.NoError(t, err)
	assert.Greater(t, longest, 100*time.Millisecond)
}

package main

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/goleak"

	"github.com/retry/retry"
	"github.com/retry/retry/retrytest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestTimeline(t *testing.T) {
	var out strings.Builder
	clock := retrytest.NewClock()

	run(t.Context(), &out, retry.Policy{Clock: clock})

	assert.Equal(t, []string{
		"received: 3", "received: 2", "received: 1",
		"received: 0, charges made: 0", "received: 2, charges made: 1", "received: 3",
	}, regexp.MustCompile(`received: .*`).FindAllString(out.String(), -1))
	assert.GreaterOrEqual(t, clock.Sleeps()[2], time.Second, "the wait for Retry-After")
	assert.Equal(t, 3, strings.Count(out.String(), "client  success"))
}

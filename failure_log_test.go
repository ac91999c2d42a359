package retry_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry"
)

func TestAFailureIsLoggedWithoutItsText(t *testing.T) {
	err := fmt.Errorf("charging Ann Smith: %w", &retry.StatusError{Code: 503})
	f := retry.Failure{Err: err, Verdict: retry.Classify(err)}
	assert.Equal(t, "[class=transient status=503 error=503 Service Unavailable]", f.LogValue().String())
	assert.Empty(t, retry.Failure{}.LogValue().Group())
}

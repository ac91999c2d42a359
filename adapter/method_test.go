package adapter_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/retry/retry/adapter"
)

func TestIsSafeMethod(t *testing.T) {
	for method, safe := range map[string]bool{"GET": true, "QUERY": true, "PUT": false, "POST": false, "get": false} {
		assert.Equal(t, safe, adapter.IsSafeMethod(method), method)
	}
}

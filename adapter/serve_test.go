package adapter_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/adapter"
	"github.com/retry/retry/retrytest"
)

func TestSignalsCrossInTheHeadersOfAnAnswer(t *testing.T) {
	exhausted, uncertain := adapter.Signals{Exhausted: true}, adapter.Signals{Uncertain: true}
	final := adapter.Signals{Uncertain: true, Final: true}
	for name, c := range map[string]struct {
		kind     adapter.Kind
		result   error
		byStatus map[int]adapter.Signals
	}{
		"a failed read":         {adapter.Read, errLost, map[int]adapter.Signals{200: {}, 302: {}, 404: {}, 429: exhausted, 503: exhausted}},
		"a write":               {adapter.Keyless, nil, map[int]adapter.Signals{200: {}, 303: {}, 307: uncertain, 403: uncertain, 503: {}}},
		"an at-most-once write": {adapter.AtMostOnce, nil, map[int]adapter.Signals{200: {}, 303: final, 304: {}, 503: final}},
	} {
		ctx, incoming := adapter.Serve(t.Context())
		_ = adapter.Do(ctx, instant, adapter.Request{Kind: c.kind}, retrytest.NewScript(c.result).Run)
		for status, want := range c.byStatus {
			h := http.Header{}
			incoming.SetHeaders(h, status)
			assert.Equal(t, want, adapter.SignalsIn(h), "%s, then %d", name, status)
		}
		incoming.End()
	}
}

func TestWroteLeavesOutTheWritesBeforeServe(t *testing.T) {
	ctx, outer := adapter.Serve(t.Context())
	defer outer.End()
	write := sending(1, adapter.Request{}, retrytest.NewScript().Run)
	require.NoError(t, write(ctx))

	ctx, inner := adapter.Serve(ctx)
	defer inner.End()
	assert.True(t, outer.Wrote())
	assert.False(t, inner.Wrote())
	require.NoError(t, write(ctx))
	assert.True(t, inner.Wrote())
}

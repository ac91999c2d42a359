package outbox_test

import (
	"crypto/sha256"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
)

// tryEnqueue commits whatever an Enqueue of key "k" did, and returns its error.
func tryEnqueue[T any](r *rig, q *outbox.Queue[T], payload T) (err error) {
	r.t.Helper()
	inTx(r.t, r.Backend, func(tx outbox.Tx) { _, err = q.Enqueue(r.t.Context(), tx, "acme", "k", payload) })
	return err
}

func TestAPayloadThatWouldLoseDataIsRefused(t *testing.T) {
	type money struct{ cents int }
	type charge struct{ Amount money }
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, outbox.Config{}, action{})
		q, _ := registerAs[charge](r, "charge")
		err := tryEnqueue(r, q, charge{money{cents: 4999}})
		assert.ErrorIs(t, err, retry.ErrInvalid)
		assert.ErrorContains(t, err, ".Amount.cents is unexported")
		assert.Zero(t, r.count("retry_outbox"))
	})
}

func TestSendGetsThePayloadThatWasEnqueued(t *testing.T) {
	type event struct {
		Body json.RawMessage
		Meta map[string]any
	}
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, outbox.Config{}, action{})
		q, sent := registerAs[event](r, "event")
		payload := event{
			Body: json.RawMessage("{ \"html\": \"<b>&</b>\" }\n"),
			Meta: map[string]any{"rate": 0.1, "count": 3.0, "id": json.Number("9007199254740993")},
		}
		require.NoError(t, tryEnqueue(r, q, payload))
		r.run()
		assert.Equal(t, payload, receive(t, sent))
	})
}

func TestAmountsThatDifferInALateDigitConflict(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, fakeTime(), action{})
		q, _ := registerAs[json.Number](r, "transfer")
		require.NoError(t, tryEnqueue(r, q, "1"))
		assert.ErrorIs(t, tryEnqueue(r, q, "1.000000000000000001"), retry.ErrKeyConflict)

		record, err := q.Step(t.Context(), "acme", "k")
		require.NoError(t, err)
		_, err = r.Erase(t.Context(), changeTo(record))
		require.NoError(t, err)
		assert.ErrorIs(t, tryEnqueue(r, q, "1.000000000000000001"), retry.ErrKeyConflict)
		assert.NoError(t, tryEnqueue(r, q, "1.0"))
	})
}

func TestARepeatMatchesTheDigestOfAnEarlierSchema(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, fakeTime(), action{})
		q, sent := registerAs[json.Number](r, "transfer")
		const amount = json.Number("1.000000000000000001")
		require.NoError(t, tryEnqueue(r, q, amount))
		rounded := sha256.Sum256([]byte("1"))
		r.exec("UPDATE retry_outbox SET payload_digest = $1", rounded[:])

		assert.NoError(t, tryEnqueue(r, q, amount))
		assert.ErrorIs(t, tryEnqueue(r, q, "1.000000000000000002"), retry.ErrKeyConflict)
		record, err := q.Step(t.Context(), "acme", "k")
		require.NoError(t, err)
		assert.Equal(t, amount, receive(t, sent))
		_, err = r.Erase(t.Context(), changeTo(record))
		require.NoError(t, err)
		assert.NoError(t, tryEnqueue(r, q, amount))
	})
}

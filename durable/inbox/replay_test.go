package inbox_test

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/inbox"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/retryhttp"
)

func TestAReplayThatLacksItsBodyIsAnErrorThatNobodyRetries(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, inbox.Config{})
		var results []string
		s := r.serve(inbox.HTTPConfig{Observe: func(_ context.Context, result string) { results = append(results, result) }},
			func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 1<<20+1)) })
		_, err := order(t.Context(), s, retryhttp.Transport{}, "k")
		require.NoError(t, err)

		_, err = order(t.Context(), s, retryhttp.Transport{}, "k")
		assert.ErrorIs(t, err, retry.ErrUncertain, "and not a refusal, after which a new key would be safe")
		s.Close()
		assert.Equal(t, []string{"ran", "response_unavailable"}, results)
	})
}

func compressed[W io.WriteCloser](newWriter func(io.Writer) W, text string) string {
	var b bytes.Buffer
	w := newWriter(&b)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return b.String()
}

func TestAReplaySuitsTheEncodingsThatItsRequestAccepts(t *testing.T) {
	const text, unavailable = `{"id":7}`, "500 response_unavailable"
	zipped := compressed(gzip.NewWriter, text)
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, inbox.Config{})
		for i, c := range []struct{ encoding, body, accept, want string }{
			{"gzip", zipped, "", text},
			{"gzip", zipped, "identity", text},
			{"gzip", zipped, "br, *, gzip;q=0", text},
			{"x-gzip", zipped, "*; q=0.0", text},
			{"deflate", compressed(zlib.NewWriter, text), "gzip", text},
			{"gzip, deflate", compressed(zlib.NewWriter, zipped), "", text},
			{"gzip", zipped, "br, GZIP;q=0.5", zipped},
			{"gzip", zipped, "*", zipped},
			{"br", "opaque", "gzip, br", "opaque"},
			{"identity", text, "", text},
			{"br", "", "", ""},
			{"br", "opaque", "gzip", unavailable},
			{"gzip", zipped[:len(zipped)-1], "", unavailable},
		} {
			s := r.serve(leased, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Encoding", c.encoding)
				w.Header().Set("Content-Type", "application/json")
				_, _ = io.WriteString(w, c.body)
			})
			s.Client().Transport.(*http.Transport).DisableCompression = true
			key := strings.Repeat("k", i+1)
			require.Equal(t, c.body, s.post(key, "Accept-Encoding", c.encoding).body)

			got := s.post(key, "Accept-Encoding", c.accept)
			if c.want == unavailable {
				assert.Equal(t, unavailable, got.problem(), c)
				continue
			}
			assert.Equal(t, c.want, got.body, c)
			assert.Equal(t, c.want == c.body, got.header.Get("Content-Encoding") != "", c)
			assert.Equal(t, "application/json", got.header.Get("Content-Type"))
		}
	})
}

func TestAReplayHasTheTrailers(t *testing.T) {
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		s := newRig(t, b, inbox.Config{}).serve(leased, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Trailer", "export-status, Set-Cookie")
			_, _ = io.WriteString(w, "row 1")
			w.Header().Set("Export-Status", "incomplete")
			w.Header().Set("Set-Cookie", "session=s3cret")
			w.Header().Set(http.TrailerPrefix+"Rows", "1")
			w.Header().Set("Too-Late", "for a header")
		})
		s.post("k")
		assert.Equal(t, http.Header{"Export-Status": {"incomplete"}, "Rows": {"1"}}, s.post("k").trailer)
	})
}

func doWith[T any](r *rig, key retry.Key, result T) (T, bool, error) {
	return inbox.Do(r.t.Context(), r.Inbox, callOf(key), func(ctx context.Context, tx any) (T, error) {
		return result, storetest.ExecIn(ctx, tx, addEffect)
	})
}

func TestAResultComesBackTheSameOrIsRefused(t *testing.T) {
	type money struct{ cents int }
	type invoice struct {
		Total money
		At    time.Time
		Raw   json.RawMessage
		Extra any
	}
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, inbox.Config{})
		_, _, err := doWith(r, "lossy", invoice{Total: money{4999}})
		assert.ErrorIs(t, err, retry.ErrInvalid)
		assert.ErrorContains(t, err, "cents")
		assert.Zero(t, r.count("effects"))

		whole := invoice{At: time.Unix(1e9, 0).UTC(), Raw: json.RawMessage(`{"a": "<b>"}`), Extra: []any{1.5, json.Number("9007199254740993")}}
		for _, want := range []bool{false, true} {
			got, replayed, err := doWith(r, "whole", whole)
			require.NoError(t, err)
			assert.Equal(t, whole, got)
			assert.Equal(t, want, replayed)
		}
	})
}

func TestAmountsThatDifferInALateDigitAreTwoRequests(t *testing.T) {
	const first, same, other = `{"amount":1.000000000000000001}`, `{"amount": 10.000000000000000010e-1}`, `{"amount":1.000000000000000002}`
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, inbox.Config{})
		s := r.serve(leased, r.create)
		post := func(body string) reply { return s.send(t.Context(), "POST /orders", body, "Idempotency-Key", "http") }
		do := func(payload string) error {
			_, _, err := r.do(inbox.Call{Account: "acme", Key: "call", Action: "pay", Payload: []byte(payload)})
			return err
		}
		for _, body := range []string{first, same} {
			assert.Equal(t, http.StatusCreated, post(body).status)
			assert.NoError(t, do(body))
		}
		assert.Equal(t, "422 key_reused", post(other).problem())
		assert.ErrorIs(t, do(other), retry.ErrKeyConflict)
		assert.Equal(t, 2, r.count("effects"))
	})
}

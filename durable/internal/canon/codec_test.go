package canon_test

import (
	"database/sql"
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/durable/internal/canon"
)

type money struct{ cents int }

type line struct {
	Name  string
	Price money
}

// price keeps its unexported field by its own methods.
type price struct{ cents int }

func (p price) MarshalJSON() ([]byte, error)     { return json.Marshal(p.cents) }
func (p *price) UnmarshalJSON(text []byte) error { return json.Unmarshal(text, &p.cents) }

// forgetful has methods that do not.
type forgetful struct{ cents int }

func (f forgetful) MarshalJSON() ([]byte, error) { return json.Marshal(f.cents) }
func (*forgetful) UnmarshalJSON([]byte) error    { return nil }

type secret struct{ text string }

func (secret) MarshalText() ([]byte, error)       { return []byte("***"), nil }
func (s *secret) UnmarshalText(text []byte) error { s.text = string(text); return nil }

// wrapped has the usual methods that add nothing to its fields.
type wrapped struct {
	Lines  []line
	Extra  any
	Parent *wrapped `json:"-"`
	cache  int
}

func (w wrapped) MarshalJSON() ([]byte, error) {
	type plain wrapped
	return json.Marshal(plain(w))
}

// colour can only be written.
type colour int

func (c colour) MarshalText() ([]byte, error) { return []byte("#" + strconv.Itoa(int(c))), nil }

// message is laid out as protoc-gen-go does it.
type message struct {
	state         struct{ info *int }
	ID            string `json:"id,omitempty"`
	unknownFields []byte
	sizeCache     int32
}

func (*message) ProtoReflect() {}

// check encodes a value as its own type, in a field, and in an interface.
func check[T any](t *testing.T, value T, refusal string) {
	t.Helper()
	_, alone := canon.Encode(value)
	_, nested := canon.Encode(struct{ In []map[string]*T }{[]map[string]*T{{"k": &value}}})
	_, dynamic := canon.Encode(map[string]any{"k": []any{&value}})
	for _, err := range []error{alone, nested, dynamic} {
		if refusal == "" {
			assert.NoError(t, err, "%T", value)
		} else {
			assert.ErrorContains(t, err, refusal, "%T", value)
		}
	}
}

func TestAValueThatWouldLoseDataIsRefused(t *testing.T) {
	type (
		base  struct{ ID int }
		other struct{ ID int }
	)
	check(t, line{"tea", money{4999}}, ".Price.cents is unexported")
	check(t, struct{ money }{money{1}}, ".money.cents is unexported")
	check(t, wrapped{Lines: []line{{"tea", money{4999}}}}, ".Lines[0].Price.cents")
	check(t, wrapped{Extra: money{4999}}, ".Extra.cents")
	check(t, struct{ Err any }{errors.New("no")}, ".Err.s is unexported")
	check(t, url.URL{User: url.User("ann")}, ".User.username")
	check(t, message{unknownFields: []byte{8, 1}}, ".unknownFields")
	check(t, forgetful{4999}, "does not come back")
	check(t, secret{"hunter2"}, "does not come back")
	check(t, struct {
		time.Time // whose MarshalJSON becomes that of the whole
		Cents     int
	}{time.Now(), 4999}, ".Cents does not come back")
	check(t, struct {
		time.Time
		cents int
	}{time.Now(), 4999}, ".cents is unexported")
	check(t, struct {
		base
		other
	}{base{1}, other{2}}, ".base.ID does not come back")
	check(t, "a\xffb", "UTF-8")
	check(t, json.RawMessage("\"\xff\""), "UTF-8")
	check(t, json.RawMessage(`1,"admin":true`), "cannot be encoded")
	check(t, math.Inf(1), "cannot be encoded")

	_, err := canon.Encode(map[time.Time]money{time.Now(): {1}})
	assert.ErrorContains(t, err, "cents")
	_, err = canon.Encode(colour(1))
	assert.ErrorContains(t, err, "does not decode")
}

func TestAValueThatLosesNothingPasses(t *testing.T) {
	type unixTime struct{ time.Time }
	type base struct{ ID int }
	check(t, line{Name: "free"}, "")
	check(t, price{4999}, "")
	check(t, time.Now(), "")
	check(t, unixTime{time.Now().In(time.FixedZone("", 3600))}, "")
	check(t, map[time.Time]int{time.Now(): 1}, "")
	check(t, new(big.Int).Lsh(big.NewInt(1), 200), "")
	check(t, big.NewRat(1, 3), "")
	check(t, pgtype.Numeric{Int: big.NewInt(100), Valid: true}, "")
	check(t, net.IP{10, 0, 0, 1}, "")
	check(t, netip.MustParsePrefix("10.0.0.0/8"), "")
	check(t, uuid.New(), "")
	check(t, sql.NullTime{Time: time.Now(), Valid: true}, "")
	check(t, message{state: struct{ info *int }{new(1)}, ID: "a", sizeCache: 3}, "")
	check(t, wrapped{Extra: struct{ B, A int }{1, 2}, Parent: &wrapped{}, cache: 1}, "")
	check(t, struct{ base }{base{1}}, "")
	check(t, map[string]any{"colour": colour(1), "none": (*int)(nil), "n": int64(math.MaxInt64), "f": float32(0.1), "b": []byte("x")}, "")
	check(t, struct {
		Skipped func() `json:"-"`
		Empty   []int  `json:",omitempty"`
		Quoted  int64  `json:",string"`
		Number  json.Number
		Text    json.Number `json:",string"`
		Raw     json.RawMessage
		Nested  **int
		mu      *sync.Mutex
		unused  map[int]int
	}{Skipped: func() {}, Empty: []int{}, Quoted: 1, Text: "1.0", Nested: new(*int), mu: new(sync.Mutex), unused: map[int]int{}}, "")
}

func TestRawJSONKeepsEveryByte(t *testing.T) {
	type event struct {
		Before string
		Body   json.RawMessage
		More   map[string]json.RawMessage
		Last   *json.RawMessage
	}
	for _, raw := range []string{`"<a&b>"`, "\"\u2028\\u003c\"", " {\n  \"b\": 1.50,\n  \"a\": [ ]\n}\n", `0`} {
		body := json.RawMessage(raw)
		sent := event{"< ", body, map[string]json.RawMessage{"z": body, "a": json.RawMessage("[ 1 ]")}, &body}
		text, err := canon.Encode(sent)
		require.NoError(t, err)
		var got event
		require.NoError(t, canon.Decode(text, &got))
		assert.Equal(t, sent, got)

		text, err = canon.Encode(body)
		require.NoError(t, err)
		assert.Equal(t, raw, string(text))
	}
}

func TestANumberInAnInterfaceIsAFloatWhereThatIsExact(t *testing.T) {
	for text, want := range map[string]any{
		`12`: 12.0, `0.1`: 0.1, `1.50`: 1.5, `-0`: 0.0, `9007199254740992`: float64(1 << 53), `1e18`: 1e18, `1e300`: 1e300,
		`9007199254740993`: nil, `1234567890123456800`: nil, `1152921504606846976`: nil, `0.1000000000000000001`: nil, `1e400`: nil, `1e-400`: nil,
	} {
		if want == nil {
			want = json.Number(text)
		}
		var got struct {
			Any      []any
			Declared json.Number
		}
		require.NoError(t, canon.Decode([]byte(`{"Any":[{"n":`+text+`}],"Declared":`+text+`}`), &got))
		assert.Equal(t, []any{map[string]any{"n": want}}, got.Any)
		assert.Equal(t, json.Number(text), got.Declared)
	}
}

// Records of earlier schemas were written by encoding/json, and a repeat must match them.
func TestTheEncodingIsThatOfTheStandardLibrary(t *testing.T) {
	type base struct{ ID int }
	value := struct {
		base
		Name   string `json:"name,omitempty"`
		Zero   int    `json:",omitzero"`
		Nil    []int
		Array  [2]byte
		Bytes  []byte
		Wait   time.Duration
		At     time.Time
		Number json.Number
		Quoted json.Number `json:",string"`
		Flag   bool        `json:",string"`
		Keys   map[int]float64
		Inline base `json:",inline"`
	}{base: base{1}, Bytes: []byte("x"), Wait: time.Second, At: time.Now(), Number: "1.50", Keys: map[int]float64{10: 1e21, 9: 1e-7}}
	want, err := json.Marshal(value)
	require.NoError(t, err)
	got, err := canon.Encode(value)
	require.NoError(t, err)
	assert.Equal(t, string(want), string(got))
}

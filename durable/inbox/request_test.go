package inbox_test

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry"
	"github.com/retry/retry/durable/inbox"
	"github.com/retry/retry/durable/internal/storetest"
)

func TestKeysAsPeopleWriteThem(t *testing.T) {
	const uuid = "8e03978e-40d5-43e8-bc93-6894a57f9324"
	long := strings.Repeat("k", 255)
	storetest.Both(t, func(t *testing.T, b storetest.Backend) {
		r := newRig(t, b, inbox.Config{})
		s := r.serve(leased, func(w http.ResponseWriter, req *http.Request) { fmt.Fprint(w, inbox.KeyFrom(req.Context())) })
		keys := map[string][]string{
			uuid:                  {uuid, `"` + uuid + `"`, "  " + uuid + "\t", ` "` + uuid + `" `, `"` + uuid + `";v=1`},
			strings.ToUpper(uuid): {strings.ToUpper(uuid)},
			"{" + uuid + "}":      {"{" + uuid + "}"},
			"42":                  {"42", `"42"`},
			"q+/Zg==":             {"q+/Zg==", `"q+/Zg=="`},
			"order:7;step,2":      {"order:7;step,2", `"order:7;step,2"`},
			`a"b\c`:               {`a"b\c`, `"a\"b\\c"`},
			"';--%00":             {"';--%00"},
			long:                  {long, `"` + long + `"`},
		}
		for key, spellings := range keys {
			for i, spelling := range spellings {
				got := s.post(spelling)
				assert.Equal(t, key, got.body)
				assert.Equal(t, i > 0, got.replayed(), spelling)
			}
		}
		assert.True(t, s.send(t.Context(), "POST /orders", `{"item":7}`, "idempotency-key", "42").replayed())
		assert.True(t, s.post("42", "Idempotency-Key", `"42"`).replayed(), "one key, sent twice")

		for spelling, cause := range map[string]string{
			`"abc`: "quote", `"`: "quote", `"a"b"`: "quote", `"a\b"`: "quote", `"a", "b"`: "quote", `""abc""`: "quote",
			"order 7": "no spaces", `"order 7"`: "no spaces", "a, b": "no spaces", "[object Object]": "no spaces",
			"“abc”": "ASCII", "clé": "ASCII", "abc\u00a0": "ASCII", long + "k": "limit is 255",
		} {
			got := s.post(spelling)
			assert.Equal(t, "400 key_malformed", got.problem(), spelling)
			assert.Contains(t, got.body, cause)
		}
		assert.Equal(t, "400 key_malformed", s.post("a", "Idempotency-Key", "b").problem())
		for _, got := range []reply{s.post(""), s.post(`""`), s.send(t.Context(), "POST /orders", "", "X-Idempotency-Key", "k")} {
			assert.Equal(t, "400 key_missing", got.problem())
			assert.Contains(t, got.body, "its Idempotency-Key header")
		}
		assert.EqualValues(t, len(keys), r.runs.Load())
	})
}

func TestWhichRequestsNeedAKey(t *testing.T) {
	r := newRig(t, storetest.SQLite(t), inbox.Config{})
	s := r.serve(inbox.HTTPConfig{KeyHeader: "webhook-id"}, r.create)
	for _, method := range []string{"POST", "PATCH", "PUT", "DELETE"} {
		assert.Contains(t, s.send(t.Context(), method+" /", "", "Idempotency-Key", "k").body, "its webhook-id header")
		assert.Equal(t, http.StatusCreated, s.send(t.Context(), method+" /", "", "Webhook-Id", method).status)
	}
	for _, method := range []string{"GET", "HEAD", "OPTIONS", "TRACE", "QUERY"} {
		assert.Equal(t, http.StatusCreated, s.send(t.Context(), method+" /", "").status)
		assert.Equal(t, http.StatusCreated, s.send(t.Context(), method+" /", "", "Webhook-Id", "POST").status)
	}
	assert.Equal(t, 4, r.count("retry_inbox"))
}

// sent is a request, less its key.
type sent struct{ line, contentType, body string }

func upload(t *testing.T, content string) sent {
	var body bytes.Buffer
	form := multipart.NewWriter(&body) // with a new boundary each time
	file, err := form.CreateFormFile("file", "a.txt")
	require.NoError(t, err)
	_, err = io.WriteString(file, content)
	require.NoError(t, errors.Join(err, form.Close()))
	return sent{"POST /", form.FormDataContentType(), body.String()}
}

func TestWhatIsTheSameRequest(t *testing.T) {
	asJSON := func(body string) sent { return sent{"POST /", "application/json", body} }
	asForm := func(body string) sent { return sent{"POST /", "application/x-www-form-urlencoded", body} }
	at := func(line string) sent { return sent{line: line} }
	const order = `{"id":9007199254740993,"name":"Café <1>","price":1.5,"tags":["a","b"]}`
	long := "POST /" + strings.Repeat("é", 200)
	cases := []struct {
		first       sent
		same, other []sent
	}{
		{asJSON(order), []sent{
			asJSON("{\r\n\t\"tags\": [ \"a\", \"b\" ],\r\n\t\"price\": 15e-1, \"name\": \"Caf\\u00e9 \\u003c1>\", \"id\": 9007199254740993\r\n}\r\n"),
			asJSON("\uFEFF" + order), asForm(order), {"POST /", "", order},
		}, []sent{
			asJSON(strings.Replace(order, "993", "992", 1)), asJSON(strings.Replace(order, `"a","b"`, `"b","a"`, 1)),
			asJSON(strings.Replace(order, "{", `{"note":null,`, 1)), asJSON(order + order), asJSON(""),
		}},
		{asJSON(`{"a":1,"a":2}`), nil, []sent{asJSON(`{"a":2,"a":1}`), asJSON(`{"a":2}`)}},
		{asJSON("\"\xff\""), nil, []sent{asJSON("\"\xfe\"")}},
		{asJSON(strings.Repeat("[", 1<<19)), nil, []sent{asJSON("[")}},
		{sent{"POST /", "text/plain", "a b"}, nil, []sent{{"POST /", "text/plain", "a  b"}}},
		{asForm("a=1&a=2&b=x+y"), []sent{asForm("b=x%20y&a=1&a=2")}, []sent{asForm("a=2&a=1&b=x+y")}},
		{upload(t, "one"), []sent{upload(t, "one")}, []sent{upload(t, "two")}},
		{at("POST /a/b?x=1&y=2"), []sent{at("POST /a/b?y=2&x=1")}, []sent{
			at("PUT /a/b?x=1&y=2"), at("POST /a%2Fb?x=1&y=2"), at("POST /a/b/?x=1&y=2"), at("POST /a/b?x=1&y=3"), at("POST /a/b"),
		}},
		{at("POST /?x=%zz"), nil, []sent{at("POST /?x=%zy")}},
		{at(long + "1"), nil, []sent{at(long + "2")}},
	}
	r := newRig(t, storetest.SQLite(t), inbox.Config{})
	s := r.serve(leased, r.create)
	for i, c := range cases {
		send := func(r sent) reply {
			return s.send(t.Context(), r.line, r.body, "Content-Type", r.contentType, "Idempotency-Key", fmt.Sprint(i))
		}
		require.Equal(t, http.StatusCreated, send(c.first).status)
		for j, same := range append(c.same, c.first) {
			assert.True(t, send(same).replayed(), "case %d, same %d", i, j)
		}
		for j, other := range c.other {
			assert.Equal(t, "422 key_reused", send(other).problem(), "case %d, other %d", i, j)
		}
	}
	assert.Equal(t, len(cases), r.count("effects"))
}

func TestAnUploadLeavesNoTemporaryFile(t *testing.T) {
	r, dir := newRig(t, storetest.SQLite(t), inbox.Config{}), t.TempDir()
	t.Setenv("TMPDIR", dir)
	s := r.serve(leased, func(_ http.ResponseWriter, req *http.Request) { assert.NoError(t, req.ParseMultipartForm(1)) })
	u := upload(t, "more than one byte")
	assert.Equal(t, http.StatusOK, s.send(t.Context(), u.line, u.body, "Content-Type", u.contentType, "Idempotency-Key", "k").status)
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, left)
}

// statusOf writes the rest of a request by hand, and waits for the answer
// without sending more. With hangUp it first closes its side of the connection.
func (s *server) statusOf(rest string, hangUp bool) int {
	conn, err := net.Dial("tcp", s.Listener.Addr().String())
	require.NoError(s.t, err)
	defer conn.Close()
	require.NoError(s.t, conn.SetDeadline(time.Now().Add(patience)))
	_, err = io.WriteString(conn, "POST /orders HTTP/1.1\r\nHost: shop\r\nIdempotency-Key: k\r\n"+rest)
	require.NoError(s.t, err)
	if hangUp {
		require.NoError(s.t, conn.(*net.TCPConn).CloseWrite())
	}
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(s.t, err)
	defer resp.Body.Close()
	return resp.StatusCode
}

func TestABadBodyIsRefusedWithoutWaitingAndTakesNoKey(t *testing.T) {
	r := newRig(t, storetest.SQLite(t), inbox.Config{MaxRequest: 10})
	s := r.serve(leased, r.create)
	const chunked = "Transfer-Encoding: chunked\r\n\r\n"
	assert.Equal(t, 413, s.statusOf("Content-Length: 1000000000000\r\n\r\n", false))
	assert.Equal(t, 413, s.statusOf("Content-Length: 11\r\n\r\n", false))
	assert.Equal(t, 413, s.statusOf("Content-Length: 11\r\nExpect: 100-continue\r\n\r\n", false))
	assert.Equal(t, 413, s.statusOf(chunked+"b\r\n0123456789a\r\n", false))
	assert.Equal(t, 408, s.statusOf("Content-Length: 10\r\n\r\n01234", true))
	assert.Equal(t, 400, s.statusOf(chunked+"not a size\r\n", true))
	got := s.send(t.Context(), "POST /orders", "0123456789a", "Idempotency-Key", "k")
	assert.Equal(t, "413 body_too_large", got.problem())
	assert.Contains(t, got.body, "10 bytes")
	assert.Zero(t, r.count("retry_inbox"))

	assert.Equal(t, http.StatusCreated, s.statusOf(chunked+"a\r\n0123456789\r\n0\r\n\r\n", false))
	assert.True(t, s.send(t.Context(), "POST /orders", "0123456789", "Idempotency-Key", "k").replayed())
}

func TestARequestWithNoAccountRunsAndReplaysNothing(t *testing.T) {
	r := newRig(t, storetest.SQLite(t), inbox.Config{})
	r.serve(leased, r.create).post("k")
	as := func(account string, err error) reply {
		return r.serve(inbox.HTTPConfig{Account: func(*http.Request) (string, error) { return account, err }}, r.create).post("k")
	}
	got := as("acme", errors.New("token s3cret has expired"))
	assert.Equal(t, "401 no_account", got.problem())
	assert.NotContains(t, got.body, "s3cret")
	assert.Equal(t, "401 no_account", as("", nil).problem())
	assert.Equal(t, "401 no_account", as("acme", &retry.StatusError{Code: 200}).problem())
	assert.Equal(t, "500 no_account", as("ac\x00me", nil).problem())
	assert.Equal(t, "500 no_account", as(strings.Repeat("a", 256), nil).problem())

	got = as("", fmt.Errorf("sessions: %w", &retry.StatusError{Code: 503, Header: http.Header{"Retry-After": {"7"}}}))
	assert.Equal(t, "503 no_account", got.problem())
	assert.Equal(t, "7", got.header.Get("Retry-After"))

	got = as("", &retry.StatusError{Code: 401, Header: http.Header{ // another service's response
		"WWW-Authenticate": {"Bearer"}, "Content-Length": {"7"}, "Set-Cookie": {"internal=1"},
	}})
	assert.Equal(t, "401 no_account", got.problem())
	assert.Equal(t, "Bearer", got.header.Get("WWW-Authenticate"))
	assert.Empty(t, got.header.Get("Set-Cookie"))
	assert.EqualValues(t, 1, r.runs.Load())
}

func TestARequestThatCameFromNoServer(t *testing.T) {
	r := newRig(t, storetest.SQLite(t), inbox.Config{})
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "/orders?token=s3cret", nil)
	require.NoError(t, err)
	req.Header.Set("Idempotency-Key", "k")
	r.wrap(r.Inbox, leased, r.create).ServeHTTP(httptest.NewRecorder(), req)
	assert.Equal(t, "POST /orders", r.record("k").Action)
}

package console_test

import (
	"bytes"
	"html"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/retry/retry/durable/console"
	"github.com/retry/retry/durable/internal/scenetest"
	"github.com/retry/retry/durable/internal/storetest"
	"github.com/retry/retry/durable/outbox"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var onCall = console.Operator{Name: "on-call", Accounts: outbox.AllAccounts()}

func as(operator console.Operator) console.Authorize {
	return func(*http.Request) (console.Operator, error) { return operator, nil }
}

// site is a console on a scene.
type site struct {
	*scenetest.Scene
	t       *testing.T
	handler http.Handler
	log     bytes.Buffer
}

func newSite(t *testing.T, b storetest.Backend, authorize console.Authorize) *site {
	t.Helper()
	s := &site{Scene: scenetest.New(t, b), t: t}
	var err error
	s.handler, err = console.New(s.Operators, authorize, console.Config{Logger: slog.New(slog.NewTextHandler(&s.log, nil))})
	require.NoError(t, err)
	return s
}

type page struct {
	status int
	header http.Header
	html   string
}

func (s *site) serve(r *http.Request) page {
	w := httptest.NewRecorder()
	s.handler.ServeHTTP(w, r)
	return page{w.Code, w.Header(), w.Body.String()}
}

func (s *site) get(query string) page {
	return s.serve(httptest.NewRequest(http.MethodGet, "/"+query, nil))
}

func (s *site) open(r outbox.Record) page { return s.get("?id=" + string(r.ID)) }

func formRequest(r outbox.Record, body io.Reader) *http.Request {
	request := httptest.NewRequest(http.MethodPost, "/?id="+string(r.ID), body)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return request
}

// choose is the form of r's page, filled in. More holds names and values.
func choose(r outbox.Record, choice string, more ...string) *http.Request {
	form := url.Values{"revision": {strconv.FormatInt(r.Revision, 10)}, "choice": {choice}, "why": {"checked the receiver"}}
	for i := 0; i < len(more); i += 2 {
		form.Set(more[i], more[i+1])
	}
	return formRequest(r, strings.NewReader(form.Encode()))
}

// all returns the first group of each match of pattern, unescaped.
func (p page) all(pattern string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(p.html, -1) {
		found = append(found, html.UnescapeString(match[1]))
	}
	return found
}

func (p page) keys() []string    { return p.all(`<td><a href="[^"]*">(.*?)</a>`) }
func (p page) choices() []string { return p.all(`name="choice" value="(.*?)"`) }
func (p page) heading() string   { return strings.Join(p.all(`<h1>(.*?)</h1>`), "") }

var tags = regexp.MustCompile(`(?s)<head>.*</head>|<[^>]*>`)

// text is what a person reads.
func (p page) text() string {
	return strings.Join(strings.Fields(html.UnescapeString(tags.ReplaceAllString(p.html, " "))), " ")
}

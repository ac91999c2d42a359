package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/durable/internal/scenetest"
	"github.com/retry/retry/durable/outbox"
)

// serve starts a console on a free port until the test ends, and returns its URL.
func (d desk) serve(flags ...string) string {
	d.t.Helper()
	ctx, stop := context.WithCancel(context.Background())
	output, stdout := io.Pipe()
	var stderr strings.Builder
	exited := make(chan int, 1)
	go func() {
		defer stdout.Close()
		exited <- run(ctx, append([]string{"serve", "--db", d.Source, "--listen", "0"}, flags...), nil, stdout, &stderr)
	}()
	d.t.Cleanup(func() {
		stop()
		assert.Zero(d.t, <-exited)
		assert.NotContains(d.t, stderr.String(), "http://", "the link goes only to standard output")
	})
	line, err := bufio.NewReader(output).ReadString('\n')
	require.NoError(d.t, err)
	return regexp.MustCompile(`http://127\.0\.0\.1:\d+/[\w/]*`).FindString(line)
}

// fetch posts form, or gets if that is empty. Host is only what the request claims.
func fetch(t *testing.T, url, host, form string) (status int, page string) {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, strings.NewReader(form))
	require.NoError(t, err)
	if r.Host = host; form != "" {
		r.Method = http.MethodPost
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Do(r)
	require.NoError(t, err)
	body, err := io.ReadAll(response.Body)
	require.NoError(t, errors.Join(err, response.Body.Close()))
	return response.StatusCode, string(body)
}

func happened(r outbox.Record) string {
	return fmt.Sprintf("choice=happened&why=checked&revision=%d", r.Revision)
}

func TestServe(t *testing.T) {
	atBoth(t, func(t *testing.T, d desk) {
		r := d.Add("acme", "ours", scenetest.ErrLost)
		d.Add("globex", "theirs", scenetest.ErrLost)

		status, _ := fetch(t, d.serve("--read-only", "--json")+"?id="+string(r.ID), "", happened(r))
		assert.Equal(t, http.StatusForbidden, status)

		url := d.serve("--account", "acme", "--operator", "on-call")
		_, page := fetch(t, url, "", "")
		assert.Contains(t, page, "1 operation needs a person")
		assert.NotContains(t, page, "theirs")
		_, page = fetch(t, url+"?id="+string(r.ID), "", happened(r))
		assert.Contains(t, page, "on-call marked it as happened")
		assert.Equal(t, outbox.Succeeded, d.Get(r).State)

		d.run("serve --listen", strings.Split(url, "/")[2]).fails(1, "listen tcp")
	})
}

func TestServeAnswersNothingWithoutItsToken(t *testing.T) {
	d := atSQLite(t)
	r := d.Add("acme", "lost", scenetest.ErrLost)
	link, another := d.serve(), d.serve()
	site, token := link[:strings.Index(link[7:], "/")+8], path.Base(link)
	for _, wrong := range []string{"", path.Base(another) + "/", token[:len(token)-1] + "/", token + "A/", "x/" + token + "/"} {
		for _, form := range []string{"", happened(r)} {
			status, page := fetch(t, site+wrong+"?id="+string(r.ID), "", form)
			assert.Equal(t, http.StatusForbidden, status, wrong)
			assert.Equal(t, "Open the whole link that retryctl serve printed. Each start makes a new one.\n", page)
		}
	}
	assert.Equal(t, r, d.Get(r))

	for _, spelling := range []string{link, strings.TrimSuffix(link, "/")} {
		status, page := fetch(t, spelling, "", "")
		assert.Equal(t, http.StatusOK, status)
		assert.NotContains(t, page, token, "a saved page does not give it away")
	}
}

func TestServeAnswersOnlyToItsOwnNames(t *testing.T) {
	d := atSQLite(t)
	r := d.Add("acme", "lost", scenetest.ErrLost)
	url := d.serve("--allow-host", "Ops.example:443")
	for _, host := range []string{"localhost:9000", "LOCALHOST.", "127.0.0.1", "[::1]:8470", "ops.example"} {
		status, _ := fetch(t, url, host, "")
		assert.Equal(t, http.StatusOK, status, host)
	}
	for _, host := range []string{"other.example:8470", "localhost.other.example", "127.0.0.1.other.example"} {
		for _, form := range []string{"", happened(r)} {
			status, page := fetch(t, url+"?id="+string(r.ID), host, form)
			assert.Equal(t, http.StatusMisdirectedRequest, status, host)
			assert.NotContains(t, page, "acme")
		}
	}
	assert.Equal(t, r, d.Get(r))
}

// This only parses addresses, and listens on none of them.
func TestServeStaysOnLoopbackUnlessTold(t *testing.T) {
	var defaults serveCommand
	require.NoError(t, kong.ApplyDefaults(&defaults))
	for listen, want := range map[string]string{
		defaults.Listen: "127.0.0.1:8470", "9000": "127.0.0.1:9000", "Localhost:9000": "127.0.0.1:9000", "[::1]:9000": "[::1]:9000",
	} {
		address, err := (&serveCommand{Listen: listen}).address()
		require.NoError(t, err)
		assert.Equal(t, netip.MustParseAddrPort(want), address)
	}
	for _, listen := range []string{":9000", "0.0.0.0:9000", "[::]:9000", "192.0.2.1:9000"} {
		c := serveCommand{Listen: listen}
		_, err := c.address()
		assert.ErrorContains(t, err, "--allow-remote")
		c.AllowRemote = true
		address, err := c.address()
		require.NoError(t, err)
		assert.Contains(t, c.warning(address.Addr(), false), "over the network")
	}
	for _, listen := range []string{"", "ops.example:80", "70000", "127.0.0.1"} {
		retryctl(t, "serve", "--listen="+listen).fails(2, "want a port")
	}
}

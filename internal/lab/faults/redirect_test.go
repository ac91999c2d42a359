package faults_test

import (
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
)

// This file has the places that redirects lead to. A path is /trial/address, where
// the address is a number for a server that does the work, and a name for a page.

const (
	secret      = "hunter2"
	badLocation = "http://[::1?signature=" + secret
	otherHost   = "localhost" // the same server, under a name that no credential is meant for
)

func (t *trial) nextServer(r *http.Request) string {
	return fmt.Sprintf("/%d/%d", t.number, must(strconv.Atoi(r.PathValue("address")))+1)
}

// nextPage returns the Location of a redirect that a client follows with a GET.
func (t *trial) nextPage(r *http.Request) string {
	pages := [...]string{"ok", "ok", "ok", "ok", "elsewhere", "missing", "down", "down", "lost", "onward", "onward", "loop", badLocation}
	switch page := pages[t.random(len(pages))]; page {
	case badLocation:
		return badLocation
	case "elsewhere":
		return onOtherHost(r, fmt.Sprintf("/%d/ok", t.number))
	default:
		return fmt.Sprintf("/%d/%s", t.number, page)
	}
}

// sameResource returns the Location with which a server only corrects how r was addressed.
func (t *trial) sameResource(r *http.Request) string {
	if t.random(3) == 0 && !strings.HasPrefix(r.Host, otherHost) {
		return onOtherHost(r, r.URL.Path)
	}
	return r.URL.Path + "/"
}

func onOtherHost(r *http.Request, path string) string {
	_, port, _ := net.SplitHostPort(r.Host)
	return "http://" + net.JoinHostPort(otherHost, port) + path
}

// isPage reports whether r is a GET that a redirect has made of the trial's request.
func (t *trial) isPage(r *http.Request) bool {
	return r.PathValue("address")[0] > '9' || strings.HasSuffix(r.URL.Path, "/") || r.Method == http.MethodGet && !t.Front.Request.isRead()
}

func (t *trial) servePage(out http.ResponseWriter, r *http.Request) {
	code := http.StatusOK
	switch r.PathValue("address") {
	case "missing":
		code = http.StatusGone
	case "down":
		code = http.StatusServiceUnavailable
	case "lost":
		panic(http.ErrAbortHandler)
	case "onward":
		code = http.StatusFound
	case "loop":
		code = http.StatusFound
		out.Header().Set("Location", r.URL.Path)
	}
	t.note("page", r.PathValue("address"))
	t.answerHTTP(out, r, answer{status: code})
}

// A redirectCounter notes the redirects among a server's answers, which are no failed sends.
type redirectCounter struct {
	http.ResponseWriter

	trial   *trial
	message message
}

func (w *redirectCounter) WriteHeader(code int) {
	if code/100 == 3 && (!w.message.later || w.message.visit > 0) {
		w.trial.redirect(w.message)
	}
	w.ResponseWriter.WriteHeader(code)
}

func (w *redirectCounter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

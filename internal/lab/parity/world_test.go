package parity_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptrace"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	host      = "origin.test"
	keyHeader = "Idempotency-Key"
)

// A world is the server and the network that one client has to itself, for one scenario.
type world struct {
	*scenario

	records  []*record
	server   *http.Server // for HTTP/1.1
	listener listener

	mu    sync.Mutex
	links []*link
}

type (
	linkKey   struct{}
	recordKey struct{}
)

func newWorld(s *scenario) *world {
	w := &world{scenario: s, listener: listener{make(chan net.Conn), make(chan struct{})}}
	for _, c := range s.calls {
		w.records = append(w.records, newRecord(c))
	}
	w.server = &http.Server{
		Handler: w, ErrorLog: log.New(io.Discard, "", 0),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, linkKey{}, linkOf(conn))
		},
	}
	go w.server.Serve(w.listener) //nolint:errcheck // it ends with Close
	return w
}

func (w *world) ServeHTTP(rw http.ResponseWriter, req *http.Request) {
	r := w.recordOf(req)
	visit{record: r, fault: r.nextFault(arrived), link: req.Context().Value(linkKey{}).(*link), w: rw, req: req}.serve()
}

// opener is the request that fills the pool. It is slow enough that each needs a connection of its own.
var opener = &call{index: -1, kind: head, source: noBody, think: slowAnswer, reply: body{content: &contents[0][0]}}

func (w *world) url(c *call) string {
	scheme := "http://"
	if w.secure {
		scheme = "https://"
	}
	if c.kind == searchPost {
		return scheme + host + "/search/" + strconv.Itoa(c.index)
	}
	return scheme + host + "/items/" + strconv.Itoa(c.index)
}

func (w *world) recordOf(req *http.Request) *record {
	index := must(strconv.Atoi(path.Base(req.URL.Path)))
	if index == opener.index {
		return newRecord(opener)
	}
	return w.records[index]
}

// newBase returns a real net/http transport that dials into w.
func (w *world) newBase() *http.Transport {
	base := &http.Transport{DialContext: w.dial, Protocols: new(http.Protocols), MaxIdleConnsPerHost: 8}
	base.Protocols.SetHTTP1(w.version == http1Only)
	base.Protocols.SetHTTP2(w.version == http2Only && w.secure)
	base.Protocols.SetUnencryptedHTTP2(w.version == http2Only && !w.secure)
	if w.secure {
		base.TLSClientConfig = clientTLS.Clone()
	}
	return base
}

func (w *world) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	time.Sleep(2 * latency)
	if r, ok := ctx.Value(recordKey{}).(*record); ok && r.nextFault(dialling) == refusedDial {
		return nil, errRefused
	}
	l := newLink()
	w.mu.Lock()
	w.links = append(w.links, l)
	w.mu.Unlock()

	var conn net.Conn = l.server
	if w.secure {
		conn = tls.Server(conn, serverTLS[w.version])
	}
	if w.version == http2Only {
		go w.serveHTTP2(conn)
	} else {
		w.listener.conns <- conn
	}
	return l.client, nil
}

// fillPool leaves the idle connections of base as the scenario wants them.
func (w *world) fillPool(base *http.Transport) {
	var wg sync.WaitGroup
	for range w.idle {
		wg.Go(func() {
			resp, err := (&http.Client{Transport: base}).Head(w.url(opener))
			if err != nil {
				panic(err)
			}
			_ = resp.Body.Close()
		})
	}
	wg.Wait()
	time.Sleep(time.Second)
	w.eachLink(func(l *link) {
		switch w.pool {
		case closed:
			l.fail(down, io.EOF)
		case stale:
			l.fail(forgotten, nil)
		default:
		}
	})
	time.Sleep(time.Second)
}

func (w *world) eachLink(f func(*link)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, l := range w.links {
		f(l)
	}
}

// watch returns a context under which the sends of r are counted, and meet the faults that come before the server.
func watch(ctx context.Context, r *record) context.Context {
	return httptrace.WithClientTrace(context.WithValue(ctx, recordKey{}, r), &httptrace.ClientTrace{
		GotConn: func(info httptrace.GotConnInfo) {
			l := linkOf(info.Conn)
			r.update(func() { r.link = l })
			if !l.is(up) {
				return
			}
			f := r.nextFault(picked)
			if f == healthy {
				return
			}
			time.Sleep(2 * latency) // the server has yet to hear of a new connection
			switch f {
			case goAwayAtPick:
				l.shutDown()
			case closedAtPick:
				l.fail(down, io.EOF)
			case brokenAtPick:
				l.fail(broken, nil)
			}
			time.Sleep(2 * latency) // and the client of the fault
		},
		WroteHeaderField: func(name string, _ []string) {
			if strings.EqualFold(name, keyHeader) {
				r.update(func() { r.keyed = true })
			}
		},
		WroteHeaders: func() {
			r.update(func() {
				if r.link.takesWrites() {
					r.sends++
				}
			})
		},
	})
}

// end lets what is under way finish, and then closes everything.
func (w *world) end() {
	time.Sleep(time.Minute)
	w.eachLink(func(l *link) {
		_ = l.client.Close()
		_ = l.server.Close()
	})
	_ = w.server.Close()
	time.Sleep(time.Minute)
}

var clientTLS, serverTLS = func() (*tls.Config, map[version]*tls.Config) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{DNSNames: []string{host}, NotBefore: time.Unix(0, 0), NotAfter: time.Now().AddDate(1, 0, 0)}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	roots := x509.NewCertPool()
	roots.AddCert(must(x509.ParseCertificate(der)))
	server := func(protocol string) *tls.Config {
		return &tls.Config{
			Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}},
			NextProtos:   []string{protocol}, SessionTicketsDisabled: true,
		}
	}
	return &tls.Config{RootCAs: roots, CurvePreferences: []tls.CurveID{tls.X25519}},
		map[version]*tls.Config{http1Only: server("http/1.1"), http2Only: server("h2")}
}()

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/retry/retry/durable/console"
	"github.com/retry/retry/durable/inbox"
	"github.com/retry/retry/durable/outbox"
)

type serveCommand struct {
	Listen      string   `default:"127.0.0.1:8470" placeholder:"ADDRESS" help:"A port, or an IP address and a port. The default is 127.0.0.1:8470."`
	AllowRemote bool     `help:"Allow an address that is not loopback. There is no TLS: whoever can read the traffic gets the link, and acts as you."`
	AllowHost   []string `placeholder:"NAME" help:"Also answer to this host name, as a proxy may send. Otherwise only localhost and IP addresses are served."`
	ReadOnly    bool     `help:"Show operations, and allow no change."`
	Title       string   `placeholder:"TEXT" help:"The heading of each page. The default names the database."`
	accountFlags
	operatorFlag
}

func (c *serveCommand) Run(ctx context.Context, s *session) error {
	address, err := c.address()
	if err != nil {
		return err
	}
	handler, err := c.console(ctx, s)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address.String())
	if err != nil {
		return err
	}
	defer listener.Close()

	s.note("%s", c.warning(address.Addr(), s.hidden))
	token := rand.Text()
	location := "http://" + listener.Addr().String() + "/" + token + "/"
	if s.json {
		err = s.out.json(serveJSON{location})
	} else {
		s.out.line("The console is at %s", location)
	}
	if err := errors.Join(err, s.out.flush()); err != nil {
		return err
	}
	return serve(ctx, listener, behindToken(token, handler))
}

// serve returns when ctx has ended, and the running requests have too.
func serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{Handler: handler, ReadTimeout: 30 * time.Second, WriteTimeout: time.Minute, DisableGeneralOptionsHandler: true}
	stopped := make(chan error, 1)
	go func() { stopped <- server.Serve(listener) }()
	select {
	case err := <-stopped:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	err := server.Shutdown(ctx)
	if cause := <-stopped; !errors.Is(cause, http.ErrServerClosed) {
		return cause
	}
	return err
}

// address takes no name but localhost, so that we know who can reach it before we listen.
func (c *serveCommand) address() (netip.AddrPort, error) {
	text := strings.ToLower(strings.TrimSpace(c.Listen))
	switch host, port, found := strings.Cut(text, ":"); {
	case !found:
		text = "127.0.0.1:" + text
	case host == "localhost":
		text = "127.0.0.1:" + port
	case host == "":
		text = "0.0.0.0:" + port
	}
	address, err := netip.ParseAddrPort(text)
	switch {
	case err != nil:
		return address, usage("--listen is %q; want a port, or an IP address and a port, such as 127.0.0.1:8470", c.Listen)
	case !address.Addr().IsLoopback() && !c.AllowRemote:
		return address, usage("--listen %s is open to other machines, and the console has no TLS; "+
			"listen on 127.0.0.1 and use an SSH tunnel, or add --allow-remote", c.Listen)
	}
	return address, nil
}

func (c *serveCommand) warning(address netip.Addr, payloadsHidden bool) string {
	can := "read every payload"
	if payloadsHidden {
		can = "see every operation"
	}
	if !c.ReadOnly {
		can += ", and change operations in your name"
	}
	if address.IsLoopback() {
		return "Keep the link to yourself: whoever has it can " + can + ", until you stop this with Ctrl-C."
	}
	return "WARNING: there is no TLS. Whoever has the link, or reads it as it goes over the network, can " + can + "."
}

func (c *serveCommand) console(ctx context.Context, s *session) (http.Handler, error) {
	name, err := c.name()
	if err != nil {
		return nil, err
	}
	a := writing
	if c.ReadOnly {
		a = reading
	}
	store, err := s.open(ctx, a)
	if err != nil {
		return nil, err
	}
	box, boxErr := outbox.New(store, outbox.Config{Logger: quiet})
	keys, keysErr := inbox.New(store, inbox.Config{Logger: quiet})
	if err := errors.Join(boxErr, keysErr); err != nil {
		return nil, err
	}
	operator := console.Operator{Name: name, Accounts: c.scope(), ReadOnly: c.ReadOnly, HidePayloads: s.hidden}
	cfg := console.Config{Title: c.Title, Inbox: keys, Logger: slog.New(slog.NewTextHandler(s.stderr, nil))}
	if cfg.Title == "" {
		cfg.Title = "Outbox in " + s.name
	}
	pages, err := console.New(box, func(*http.Request) (console.Operator, error) { return operator, nil }, cfg)
	if err != nil {
		return nil, err
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !c.answersTo(r.Host) {
			http.Error(w, "The console does not answer to this host name. See --allow-host.", http.StatusMisdirectedRequest)
			return
		}
		pages.ServeHTTP(w, r)
	}), nil
}

// answersTo stops DNS rebinding, in which a foreign site points its own name at
// our address, and the browser then takes the console for part of that site.
func (c *serveCommand) answersTo(host string) bool {
	bare := func(host string) string {
		return strings.ToLower(strings.TrimSuffix((&url.URL{Host: strings.TrimSpace(host)}).Hostname(), "."))
	}
	name := bare(host)
	_, err := netip.ParseAddr(name)
	return err == nil || name == "localhost" || slices.ContainsFunc(c.AllowHost, func(allowed string) bool { return bare(allowed) == name })
}

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/retry/retry/durable/inbox"
	"github.com/retry/retry/durable/internal/operate"
)

type inboxCommands struct {
	List    inboxListCommand    `cmd:"" help:"List keys, those that need a person first."`
	Show    inboxShowCommand    `cmd:"" help:"Show a key, its stored response and its history."`
	Resolve inboxResolveCommand `cmd:"" help:"Record whether an uncertain key's work happened. If not, its next request runs."`
	Prune   inboxPruneCommand   `cmd:"" help:"Delete keys that settled long ago."`
}

type inboxListCommand struct {
	State []string `placeholder:"STATE" help:"Only these states: uncertain, running, released, completed."`
	accountFlags
	pageFlags
}

// Validate is called by the parser.
func (c *inboxListCommand) Validate() error {
	return errors.Join(c.accountFlags.Validate(), c.pageFlags.Validate())
}

func (c *inboxListCommand) Run(ctx context.Context, s *session) error {
	states, err := stateFlag(c.State, inbox.States())
	if err != nil {
		return err
	}
	box, err := s.inbox(ctx, reading)
	if err != nil {
		return err
	}
	return c.each(s, func(after string, first bool) (string, error) {
		page, err := box.List(ctx, inbox.Filter{States: states, Accounts: c.Account, AllAccounts: len(c.Account) == 0, Limit: c.Limit, After: after})
		switch {
		case err != nil:
			return "", err
		case s.json:
			return page.Next, s.out.json(keyPageJSON{each(page.Records, keyOf), orNull(page.Next)})
		case !first: // the heading is out already
		case len(page.Records) == 0:
			s.noMatch("key", len(c.Account) > 0)
		default:
			s.out.row("KEY", "STATE", "AGE", "ACCOUNT", "ACTION")
		}
		for _, r := range page.Records {
			s.out.row(r.Key, r.State, ageOf(r.CreatedAt), r.Account, r.Action)
		}
		return page.Next, nil
	})
}

type keyFlags struct {
	Key     pasted `arg:"" help:"The key, as inbox list gives it."`
	Account string `required:"" placeholder:"NAME" help:"The key's account."`
}

type inboxShowCommand struct{ keyFlags }

func (c *inboxShowCommand) Run(ctx context.Context, s *session) error {
	box, err := s.inbox(ctx, reading)
	if err != nil {
		return err
	}
	r, err := box.Inspect(ctx, c.Account, c.Key.key())
	if errors.Is(err, inbox.ErrNotFound) { // show any quotes that came along from a header
		return fmt.Errorf("%w as exactly %q in the account %q", err, c.Key.key(), c.Account)
	}
	if err != nil {
		return err
	}
	if r = s.visibleKey(r); s.json {
		return s.out.json(keyDetailOf(r))
	}
	s.out.key(r, s.hidden, time.Now())
	return nil
}

func (p *printer) key(r inbox.Record, hidden bool, now time.Time) {
	p.line("The key is %s. %s", r.State, operate.KeyMeaning(r.State))
	p.row()
	for _, f := range operate.KeyFacts(r, now) {
		p.row(f.Label, f.Value)
	}

	if r.State == inbox.Completed {
		p.response(r, hidden)
	}
	for i, e := range r.History {
		if i == 0 {
			p.heading("History")
		}
		who := strings.TrimSpace(string(e.Source) + " " + e.By)
		if e.Late {
			who += " (late)"
		}
		p.row("  "+operate.Time(e.At), e.State, who, operate.HidePasswords(e.Why))
	}
	if r.State == inbox.Uncertain {
		const command = "  retryctl inbox resolve --%s --revision %d --why '' --account=%s -- %s"
		p.heading(actionsHeading)
		p.line(command, operate.Happened, r.Revision, shellWord(r.Account), shellWord(string(r.Key)))
		p.row("      It becomes completed. Give the response for its repeats with --status and --body.")
		p.line(command, operate.NotHappened, r.Revision, shellWord(r.Account), shellWord(string(r.Key)))
		p.row("      Its next request runs. Make sure first that the old handler can no longer act.")
	}
}

func (p *printer) response(r inbox.Record, hidden bool) {
	p.heading("Stored response")
	if r.Response.Status != 0 {
		p.line("  %d %s", r.Response.Status, http.StatusText(r.Response.Status))
	}
	for _, name := range slices.Sorted(maps.Keys(r.Response.Header)) {
		p.line("  %s: %s", name, strings.Join(r.Response.Header[name], ", "))
	}
	switch body := r.Response.Body; {
	case hidden:
		p.block(operate.Hidden)
	case r.BodyOmitted:
		p.row("  (the body was too large to keep)")
	case !utf8.Valid(body):
		p.line("  (%d bytes that are not text; --json gives them)", len(body))
	case len(body) > 0:
		p.block(operate.Payload(body))
	}
}

type inboxResolveCommand struct {
	keyFlags
	verdictFlags
	changeFlags
	Status      *int    `placeholder:"CODE" help:"With --happened: the status that repeats get. The default is 200."`
	Body        *string `placeholder:"TEXT" help:"With --happened: the body that repeats get; for a key of inbox.Do, the result as JSON."`
	ContentType string  `placeholder:"TYPE" help:"The type of --body. The default is application/json."`
}

func (c *inboxResolveCommand) Run(ctx context.Context, s *session) error {
	response, err := c.response()
	if err != nil {
		return err
	}
	by, err := c.name()
	if err != nil {
		return err
	}
	box, err := s.inbox(ctx, writing)
	if err != nil {
		return err
	}
	follows := "is released, and its next request runs. If you are wrong, its work may happen twice."
	if c.Happened {
		follows = "becomes completed. Its repeats get the response that you gave, which cannot be corrected."
	}
	if err := c.confirmAtTerminal(ctx, s, fmt.Sprintf("The key %q of account %q %s", c.Key.key(), c.Account, follows)); err != nil {
		return err
	}
	r, err := box.Resolve(ctx, inbox.Change{Account: c.Account, Key: c.Key.key(), Revision: c.Revision, By: by, Why: c.Why}, c.effect(), response)
	if err != nil {
		return err
	}
	if r = s.visibleKey(r); s.json {
		return s.out.json(keyDetailOf(r))
	}
	s.out.line("Recorded. The key is %s. %s", r.State, operate.KeyMeaning(r.State))
	return nil
}

// response checks what it can, because a stored response cannot be corrected.
func (c *inboxResolveCommand) response() (inbox.Response, error) {
	var response inbox.Response
	if c.NotHappened && (c.Status != nil || c.Body != nil || c.ContentType != "") {
		return response, usage("--status, --body and --content-type go only with --happened")
	}
	if c.Status != nil {
		if response.Status = *c.Status; response.Status == 0 { // which the inbox takes for 200
			return response, usage("--status is 0; want 200 to 399")
		}
	}
	switch {
	case c.Body == nil && c.ContentType == "":
		return response, nil
	case c.Body == nil:
		return response, usage("--content-type goes only with --body")
	case *c.Body == "": // as from a file that could not be read
		return response, usage("--body is empty; give the response, or leave it out to store none")
	}
	body := *c.Body
	contentType := cmp.Or(c.ContentType, "application/json")
	mediaType, _, err := mime.ParseMediaType(contentType)
	if err != nil {
		return response, usage("--content-type: %v", err)
	}
	if strings.HasSuffix(mediaType, "json") {
		body = strings.TrimPrefix(body, "\ufeff") // from a file that Windows saved
		if err := json.Unmarshal([]byte(body), new(json.RawMessage)); err != nil {
			return response, usage("--body is not JSON (%v); correct it, or give --content-type", err)
		}
	}
	response.Header, response.Body = http.Header{"Content-Type": {contentType}}, []byte(body)
	return response, nil
}

type inboxPruneCommand struct{ pruneFlags }

func (c *inboxPruneCommand) Run(ctx context.Context, s *session) error {
	box, err := s.inbox(ctx, writing)
	if err != nil {
		return err
	}
	return c.prune(ctx, s, "key", box)
}

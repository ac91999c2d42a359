package console

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"html/template"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/retry/retry/durable/internal/operate"
)

var (
	//go:embed assets/*.html
	assets embed.FS

	//go:embed assets/style.css
	styleFile string

	// A browser hashes the style with its line ends as LF, whatever Git made of them.
	style = strings.ReplaceAll(styleFile, "\r\n", "\n")
)

var pages = template.Must(template.New("").Funcs(template.FuncMap{
	"style": func() template.CSS { return template.CSS(style) }, //nolint:gosec // our own file
	"text":  operate.Visible,
	"time":  operate.Time,
	"age":   operate.Age,
	"comma": humanize.Comma,
}).ParseFS(assets, "assets/*.html"))

// securityPolicy allows our one style element and our own forms, and nothing else.
var securityPolicy = func() string {
	sum := sha256.Sum256([]byte(style))
	return "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) +
		"'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
}()

func setHeaders(h http.Header) {
	h.Set("Content-Security-Policy", securityPolicy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cache-Control", "no-store")
	h.Set("Referrer-Policy", "same-origin") // no-referrer would blank the Origin of our own posts
}

// frame is what every page has round its body.
type frame struct {
	Site, Title string
	Operator    Operator
	Accounts    []string // nil for all
	Tabs        []tab
	Now         time.Time
	Body        any
}

// anchor is a link with its words.
type anchor struct{ Text, Link string }

type tab struct {
	anchor
	Current bool
}

func (v *visit) frame(title string, body any) frame {
	f := frame{Site: v.cfg.Title, Title: title, Operator: v.operator, Now: time.Now(), Body: body}
	f.Accounts, _ = v.operator.Accounts.Names()
	views := []string{"", viewActions, viewLanes, viewPauses}
	if v.cfg.Inbox != nil {
		views = append(views, viewInbox)
	}
	for _, view := range views {
		f.Tabs = append(f.Tabs, tab{anchor{operate.Capitalize(cmp.Or(view, "operations")), link("view", view)}, view == v.param("view")})
	}
	return f
}

func (v *visit) render(status int, name, title string, body any) {
	var page bytes.Buffer
	if err := pages.ExecuteTemplate(&page, name, v.frame(title, body)); err != nil {
		v.cfg.Logger.ErrorContext(v.r.Context(), "console: a page failed", "error", err)
		http.Error(v.w, "The page failed.", http.StatusInternalServerError)
		return
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = page.WriteTo(v.w) // the browser has gone
}

// redirect keeps the link relative. http.Redirect would join it to a path from
// which the prefix may have been stripped.
func (v *visit) redirect(to string) {
	v.w.Header().Set("Location", to)
	v.w.WriteHeader(http.StatusSeeOther)
}

// link returns a relative URL from names and values, leaving out the empty values.
func link(pairs ...string) string {
	query := url.Values{}
	for i := 0; i+1 < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return "?" + query.Encode()
}

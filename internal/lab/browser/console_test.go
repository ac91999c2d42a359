package browser_test

import (
	"flag"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/retry/retry/durable/outbox"
)

func TestConsole(t *testing.T) {
	browser := newTab(t)
	for name, test := range map[string]func(*testing.T, tab, *app){
		"resolve as happened":         resolveAsHappened,
		"overrule an attempt":         overruleAnAttempt,
		"stored text stays text":      storedTextStaysText,
		"another site's form is void": anotherSitesForm,
	} {
		t.Run(name, func(t *testing.T) { test(t, tab{t, browser.ctx}, newApp(t)) })
	}
}

func resolveAsHappened(t *testing.T, b tab, a *app) {
	a.add("acme", "article-83", "Done", nil)
	a.add("initech", "article-1", "Not ours", errLost)
	lost := a.add("acme", "article-84", "Lost", errThrottled, errLost)
	sends := a.sends

	b.do(chromedp.Navigate(a.url))
	assert.Equal(t, "1 operation needs a person", b.text("h1"))
	assert.Equal(t, "fixed", get(b, chromedp.Evaluate[string](`getComputedStyle(document.querySelector("table")).tableLayout`)), "the style applies")
	b.load(click("tbody tr:first-child a"))
	assert.Equal(t, "No. It may have happened.", b.text("h1"))
	assert.Contains(t, b.text(".timeline"), "Attempt 2: the outcome is unknown")

	b.do(click("[value=happened]"), typeIn("[name=reference]", "post-7731"), typeIn("[name=why]", "the post is live"))
	require.Equal(t, http.StatusOK, b.load(click(".decide button")))
	assert.Equal(t, "No. It has already happened.", b.text("h1"))
	assert.Equal(t, "Recorded: on-call marked it as happened.", b.text("[role=status]"))

	r := a.step(lost)
	assert.Equal(t, outbox.Succeeded, r.State)
	assert.Equal(t, "post-7731", r.Receipt.Reference)
	assert.Equal(t, "the post is live", r.History[len(r.History)-1].Why)
	assert.Equal(t, sends, a.sends, "it is not sent again")

	b.load(click(".trail a"))
	assert.Equal(t, "Nothing needs a person", b.text("h1"))
	assert.Equal(t, a.url+"?", get(b, chromedp.Location()))
}

func overruleAnAttempt(t *testing.T, b tab, a *app) {
	a.ago(-time.Hour) // so that the attempt stays in flight, however slow the browser
	lost := a.add("acme", "article-84", "Lost", errLost)

	b.do(chromedp.Navigate(a.url), typeIn("[name=find]", " "+string(lost.ID)))
	b.load(click(".search button"))
	b.do(click("[value=not-happened]"), typeIn("[name=why]", "nothing in the receiver's log"))
	require.Equal(t, http.StatusUnprocessableEntity, b.load(click(".decide button")))
	assert.Contains(t, b.text("[role=alert]"), "An attempt may still arrive")
	assert.Equal(t, outbox.Uncertain, a.step(lost).State)

	b.do(click("[name=force]")) // the choice and the reason are still there
	require.Equal(t, http.StatusOK, b.load(click(".decide button")))
	assert.Equal(t, "No. It is still going to be sent.", b.text("h1"))
	a.reply = nil
	assert.Equal(t, outbox.Succeeded, a.step(lost).State)
	assert.Equal(t, 2, a.sends)
}

func storedTextStaysText(t *testing.T, b tab, a *app) {
	const markup = `</pre><b/id="stored">bold</b>`
	a.add("acme", markup, markup+"\u202e", fmt.Errorf("%s: %w", markup, errLost))
	elements := chromedp.Evaluate[int](`document.querySelectorAll("#stored").length`)

	b.do(chromedp.Navigate(a.url))
	assert.Equal(t, markup, b.text("tbody a"))
	assert.Zero(t, get(b, elements))
	b.load(click("tbody a"))
	assert.Contains(t, b.text(".timeline"), markup)
	assert.Contains(t, b.text("pre"), `bold</b>\u202e`)
	assert.Zero(t, get(b, elements))
}

func anotherSitesForm(t *testing.T, b tab, a *app) {
	lost := a.add("acme", "article-84", "Lost", errLost)
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><form method="post" action="%s"><input name="revision" value="%d">
			<input name="choice" value="happened"><input name="why" value="none"><button>Go</button></form>`,
			html.EscapeString(a.url+"?id="+string(lost.ID)), lost.Revision)
	}))
	defer other.Close()

	b.do(chromedp.Navigate(other.URL))
	assert.Equal(t, http.StatusForbidden, b.load(click("button")))
	assert.Equal(t, lost.Revision, a.step(lost).Revision)
}

var screenshots = flag.String("screenshots", "", "the directory in which to keep screenshots")

// TestScreenshots checks that no page scrolls sideways, on a desk or on a phone.
func TestScreenshots(t *testing.T) {
	b, a := newTab(t), newApp(t)
	failed := a.add("globex", "article-17-revision-1", "A title", errInvalid)
	a.add("acme", "article-80-revision-3", "A title", errThrottled, nil)
	a.ago(2*time.Hour + 14*time.Minute)
	a.add("globex", "article-19-revision-4", "A title", errLost)
	a.add("acme", "article-83-revision-1", "A title", nil)
	a.ago(41 * time.Minute)
	a.add("globex", "article-21-revision-2", "A title", errDenied)
	a.ago(12 * time.Minute)
	a.add("globex", "article-22-revision-1", "A title")
	a.ago(70 * time.Second)
	lost := a.add("acme", "article-84-revision-12", "Tides & currents", errThrottled, errLost)
	a.add("acme", "article-85-revision-1", "A title", errThrottled)

	for _, look := range []struct {
		name, scheme string
		width        int64
	}{{"light", "light", 1100}, {"dark", "dark", 1100}, {"phone", "dark", 375}} {
		b.do(chromedp.EmulateViewport(look.width, 600))
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look.scheme}},
		})
		require.NoError(t, err)
		for page, query := range map[string]string{"list": "", "uncertain": "?id=" + string(lost.ID), "failed": "?id=" + string(failed.ID)} {
			b.do(chromedp.Navigate(a.url + query))
			if page == "uncertain" {
				b.do(click("[value=not-happened]"))
			}
			assert.LessOrEqual(t, get(b, chromedp.Evaluate[int64](`document.documentElement.scrollWidth`)), look.width, "%s, %s", page, look.name)
			if *screenshots != "" {
				image := get(b, chromedp.FullScreenshot(100))
				require.NoError(t, os.WriteFile(filepath.Join(*screenshots, page+"-"+look.name+".png"), image, 0o644))
			}
		}
	}
}

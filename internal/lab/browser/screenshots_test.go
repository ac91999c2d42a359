package browser_test

import (
	"flag"
	"net/http"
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

var screenshots = flag.String("screenshots", "", "the directory in which to keep screenshots")

// busyDay fills a with a bit of everything, and returns the queries of its pages by name.
func busyDay(t *testing.T, a *app) map[string]string {
	const acme, globex = "https://hooks.acme.example/orders", "https://globex.example/webhooks/v2"
	checkout := outbox.Workflow{Name: "checkout-1042", Attempts: 10}
	failed := a.enqueue("deliver", item{Account: "globex", Key: "event-17"}, globex, errInvalid)
	a.add("acme", "article-80-revision-3", "A title", errThrottled, nil)
	a.ago(2*time.Hour + 14*time.Minute)
	a.enqueue("publish", item{Account: "globex", Key: "article-19-revision-4", Sequence: "article-19", Workflow: checkout}, "A title", errLost)
	waiting := a.enqueue("deliver", item{Account: "globex", Key: "event-19", Sequence: "article-19", Workflow: checkout}, globex)
	a.ago(41 * time.Minute)
	a.enqueue("deliver", item{Account: "globex", Key: "event-21"}, globex, errDenied)
	a.enqueue("deliver", item{Account: "acme", Key: "event-22"}, acme)
	a.ago(12 * time.Minute)
	a.add("globex", "article-22-revision-1", "A title")
	a.ago(70 * time.Second)
	lost := a.add("acme", "article-84-revision-12", "Tides & currents", errThrottled, errLost)
	a.ago(0)
	a.enqueue("deliver", item{Account: "globex", Key: "event-23"}, globex, errThrottled)
	a.receive("acme", "order-7", http.StatusInternalServerError)
	require.NoError(t, a.operators.Pause(t.Context(), outbox.Pause{
		Action: "deliver", Accounts: outbox.Accounts("acme"), Lane: acme, By: "ann", Why: "Acme is moving its servers until noon",
	}))
	return map[string]string{
		"list": "", "workflow": "?account=globex&workflow=checkout-1042",
		"uncertain": "?id=" + string(lost.ID), "failed": "?id=" + string(failed.ID), "waiting": "?id=" + string(waiting.ID),
		"actions": "?view=actions", "lanes": "?view=lanes", "pauses": "?view=pauses",
		"inbox": "?view=inbox", "key": "?view=inbox&account=acme&key=order-7", "bulk": "?view=bulk&step=resume&account=globex",
	}
}

// TestScreenshots checks that no page scrolls sideways, on a desk or on a phone.
func TestScreenshots(t *testing.T) {
	b := newTab(t)
	for _, look := range []struct {
		name, scheme string
		width        int64
	}{{"light", "light", 1100}, {"phone", "dark", 375}} {
		a := newApp(t)
		b.do(chromedp.EmulateViewport(look.width, 400))
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look.scheme}},
		})
		require.NoError(t, err)
		check := func(page string) {
			assert.LessOrEqual(t, get(b, chromedp.Evaluate[int64](`document.documentElement.scrollWidth`)), look.width, "%s, %s", page, look.name)
			if *screenshots != "" {
				image := get(b, chromedp.FullScreenshot(100))
				require.NoError(t, os.WriteFile(filepath.Join(*screenshots, page+"-"+look.name+".png"), image, 0o644))
			}
		}
		for page, query := range busyDay(t, a) {
			require.Equal(t, http.StatusOK, b.load(chromedp.Navigate(a.url+query)), page)
			switch page {
			case "uncertain":
				b.do(click("[value=not-happened]"))
			case "key":
				b.do(click("[value=happened]"))
			}
			check(page)
		}
		b.do(chromedp.Navigate(a.url+"?view=bulk&step=replay"), typeIn("[name=why]", "the receiver takes long titles now"))
		b.load(click(".decide button"))
		check("replayed")
		b.do(chromedp.Navigate(a.url+"?view=bulk&step=cancel"), typeIn("[name=why]", "a bad import"))
		b.load(click(".decide button"))
		check("cancelled")
		b.do(chromedp.Navigate(a.url + "?view=bulk&step=resume"))
		check("left-out")
		require.Equal(t, http.StatusBadRequest, b.load(chromedp.Navigate(a.url+"?state=stuck")))
		check("problem")
	}
}

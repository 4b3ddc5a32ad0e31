//go:build !cluster

package api

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/stokefn/stoke/internal/stoketest"
)

// A browser is a Chromium process with a new profile. The test fails if a script throws an exception,
// or if the content security policy blocks anything.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func openBrowser(t *testing.T, url string) *browser {
	t.Helper()
	stoketest.Need(t, stoketest.Chromium)
	ctx, cancel := chromedp.NewContext(context.Background(), chromedp.WithAllocatorOptions(chromedp.ExecPath("chromium"), chromedp.WindowSize(1280, 900)))
	messages := chromedp.Console(ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.IsException() || message.Source == "security" {
				t.Errorf("the browser reports: %v", message)
			}
		}
	}()
	t.Cleanup(func() {
		cancel()
		<-ended
	})
	b := &browser{t, ctx}
	b.open(url)
	return b
}

// inBrowser runs a chromedp action and returns its result. It ends the test if the action fails.
func inBrowser[T any](b *browser, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, 90*time.Second)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	stoketest.Must(b.t, err)
	return result
}

// open loads a URL. It reloads the page even if only the fragment differs from the current URL.
func (b *browser) open(url string) {
	b.t.Helper()
	inBrowser(b, chromedp.Steps(chromedp.Navigate("about:blank"), chromedp.Navigate(url)))
}

// eval formats a JavaScript expression, evaluates it, and returns the result as a string. It awaits a promise.
func (b *browser) eval(format string, args ...any) string {
	b.t.Helper()
	return inBrowser(b, chromedp.Evaluate[string]("Promise.resolve("+fmt.Sprintf(format, args...)+").then(String)", chromedp.EvalAwaitPromise))
}

// text returns the visible text of the elements that match a selector. Each run of white space becomes one space.
func (b *browser) text(selector string) string {
	b.t.Helper()
	visible := b.eval("[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.innerText).join(' ')", selector)
	return strings.Join(strings.Fields(visible), " ")
}

func (b *browser) count(selector string) string {
	b.t.Helper()
	return b.eval("document.querySelectorAll(%q).length", selector)
}

// awaitText waits until the text of the elements that match a selector contains want.
func (b *browser) awaitText(selector, want string) {
	b.t.Helper()
	b.waitUntil(selector+" has "+want, func() bool { return strings.Contains(b.text(selector), want) })
}

// awaitExactText waits until the text of the elements that match a selector equals want.
func (b *browser) awaitExactText(selector, want string) {
	b.t.Helper()
	b.waitUntil(selector+" is "+want, func() bool { return b.text(selector) == want })
}

func (b *browser) awaitElement(selector string) {
	b.t.Helper()
	b.waitUntil("the page has "+selector, func() bool { return b.count(selector) != "0" })
}

// waitUntil waits until done returns true. If the wait times out, it logs the page's text.
func (b *browser) waitUntil(what string, done func() bool) {
	b.t.Helper()
	met := false
	defer func() {
		if !met {
			b.t.Logf("the page says: %.3000s", b.text("body"))
		}
	}()
	stoketest.Eventually(b.t, what, done)
	met = true
}

// press focuses an element and types keys in it. Tests use the keyboard, which also shows that the console works without a mouse.
func (b *browser) press(selector, keys string) {
	b.t.Helper()
	b.waitUntil(selector+" takes the focus", func() bool {
		return b.eval("(e => (e?.focus(), e === document.activeElement))(document.querySelector(%q))", selector) == "true"
	})
	inBrowser(b, chromedp.KeyEvent(keys))
}

// activate follows a link or presses a button.
func (b *browser) activate(selector string) {
	b.t.Helper()
	b.press(selector, "\r")
}

// openTab switches to a tab of a function's page.
func (b *browser) openTab(name string) {
	b.t.Helper()
	b.activate("#tab-" + name)
	b.awaitElement("#tab-" + name + "[aria-current]")
}

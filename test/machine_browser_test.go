//go:build !cluster

package test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/stokefn/stoke/internal/stoketest"
)

// A browser is a Chromium with a profile of its own. A script's exception, or
// anything that the content security policy stops, fails its test.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func openBrowser(t *testing.T, url string) *browser {
	t.Helper()
	stoketest.Need(t, stoketest.Chromium)
	ctx, cancel := chromedp.NewContext(context.Background(), chromedp.WithAllocatorOptions(chromedp.ExecPath("chromium"), chromedp.WindowSize(1280, 900)))
	messages, ended := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(ended)
		for message, err := range messages {
			if err != nil {
				return
			} else if message.IsException() || message.Source == "security" {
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

func inBrowser[T any](b *browser, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, 90*time.Second)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	stoketest.Must(b.t, err)
	return result
}

// open loads a URL anew, even if it differs from the last only in its fragment.
func (b *browser) open(url string) {
	b.t.Helper()
	inBrowser(b, chromedp.Steps(chromedp.Navigate("about:blank"), chromedp.Navigate(url)))
}

// eval returns the value of an expression or a promise, as a string.
func (b *browser) eval(format string, args ...any) string {
	b.t.Helper()
	return inBrowser(b, chromedp.Evaluate[string]("Promise.resolve("+fmt.Sprintf(format, args...)+").then(String)", chromedp.EvalAwaitPromise))
}

// text returns what is visible of the elements that a selector matches, with a space for any white space.
func (b *browser) text(selector string) string {
	b.t.Helper()
	return strings.Join(strings.Fields(b.eval("[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.innerText).join(' ')", selector)), " ")
}

func (b *browser) count(selector string) string {
	b.t.Helper()
	return b.eval("document.querySelectorAll(%q).length", selector)
}

// await waits until a selector's text holds another.
func (b *browser) await(selector, want string) {
	b.t.Helper()
	b.until(selector+" has "+want, func() bool { return strings.Contains(b.text(selector), want) })
}

// awaitExactly waits until a selector's text is another.
func (b *browser) awaitExactly(selector, want string) {
	b.t.Helper()
	b.until(selector+" is "+want, func() bool { return b.text(selector) == want })
}

func (b *browser) awaitElement(selector string) {
	b.t.Helper()
	b.until("the page has "+selector, func() bool { return b.count(selector) != "0" })
}

func (b *browser) until(what string, done func() bool) {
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

// press focuses an element and types there, so every test also shows that its flow needs no pointer.
func (b *browser) press(selector, keys string) {
	b.t.Helper()
	b.until(selector+" takes the focus", func() bool {
		return b.eval("(e => (e?.focus(), e === document.activeElement))(document.querySelector(%q))", selector) == "true"
	})
	inBrowser(b, chromedp.KeyEvent(keys))
}

// activate follows a link or presses a button.
func (b *browser) activate(selector string) {
	b.t.Helper()
	b.press(selector, "\r")
}

// tab goes to one of a function's.
func (b *browser) tab(name string) {
	b.t.Helper()
	b.activate("#tab-" + name)
	b.awaitElement("#tab-" + name + "[aria-current]")
}

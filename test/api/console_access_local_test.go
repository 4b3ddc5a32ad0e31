//go:build !cluster

package api

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func (b *browser) session() string { return b.eval("localStorage.getItem('stoke-session')") }

// consoleRequest sends a request to the console with a session token, as the console's script does.
func consoleRequest(stoke *stoketest.Server, session, method, path, form string, headers ...string) stoketest.Response {
	req := stoke.Request(method, "", strings.NewReader(form), append(headers, "Authorization: Bearer "+session, "Content-Type: application/x-www-form-urlencoded")...)
	req.URL, _ = url.Parse(stoke.API + "/console/" + path)
	req.Host = req.URL.Host
	return stoke.Do(req)
}

func TestAConsoleLinkSignsOneBrowserIn(t *testing.T) {
	stoke := harness.StartServer(t)
	stoke.Create("f.js", loggingEcho)
	link := stoke.Run("console", "f", "--print")
	browser := openBrowser(t, link)
	browser.awaitExactText("h1", "f")
	stoketest.Equal(t, "the address", browser.eval("location.href"), stoke.API+"/console/functions/default/f")
	if kept := link + browser.eval("JSON.stringify(localStorage)"); strings.Contains(kept, stoke.Token) {
		t.Errorf("the browser was given the token: %s", kept)
	}
	browser.open(link)
	browser.awaitExactText("h1", "f")

	session := browser.session()
	consoleRequest(stoke, session, http.MethodGet, "", "").Expect(t, http.StatusOK, "Functions")
	consoleRequest(stoke, session, http.MethodPost, "tickets?life=1m", "").Expect(t, http.StatusUnauthorized, "")
	browser.activate("#sign-out")
	browser.awaitText("h1", "Sign in")
	consoleRequest(stoke, session, http.MethodGet, "", "").Expect(t, http.StatusUnauthorized, "")
	browser.open(link)
	browser.awaitText("#refusal", "has been used")

	name, token := stoke.NewToken()
	browser.press("[name=token]", token+"\r")
	browser.awaitText(".who", name)
	stoke.Run("token", "revoke", name)
	browser.awaitText("#refusal", "revoked")
	stoketest.Contains(t, stoke.Fail("console", "--token", token), "refused the token")
	stoketest.Contains(t, stoke.Fail("console", "missing"), "missing")
}

func TestTheConsoleCommandOpensABrowserOrPrintsTheLink(t *testing.T) {
	stoke := harness.StartServer(t)
	program := stoketest.File(t, "browser", "#!/bin/sh\necho \"$1\" > \"$0.link\"\n")
	stoketest.Must(t, os.Chmod(program, 0o755))
	with := func(program string) string {
		cmd := stoke.Command("console")
		cmd.Env = append(cmd.Env, "BROWSER="+program)
		out, err := cmd.Output()
		stoketest.Must(t, err)
		return string(out)
	}
	stoketest.Contains(t, with("false"), stoke.API+"/console/#ticket=")
	// Retry, because running a file that was just written can briefly fail with "text file busy".
	stoketest.Eventually(t, "the browser is given a link", func() bool {
		printed := with(program)
		link, _ := os.ReadFile(program + ".link")
		return printed == "" && strings.HasPrefix(string(link), stoke.API+"/console/#ticket=")
	})
}

func TestDevLinksToItsConsole(t *testing.T) {
	stoke := harness.StartServer(t)
	dir := filepath.Join(stoketest.Dir(t, map[string]string{"hello/index.js": loggingEcho}), "hello")
	readTo := harness.Follow(t, stoke.Command("dev", dir, "--listen=127.0.0.1:0"))
	openBrowser(t, strings.TrimPrefix(readTo("Console: "), "Console: ")).awaitExactText("h1", "hello")
}

func TestTheConsoleHasOnlyItsTokensRights(t *testing.T) {
	stoke := harness.StartServer(t)
	for _, text := range []string{"one", "two"} {
		stoke.Deploy("mine", stoketest.File(t, "f.js", harness.Answering(text)))
		stoke.Deploy("theirs", stoketest.File(t, "f.js", harness.Answering(text)), "-n", "other")
	}
	refused := func(session, function, why string) {
		for _, action := range []string{"/rollback", "/redrive", "/purge"} {
			consoleRequest(stoke, session, http.MethodPost, "functions/"+function+action, "version=1").Expect(t, http.StatusForbidden, why)
		}
		stoketest.Contains(t, consoleRequest(stoke, session, http.MethodPost, "functions/"+function+"/call", "").Body, "403 Forbidden", why)
		for _, action := range []string{"/signal", "/retry", "/cancel"} {
			consoleRequest(stoke, session, http.MethodPost, "runs/"+function+action, "event=go").Expect(t, http.StatusForbidden, why)
		}
	}

	_, limited := stoke.NewToken("-n", "default")
	browser := openConsole(t, stoke, "--token", limited)
	stoketest.Equal(t, "the functions", browser.text("td.name a"), "mine")
	browser.open(stoke.API + "/console/functions/other/theirs/logs")
	browser.awaitText("main", "is for namespace default")
	consoleRequest(stoke, browser.session(), http.MethodGet, "functions/other/theirs/logs/lines", "").Expect(t, http.StatusForbidden, "is for namespace default")
	refused(browser.session(), "other/theirs", "is for namespace default")

	_, readOnly := stoke.NewToken("--read-only")
	browser.open(stoke.Run("console", "mine", "--print", "--token", readOnly))
	browser.openTab("versions")
	stoketest.Equal(t, "the buttons", browser.text("main button"), "")
	browser.openTab("call")
	browser.awaitText("main", "This token is read-only")
	refused(browser.session(), "default/mine", "read-only")

	stoke.Get("/mine").Expect(t, http.StatusOK, "two")
	stoke.Get("/theirs").Expect(t, http.StatusOK, "two")
}

func TestTheConsoleRefusesOtherSites(t *testing.T) {
	stoke := harness.StartServer(t)
	action := stoke.API + "/console/functions/default/f/rollback"
	page := fmt.Sprintf(`<form method=post action=%s><input name=version value=1><button>Go</button></form>`, action)
	stoke.Create("page.js", "module.exports = async () => ({ status: 200, headers: { 'Content-Type': 'text/html' }, body: '"+page+"' });")
	for _, text := range []string{"one", "two"} {
		stoke.Deploy("f", stoketest.File(t, "f.js", harness.Answering(text)))
	}
	browser := openConsole(t, stoke)
	session := browser.session()

	// A function's page has the same host name as the console, so the page would receive any cookie that the console set.
	browser.open(stoke.Router + "/page")
	stoketest.Equal(t, "what a function's page finds", browser.eval("document.cookie + localStorage.length"), "0")
	stoketest.Equal(t, "its fetch", browser.eval("fetch(%q, {method: 'POST', headers: {Authorization: 'Bearer %s'}}).then(() => 'sent', () => 'stopped')", action, session), "stopped")
	inBrowser(browser, func(ctx context.Context, _ *chromedp.Target) (chromedp.Void, error) {
		_, err := chromedp.RunResponse(ctx, chromedp.Click(chromedp.CSS("button")))
		return chromedp.Void{}, err
	})
	browser.awaitText("body", "cross-origin request")

	for _, header := range []string{"Sec-Fetch-Site: same-site", "Origin: " + stoke.Router} {
		consoleRequest(stoke, session, http.MethodPost, "functions/default/f/rollback", "version=1", header).Expect(t, http.StatusForbidden, "cross-origin")
	}
	stoke.Get("/f").Expect(t, http.StatusOK, "two")
	answer := consoleRequest(stoke, session, http.MethodPost, "functions/default/f/rollback", "version=1", "Sec-Fetch-Site: same-origin").Expect(t, http.StatusOK, "now serves")
	stoketest.Contains(t, answer.Header.Get("Content-Security-Policy"), "default-src 'none'", "frame-ancestors 'none'")
}

func TestTheConsoleShowsMarkupAsText(t *testing.T) {
	stoke := harness.StartServer(t)
	const markup = `"><img class=planted src=x><b class=planted>bold</b>`
	stoke.Create("f.js", "const m = '"+markup+"'; module.exports = async () => (console.log(m), { status: 400, headers: { 'Content-Type': 'text/html', 'X-Own': m }, body: m });")
	stoke.Get("/f").Expect(t, http.StatusBadRequest, markup)
	stoke.Run("fn", "publish", "f", "--description", markup)
	stoke.AwaitOutput(markup, "fn", "log", "f")
	browser := openConsole(t, stoke, "f")
	shows := func(selector string) {
		t.Helper()
		browser.awaitText(selector, markup)
		stoketest.Equal(t, "the number of planted elements", browser.count(".planted"), "0")
	}

	browser.openTab("logs")
	shows("#lines")
	id := harness.CallAsync(t, stoke.Platform, "/f", markup)
	shows(".line:has(a[href$='" + id + "'])")
	browser.press("[name=text]", markup+"!")
	browser.awaitText("#logs", "No line matches")
	stoketest.Equal(t, "the number of planted elements", browser.count(".planted"), "0")

	browser.openTab("call")
	browser.activate("#call button")
	browser.activate("#answer summary")
	shows("#answer .body")
	shows("#answer .headers")
	browser.press("[name=headers]", strings.ReplaceAll(markup, `"`, "")+"\r")
	browser.activate("#call button")
	browser.awaitText("#toast", "<img class=planted")

	browser.openTab("versions")
	shows("#versions")
	browser.openTab("letters")
	browser.activate("#letter-" + id + " a")
	shows(".halves pre")

	stoke.Fail("fn", "update", "f", "--code", stoketest.File(t, "f.js", "throw new Error('"+markup+"')"))
	shows("#trouble")
	browser.activate(".brand")
	shows("td.health")
	// A namespace or a function cannot have markup in its name, but a URL can claim that one does.
	browser.open(stoke.API + "/console/?namespace=" + url.QueryEscape(markup))
	shows("select")
	browser.open(stoke.API + "/console/functions/default/" + url.PathEscape(markup))
	browser.awaitText("main", "<img class=planted")
	stoketest.Equal(t, "the number of planted elements", browser.count(".planted"), "0")
}

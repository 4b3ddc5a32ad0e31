//go:build !cluster

package test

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
)

func (b *browser) session() string { return b.eval("localStorage.getItem('stoke-session')") }

// askConsole sends what the console's script would, with a session.
func askConsole(s *stoketest.Server, session, method, path, form string, headers ...string) stoketest.Response {
	req := s.Request(method, "", strings.NewReader(form), append(headers, "Authorization: Bearer "+session, "Content-Type: application/x-www-form-urlencoded")...)
	req.URL, _ = url.Parse(s.API + "/console/" + path)
	req.Host = req.URL.Host
	return s.Do(req)
}

func TestAConsoleLinkSignsOneBrowserIn(t *testing.T) {
	s := startServer(t)
	s.Create("f.js", talker)
	link := s.Run("console", "f", "--print")
	b := openBrowser(t, link)
	b.awaitExactly("h1", "f")
	stoketest.Equal(t, "the address", b.eval("location.href"), s.API+"/console/functions/default/f")
	if kept := link + b.eval("JSON.stringify(localStorage)"); strings.Contains(kept, s.Token) {
		t.Errorf("the browser was given the token: %s", kept)
	}
	b.open(link)
	b.awaitExactly("h1", "f")

	session := b.session()
	askConsole(s, session, http.MethodGet, "", "").Expect(t, http.StatusOK, "Functions")
	askConsole(s, session, http.MethodPost, "tickets?life=1m", "").Expect(t, http.StatusUnauthorized, "")
	b.activate("#sign-out")
	b.await("h1", "Sign in")
	askConsole(s, session, http.MethodGet, "", "").Expect(t, http.StatusUnauthorized, "")
	b.open(link)
	b.await("#refusal", "has been used")

	name, token := s.NewToken()
	b.press("[name=token]", token+"\r")
	b.await(".who", name)
	s.Run("token", "revoke", name)
	b.await("#refusal", "revoked")
	stoketest.Contains(t, s.Fail("console", "--token", token), "refused the token")
	stoketest.Contains(t, s.Fail("console", "missing"), "missing")
}

func TestTheConsoleCommandOpensABrowserOrPrintsTheLink(t *testing.T) {
	s := startServer(t)
	program := stoketest.File(t, "browser", "#!/bin/sh\necho \"$1\" > \"$0.link\"\n")
	stoketest.Must(t, os.Chmod(program, 0o755))
	with := func(program string) string {
		cmd := s.Command("console")
		cmd.Env = append(cmd.Env, "BROWSER="+program)
		out, err := cmd.Output()
		stoketest.Must(t, err)
		return string(out)
	}
	stoketest.Contains(t, with("false"), s.API+"/console/#ticket=")
	// A program that was just written can be busy for a moment.
	stoketest.Eventually(t, "the browser is given a link", func() bool {
		printed := with(program)
		link, _ := os.ReadFile(program + ".link")
		return printed == "" && strings.HasPrefix(string(link), s.API+"/console/#ticket=")
	})
}

func TestDevLinksToItsConsole(t *testing.T) {
	s := startServer(t)
	dir := filepath.Join(stoketest.Dir(t, map[string]string{"hello/index.js": talker}), "hello")
	readTo := follow(t, s.Command("dev", dir, "--listen=127.0.0.1:0"))
	openBrowser(t, strings.TrimPrefix(readTo("Console: "), "Console: ")).awaitExactly("h1", "hello")
}

func TestTheConsoleHasOnlyItsTokensRights(t *testing.T) {
	s := startServer(t)
	for _, text := range []string{"one", "two"} {
		s.Deploy("mine", stoketest.File(t, "f.js", answering(text)))
		s.Deploy("theirs", stoketest.File(t, "f.js", answering(text)), "-n", "other")
	}
	refused := func(session, function, why string) {
		for _, action := range []string{"/rollback", "/redrive", "/purge"} {
			askConsole(s, session, http.MethodPost, "functions/"+function+action, "version=1").Expect(t, http.StatusForbidden, why)
		}
		stoketest.Contains(t, askConsole(s, session, http.MethodPost, "functions/"+function+"/call", "").Body, "403 Forbidden", why)
	}

	_, limited := s.NewToken("-n", "default")
	b := openConsole(t, s, "--token", limited)
	stoketest.Equal(t, "the functions", b.text("td.name a"), "mine")
	b.open(s.API + "/console/functions/other/theirs/logs")
	b.await("main", "is for namespace default")
	askConsole(s, b.session(), http.MethodGet, "functions/other/theirs/logs/lines", "").Expect(t, http.StatusForbidden, "is for namespace default")
	refused(b.session(), "other/theirs", "is for namespace default")

	_, readOnly := s.NewToken("--read-only")
	b.open(s.Run("console", "mine", "--print", "--token", readOnly))
	b.tab("versions")
	stoketest.Equal(t, "the buttons", b.text("main button"), "")
	b.tab("call")
	b.await("main", "This token is read-only")
	refused(b.session(), "default/mine", "read-only")

	s.Get("/mine").Expect(t, http.StatusOK, "two")
	s.Get("/theirs").Expect(t, http.StatusOK, "two")
}

func TestTheConsoleRefusesOtherSites(t *testing.T) {
	s := startServer(t)
	action := s.API + "/console/functions/default/f/rollback"
	page := fmt.Sprintf(`<form method=post action=%s><input name=version value=1><button>Go</button></form>`, action)
	s.Create("page.js", "module.exports = async () => ({ status: 200, headers: { 'Content-Type': 'text/html' }, body: '"+page+"' });")
	for _, text := range []string{"one", "two"} {
		s.Deploy("f", stoketest.File(t, "f.js", answering(text)))
	}
	b := openConsole(t, s)
	session := b.session()

	// A function's page is on the same host, so it would be sent any cookie.
	b.open(s.Router + "/page")
	stoketest.Equal(t, "what a function's page finds", b.eval("document.cookie + localStorage.length"), "0")
	stoketest.Equal(t, "its fetch", b.eval("fetch(%q, {method: 'POST', headers: {Authorization: 'Bearer %s'}}).then(() => 'sent', () => 'stopped')", action, session), "stopped")
	inBrowser(b, func(ctx context.Context, _ *chromedp.Target) (chromedp.Void, error) {
		_, err := chromedp.RunResponse(ctx, chromedp.Click(chromedp.CSS("button")))
		return chromedp.Void{}, err
	})
	b.await("body", "cross-origin request")

	for _, header := range []string{"Sec-Fetch-Site: same-site", "Origin: " + s.Router} {
		askConsole(s, session, http.MethodPost, "functions/default/f/rollback", "version=1", header).Expect(t, http.StatusForbidden, "cross-origin")
	}
	s.Get("/f").Expect(t, http.StatusOK, "two")
	answer := askConsole(s, session, http.MethodPost, "functions/default/f/rollback", "version=1", "Sec-Fetch-Site: same-origin").Expect(t, http.StatusOK, "now serves")
	stoketest.Contains(t, answer.Header.Get("Content-Security-Policy"), "default-src 'none'", "frame-ancestors 'none'")
}

func TestTheConsoleShowsMarkupAsText(t *testing.T) {
	s := startServer(t)
	const markup = `"><img class=planted src=x><b class=planted>bold</b>`
	s.Create("f.js", "const m = '"+markup+"'; module.exports = async () => (console.log(m), { status: 400, headers: { 'Content-Type': 'text/html', 'X-Own': m }, body: m });")
	s.Get("/f").Expect(t, http.StatusBadRequest, markup)
	s.Run("fn", "publish", "f", "--description", markup)
	s.AwaitOutput(markup, "fn", "log", "f")
	b := openConsole(t, s, "f")
	shows := func(selector string) {
		t.Helper()
		b.await(selector, markup)
		stoketest.Equal(t, "the number of planted elements", b.count(".planted"), "0")
	}

	b.tab("logs")
	shows("#lines")
	id := callLater(t, s.Platform, "/f", markup)
	shows(".line:has(a[href$='" + id + "'])")
	b.press("[name=text]", markup+"!")
	b.await("#logs", "No line matches")
	stoketest.Equal(t, "the number of planted elements", b.count(".planted"), "0")

	b.tab("call")
	b.activate("#call button")
	b.activate("#answer summary")
	shows("#answer .body")
	shows("#answer .headers")
	b.press("[name=headers]", strings.ReplaceAll(markup, `"`, "")+"\r")
	b.activate("#call button")
	b.await("#toast", "<img class=planted")

	b.tab("versions")
	shows("#versions")
	b.tab("letters")
	b.activate("#letter-" + id + " a")
	shows(".halves pre")

	s.Fail("fn", "update", "f", "--code", stoketest.File(t, "f.js", "throw new Error('"+markup+"')"))
	shows("#trouble")
	b.activate(".brand")
	shows("td.health")
	// No function can have such a name, but an address can.
	b.open(s.API + "/console/?namespace=" + url.QueryEscape(markup))
	shows("select")
	b.open(s.API + "/console/functions/default/" + url.PathEscape(markup))
	b.await("main", "<img class=planted")
	stoketest.Equal(t, "the number of planted elements", b.count(".planted"), "0")
}

//go:build !cluster

package api

import (
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// loggingEcho is a Node function that logs the query parameter say, and throws if the parameter fail is set.
// Otherwise it responds with 201 and a description of the request.
const loggingEcho = `module.exports = async ({ request }) => {
	if (request.query.say) console.log(request.query.say);
	if (request.query.fail) throw new Error(request.query.fail);
	return { status: 201, body: { method: request.method, own: request.get('X-Own'), authorization: request.get('Authorization') ?? 'none', got: request.body } };
};`

// openConsole opens the sign-in link that `stoke console` prints, and waits until the browser shows a page.
func openConsole(t *testing.T, stoke *stoketest.Server, args ...string) *browser {
	t.Helper()
	b := openBrowser(t, stoke.Run(append([]string{"console", "--print"}, args...)...))
	b.awaitElement("#main")
	return b
}

func TestTheConsolesOverviewListsFailingFunctionsFirst(t *testing.T) {
	stoke := harness.StartEmptyServer(t)
	browser := openConsole(t, stoke)
	browser.awaitText(".empty", "stoke deploy hello.js")

	for _, name := range []string{"asleep.js", "fine.js", "troubled.js"} {
		stoke.Create(name, loggingEcho)
	}
	stoke.Get("/fine").Expect(t, http.StatusCreated, "")
	stoke.Get("/troubled").Expect(t, http.StatusCreated, "")
	for range 3 {
		stoke.Get("/troubled?fail=no").Expect(t, http.StatusInternalServerError, "")
	}
	browser.awaitExactText("td.errors", "75% 0% –")
	stoketest.Equal(t, "the order", browser.text("td.name a"), "troubled fine asleep")
	stoketest.Equal(t, "their health", browser.text("td.health .badge"), "Failing Healthy Idle")
	stoketest.Contains(t, browser.text("#totals"), "1 needs attention", "5 in all", "60%")
	stoketest.Contains(t, browser.text("#pools"), "node", "3 functions")

	browser.activate("#by-name")
	browser.awaitExactText("td.name a", "asleep fine troubled")
	// The "/" shortcut focuses the filter. chromedp also types the "/", unlike a real keyboard, so Backspace removes it.
	inBrowser(browser, chromedp.KeyEvent("/"+kb.Backspace+"fail"))
	browser.awaitExactText("td.name a", "troubled")
	stoketest.Equal(t, "the focused filter", browser.eval("document.activeElement.value"), "fail")
	browser.activate("td.name a")
	browser.awaitText("#trouble", "of recent calls failed")
	browser.eval("history.back()")
	browser.awaitExactText("td.name a", "troubled")
}

func TestTheConsoleChartsAFunctionsCalls(t *testing.T) {
	stoke := harness.StartServer(t)
	stoke.Create("f.js", loggingEcho)
	browser := openConsole(t, stoke, "f")
	browser.awaitText("main", "No calls in the last 15m")
	const drawn = `.plot path:not([d=""])`
	stoketest.Equal(t, "the number of series before any call", browser.count(drawn), "0")

	stoke.Get("/f").Expect(t, http.StatusCreated, "")
	stoke.Get("/f?fail=no").Expect(t, http.StatusInternalServerError, "")
	browser.awaitExactText("#requests, #errors", "2 50%")
	browser.waitUntil("every series is drawn", func() bool { return browser.count(drawn) == "7" })

	browser.activate("#window-24h")
	browser.awaitText("#chart-errors", "per 15 minutes")
	browser.press("#chart-errors .plot", kb.End)
	if !strings.Contains(browser.text("#chart-errors output"), "Errors: 1") { // a new 15-minute interval began after the call
		inBrowser(browser, chromedp.KeyEvent(kb.ArrowLeft))
	}
	stoketest.Contains(t, browser.text("#chart-errors output"), "Errors: 1")
}

func TestTheConsoleSearchesAndFollowsALog(t *testing.T) {
	stoke := harness.StartServer(t)
	stoke.Create("f.js", loggingEcho)
	say := func(word string) stoketest.Response {
		answer := stoke.Get("/f?say="+word).Expect(t, http.StatusCreated, "")
		stoke.AwaitOutput(word, "fn", "log", "f")
		return answer
	}
	const lines = ".line.stdout .message"
	say("apple")
	browser := openConsole(t, stoke, "f")
	browser.openTab("logs")
	say("pear")
	browser.awaitExactText(lines, "apple pear")

	browser.press("[name=text]", "APP")
	browser.awaitExactText(lines, "apple")
	say("plum")
	id := say("pineapple").Header.Get("X-Fission-Request-Id")
	browser.awaitExactText(lines, "apple pineapple")

	browser.press("#live", " ")
	say("crabapple")
	stoketest.Equal(t, "the paused log", browser.text(lines), "apple pineapple")
	browser.press("#live", " ")
	browser.awaitExactText(lines, "apple pineapple crabapple")

	browser.activate(".line a[href$='" + id + "']")
	browser.awaitExactText(lines, "pineapple")
	browser.press("[name=text]", "quince")
	browser.awaitText("#logs", "No line matches")
	browser.press("[name=request]", kb.End+" x")
	browser.awaitText("#logs", "is not a request id")
	browser.press("[name=request]", kb.Backspace+kb.Backspace)
	browser.awaitText("#logs", "No line matches")
}

func TestTheConsoleCallsAFunction(t *testing.T) {
	stoke := harness.StartServer(t)
	stoke.Create("f.js", loggingEcho)
	browser := openConsole(t, stoke, "f")
	browser.openTab("call")
	browser.press("[name=method]", "PU")
	browser.press("[name=path]", "/?say=called")
	browser.press("[name=body]", `{"n": 7}`)
	browser.press("[name=headers]", "X-Own")
	browser.activate("#call button")
	browser.awaitText("#toast", "'Name: value'")

	browser.press("[name=headers]", kb.End+": kept")
	browser.activate("#call button")
	browser.awaitText("#answer", "201 Created")
	stoketest.Equal(t, "the body", browser.text("#answer .body"), `{ "method": "PUT", "own": "kept", "authorization": "none", "got": { "n": 7 } }`)

	browser.press("[name=path]", kb.End+"&fail=broken")
	browser.activate("#call button")
	browser.awaitText("#answer", "500 Internal Server Error")
	stoketest.Contains(t, browser.text("#answer pre.bad"), "broken", "f.js:3")
	browser.awaitText("#trouble", "recent calls failed")
	stoketest.Equal(t, "the path after a refresh", browser.eval("document.querySelector('[name=path]').value"), "/?say=called&fail=broken")
	browser.activate("#answer a")
	browser.awaitExactText(".line.stdout .message", "called")
}

func TestTheConsoleRollsBack(t *testing.T) {
	stoke := harness.StartServer(t)
	for _, text := range []string{"one", "two", "three"} {
		stoke.Deploy("f", stoketest.File(t, "f.js", harness.Answering(text)))
	}
	browser := openConsole(t, stoke, "f")
	browser.activate("#function button")
	browser.awaitText("#confirm", "Make v2 the version")
	browser.activate("#confirm [value=no]")
	browser.openTab("versions")
	stoketest.Contains(t, browser.text("#version-3"), "Serving")

	browser.activate("#function button")
	browser.activate("#agree")
	browser.awaitText("#toast", "f-v2 now serves")
	stoke.Get("/f").Expect(t, http.StatusOK, "two")
	browser.awaitText("#version-2", "Serving")

	browser.activate("#version-1 button")
	browser.activate("#agree")
	browser.awaitText("#toast", "f-v1 now serves")
	stoke.Get("/f").Expect(t, http.StatusOK, "one")
}

func TestTheConsoleRedrivesAndPurgesDeadLetters(t *testing.T) {
	stoke := harness.StartServer(t)
	stoke.Create("f.js", `module.exports = async ({ request }) => process.env.FIXED ? (console.log('took', request.body), '') : { status: 422, body: 'out of stock' };`)
	first := harness.CallAsync(t, stoke.Platform, "/f", "first")
	second := harness.CallAsync(t, stoke.Platform, "/f", "second")
	harness.CallAsync(t, stoke.Platform, "/f", "third")
	browser := openConsole(t, stoke, "f")
	browser.openTab("letters")
	browser.awaitText("#letters", "3 dead letters")
	stoke.Run("fn", "update", "f", "-e", "FIXED=1")

	browser.activate("#letter-" + first + " a")
	browser.awaitText(".halves", "out of stock")
	browser.activate("#letter button.primary")
	stoke.AwaitOutput("took first", "fn", "log", "f")
	browser.awaitText("#letters", "2 dead letters")

	browser.activate("#letter-" + second + " a")
	browser.activate("#letter [action*=purge] button")
	browser.activate("#agree")
	browser.awaitText("#toast", "Purged 1 dead letter")

	browser.activate("#redrive-all")
	browser.activate("#agree")
	browser.awaitText("#toast", "Queued 1 event")
	stoke.AwaitOutput("took third", "fn", "log", "f")
	browser.awaitText("main", "No dead letters")
}

func TestTheConsoleExplainsAndUndoesAFailedBuildOnAPhone(t *testing.T) {
	stoke := harness.StartServer(t)
	stoke.Deploy("f", stoketest.File(t, "f.js", loggingEcho), "--cron=@yearly")
	stoke.Get("/f?say="+strings.Repeat("long", 100)).Expect(t, http.StatusCreated, "")
	stoke.Fail("deploy", stoketest.Dir(t, map[string]string{"index.js": loggingEcho, "build.sh": "#!/bin/sh\necho no compiler here\nexit 1\n"}), "--name=f", "--buildcmd=./build.sh")
	browser := openConsole(t, stoke)
	inBrowser(browser, chromedp.EmulateViewport(360, 700))
	fits := func(page string) {
		stoketest.Equal(t, "whether "+page+" fits", browser.eval("document.documentElement.scrollWidth <= innerWidth"), "true")
	}
	browser.awaitText("td.health", "Update failed")
	fits("the overview")
	browser.activate("td.name a")
	for _, page := range [][2]string{
		{"logs", "longlong"}, {"call", "Send"}, {"triggers", stoke.Router + "/f"},
		{"versions", "Serving"}, {"build", "no compiler here"}, {"letters", "No dead letters"}, {"metrics", "Cold starts"},
	} {
		browser.openTab(page[0])
		browser.awaitText("#tabs ~ *", page[1])
		fits(page[0])
	}
	browser.openTab("triggers")
	browser.awaitText("#triggers", "@yearly Next run")
	stoketest.Equal(t, "the actions offered after a failed build", browser.text("#function button, #trouble a"), "Roll back to v1 See the build")
	browser.activate("#function button")
	browser.activate("#agree")
	browser.awaitText("#toast", "f-v1 now serves")
}

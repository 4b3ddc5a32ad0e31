//go:build !cluster

package test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/stokefn/stoke/internal/stoketest"
)

// talker logs its query's say, fails if the query has fail, and otherwise describes the request.
const talker = `module.exports = async ({ request }) => {
	if (request.query.say) console.log(request.query.say);
	if (request.query.fail) throw new Error(request.query.fail);
	return { status: 201, body: { method: request.method, own: request.get('X-Own'), authorization: request.get('Authorization') ?? 'none', got: request.body } };
};`

// openConsole returns a browser that 'stoke console' has signed in, once it shows a page.
func openConsole(t *testing.T, s *stoketest.Server, args ...string) *browser {
	t.Helper()
	b := openBrowser(t, s.Run(append([]string{"console", "--print"}, args...)...))
	b.awaitElement("#main")
	return b
}

func TestTheConsolesOverviewPutsWhatFailsFirst(t *testing.T) {
	s := startEmptyServer(t)
	b := openConsole(t, s)
	b.await(".empty", "stoke deploy hello.js")

	for _, name := range []string{"asleep.js", "fine.js", "troubled.js"} {
		s.Create(name, talker)
	}
	s.Get("/fine").Expect(t, http.StatusCreated, "")
	s.Get("/troubled").Expect(t, http.StatusCreated, "")
	for range 3 {
		s.Get("/troubled?fail=no").Expect(t, http.StatusInternalServerError, "")
	}
	b.awaitExactly("td.errors", "75% 0% –")
	stoketest.Equal(t, "the order", b.text("td.name a"), "troubled fine asleep")
	stoketest.Equal(t, "their health", b.text("td.health .badge"), "Failing Healthy Idle")
	stoketest.Contains(t, b.text("#totals"), "1 needs attention", "5 in all", "60%")
	stoketest.Contains(t, b.text("#pools"), "node", "3 functions")

	b.activate("#by-name")
	b.awaitExactly("td.name a", "asleep fine troubled")
	inBrowser(b, chromedp.KeyEvent("/"+kb.Backspace+"fail")) // unlike a keyboard, chromedp types a key that the page has taken
	b.awaitExactly("td.name a", "troubled")
	stoketest.Equal(t, "the focused filter", b.eval("document.activeElement.value"), "fail")
	b.activate("td.name a")
	b.await("#trouble", "of recent calls failed")
	b.eval("history.back()")
	b.awaitExactly("td.name a", "troubled")
}

func TestTheConsoleChartsAFunctionsCalls(t *testing.T) {
	s := startServer(t)
	s.Create("f.js", talker)
	b := openConsole(t, s, "f")
	b.await("main", "No calls in the last 15m")
	const drawn = `.plot path:not([d=""])`
	stoketest.Equal(t, "the number of series before any call", b.count(drawn), "0")

	s.Get("/f").Expect(t, http.StatusCreated, "")
	s.Get("/f?fail=no").Expect(t, http.StatusInternalServerError, "")
	b.awaitExactly("#requests, #errors", "2 50%")
	b.until("every series is drawn", func() bool { return b.count(drawn) == "7" })

	b.activate("#window-24h")
	b.await("#chart-errors", "per 15 minutes")
	b.press("#chart-errors .plot", kb.End)
	if !strings.Contains(b.text("#chart-errors output"), "Errors: 1") { // a quarter of an hour has just begun
		inBrowser(b, chromedp.KeyEvent(kb.ArrowLeft))
	}
	stoketest.Contains(t, b.text("#chart-errors output"), "Errors: 1")
}

func TestTheConsoleSearchesAndFollowsALog(t *testing.T) {
	s := startServer(t)
	s.Create("f.js", talker)
	say := func(word string) stoketest.Response {
		answer := s.Get("/f?say="+word).Expect(t, http.StatusCreated, "")
		s.AwaitOutput(word, "fn", "log", "f")
		return answer
	}
	const lines = ".line.stdout .message"
	say("apple")
	b := openConsole(t, s, "f")
	b.tab("logs")
	say("pear")
	b.awaitExactly(lines, "apple pear")

	b.press("[name=text]", "APP")
	b.awaitExactly(lines, "apple")
	say("plum")
	id := say("pineapple").Header.Get("X-Fission-Request-Id")
	b.awaitExactly(lines, "apple pineapple")

	b.press("#live", " ")
	say("crabapple")
	stoketest.Equal(t, "the paused log", b.text(lines), "apple pineapple")
	b.press("#live", " ")
	b.awaitExactly(lines, "apple pineapple crabapple")

	b.activate(".line a[href$='" + id + "']")
	b.awaitExactly(lines, "pineapple")
	b.press("[name=text]", "quince")
	b.await("#logs", "No line matches")
	b.press("[name=request]", kb.End+" x")
	b.await("#logs", "is not a request id")
	b.press("[name=request]", kb.Backspace+kb.Backspace)
	b.await("#logs", "No line matches")
}

func TestTheConsoleCallsAFunction(t *testing.T) {
	s := startServer(t)
	s.Create("f.js", talker)
	b := openConsole(t, s, "f")
	b.tab("call")
	b.press("[name=method]", "PU")
	b.press("[name=path]", "/?say=called")
	b.press("[name=body]", `{"n": 7}`)
	b.press("[name=headers]", "X-Own")
	b.activate("#call button")
	b.await("#toast", "'Name: value'")

	b.press("[name=headers]", kb.End+": kept")
	b.activate("#call button")
	b.await("#answer", "201 Created")
	stoketest.Equal(t, "the body", b.text("#answer .body"), `{ "method": "PUT", "own": "kept", "authorization": "none", "got": { "n": 7 } }`)

	b.press("[name=path]", kb.End+"&fail=broken")
	b.activate("#call button")
	b.await("#answer", "500 Internal Server Error")
	stoketest.Contains(t, b.text("#answer pre.bad"), "broken", "f.js:3")
	b.await("#trouble", "recent calls failed")
	stoketest.Equal(t, "the path after a refresh", b.eval("document.querySelector('[name=path]').value"), "/?say=called&fail=broken")
	b.activate("#answer a")
	b.awaitExactly(".line.stdout .message", "called")
}

func TestTheConsoleRollsBack(t *testing.T) {
	s := startServer(t)
	for _, text := range []string{"one", "two", "three"} {
		s.Deploy("f", stoketest.File(t, "f.js", answering(text)))
	}
	b := openConsole(t, s, "f")
	b.activate("#function button")
	b.await("#confirm", "Make v2 the version")
	b.activate("#confirm [value=no]")
	b.tab("versions")
	stoketest.Contains(t, b.text("#version-3"), "Serving")

	b.activate("#function button")
	b.activate("#agree")
	b.await("#toast", "f-v2 now serves")
	s.Get("/f").Expect(t, http.StatusOK, "two")
	b.await("#version-2", "Serving")

	b.activate("#version-1 button")
	b.activate("#agree")
	b.await("#toast", "f-v1 now serves")
	s.Get("/f").Expect(t, http.StatusOK, "one")
}

func TestTheConsoleRedrivesAndPurgesDeadLetters(t *testing.T) {
	s := startServer(t)
	s.Create("f.js", `module.exports = async ({ request }) => process.env.MENDED ? (console.log('took', request.body), '') : { status: 422, body: 'out of stock' };`)
	first, second := callLater(t, s.Platform, "/f", "first"), callLater(t, s.Platform, "/f", "second")
	callLater(t, s.Platform, "/f", "third")
	b := openConsole(t, s, "f")
	b.tab("letters")
	b.await("#letters", "3 dead letters")
	s.Run("fn", "update", "f", "-e", "MENDED=1")

	b.activate("#letter-" + first + " a")
	b.await(".halves", "out of stock")
	b.activate("#letter button.primary")
	s.AwaitOutput("took first", "fn", "log", "f")
	b.await("#letters", "2 dead letters")

	b.activate("#letter-" + second + " a")
	b.activate("#letter [action*=purge] button")
	b.activate("#agree")
	b.await("#toast", "Purged 1 dead letter")

	b.activate("#redrive-all")
	b.activate("#agree")
	b.await("#toast", "Queued 1 event")
	s.AwaitOutput("took third", "fn", "log", "f")
	b.await("main", "No dead letters")
}

func TestTheConsoleExplainsAndUndoesAFailedBuildOnAPhone(t *testing.T) {
	s := startServer(t)
	s.Deploy("f", stoketest.File(t, "f.js", talker), "--cron=@yearly")
	s.Get("/f?say="+strings.Repeat("long", 100)).Expect(t, http.StatusCreated, "")
	s.Fail("deploy", stoketest.Dir(t, map[string]string{"index.js": talker, "build.sh": "#!/bin/sh\necho no compiler here\nexit 1\n"}), "--name=f", "--buildcmd=./build.sh")
	b := openConsole(t, s)
	inBrowser(b, chromedp.EmulateViewport(360, 700))
	fits := func(page string) {
		stoketest.Equal(t, "whether "+page+" fits", b.eval("document.documentElement.scrollWidth <= innerWidth"), "true")
	}
	b.await("td.health", "Update failed")
	fits("the overview")
	b.activate("td.name a")
	for _, page := range [][2]string{
		{"logs", "longlong"}, {"call", "Send"}, {"triggers", s.Router + "/f"},
		{"versions", "Serving"}, {"build", "no compiler here"}, {"letters", "No dead letters"}, {"metrics", "Cold starts"},
	} {
		b.tab(page[0])
		b.await("#tabs ~ *", page[1])
		fits(page[0])
	}
	b.tab("triggers")
	b.await("#triggers", "@yearly Next run")
	stoketest.Equal(t, "the ways out of a failed build", b.text("#function button, #trouble a"), "Roll back to v1 See the build")
	b.activate("#function button")
	b.activate("#agree")
	b.await("#toast", "f-v1 now serves")
}

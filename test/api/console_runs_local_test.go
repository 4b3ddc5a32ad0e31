//go:build !cluster

package api

import (
	"net/http"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// approvalWorkflow waits for an event, calls the function f, and then fails unless the variable FIXED is set.
const approvalWorkflow = `module.exports = Stoke.workflow(async (step) => {
	const approval = await step.waitFor('approved');
	await step.call('tell', 'f', approval);
	return step.run('ship', () => {
		console.log('packing');
		if (!process.env.FIXED) throw new Stoke.FinalError('out of stock');
		return approval;
	});
});`

func TestTheConsoleSignalsRetriesAndCancelsRuns(t *testing.T) {
	stoke := harness.StartServer(t)
	stoke.Create("f.js", `module.exports = async ({ request }) => (console.log('told', request.body.by), 'ok');`)
	stoke.Deploy("order", stoketest.File(t, "order.js", approvalWorkflow))
	browser := openConsole(t, stoke, "order")
	inBrowser(browser, chromedp.EmulateViewport(360, 700))
	fits := func(page string) {
		stoketest.Equal(t, "whether "+page+" fits", browser.eval("document.documentElement.scrollWidth <= innerWidth"), "true")
	}
	stoke.Run("workflow", "run", "order", "--id", "first")
	stoke.Run("workflow", "run", "order", "--id", "second")
	stoke.AwaitOutput("waiting for event", "workflow", "runs", "describe", "first")
	browser.openTab("runs")
	browser.awaitExactText("td.name a", "second first")
	fits("the list")
	browser.activate("td.name a[href$=first]")
	browser.awaitText("#waits", `Waiting for event "approved"`)

	// The second click of a double click sends nothing, even if the form is valid and no longer busy.
	browser.press("[name=event]", "approved")
	click := "document.querySelector('#signal button').dispatchEvent(new MouseEvent('click', {detail: 2, bubbles: true, cancelable: true}))"
	stoketest.Equal(t, "whether a second click submits", browser.eval("%s", click), "false")
	browser.press("[name=data]", `{"by": "Ann"`)
	browser.activate("#signal button")
	browser.awaitText("#toast", "its data is not JSON")
	browser.press("[name=data]", kb.End+"}")
	browser.activate("#signal button")
	browser.awaitText("#toast", `Sent the event "approved"`)

	stoke.AwaitOutput("out of stock", "fn", "log", "order")
	stoke.Run("fn", "update", "order", "-e", "FIXED=1")
	browser.activate("#toggle-1")
	browser.awaitText("#step-output", `"by": "Ann"`)
	browser.activate("#toggle-2")
	browser.awaitText("#step-lines", "told Ann")
	browser.activate("#failed-step")
	browser.awaitText("#step-lines", "packing")
	stoketest.Contains(t, browser.text("#run-error"), "out of stock", "order.js:6")
	stoketest.Equal(t, "the kept events", browser.text("#kept-events"), "")
	fits("the run")
	browser.activate("#retry-latest button")
	browser.activate("#agree")
	browser.awaitText("#toast", "Retrying the run on v2")
	stoke.AwaitOutput("first", "workflow", "runs", "list", "--status", "Succeeded")

	browser.activate("#to-runs")
	browser.awaitElement("#workflow-menu")
	browser.press("[name=status]", "R")
	browser.awaitExactText("td.name a", "second")
	browser.activate("td.name a")
	browser.press("[name=event]", "early\r")
	browser.awaitText("#kept-events", "early")
	stoketest.Equal(t, "the event's name after it was sent", browser.eval("document.querySelector('[name=event]').value"), "")
	browser.activate("#cancel button")
	browser.activate("#agree")
	stoke.AwaitOutput("second", "workflow", "runs", "list", "--status", "Cancelled")

	session := browser.session()
	consoleRequest(stoke, session, http.MethodPost, "runs/default/second/cancel?force", "").Expect(t, http.StatusConflict, "has already ended")
	consoleRequest(stoke, session, http.MethodPost, "functions/default/order/call", "method=POST").Expect(t, http.StatusOK, "/console/runs/default/order-")
}

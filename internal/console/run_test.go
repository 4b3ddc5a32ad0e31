package console

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/stoketest"
)

var runStart = time.Date(2030, 1, 31, 9, 0, 0, 0, time.UTC)

// A cannedAPI answers the console with runs that would take a real server long to produce.
// It has one function, order, which serves v2 and has a long log. It has no Workflow resource.
type cannedAPI struct {
	run v1.Run
	// access is the token's access. It is full by default.
	access string
	// requests holds the path and the query of each request.
	requests []string
}

func (a *cannedAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.requests = append(a.requests, r.URL.RequestURI())
	respond := func(value any) { _ = json.NewEncoder(w).Encode(value) }
	switch path := r.URL.Path; {
	case strings.HasSuffix(path, "/info"):
		respond(v1.ServerInfo{Token: v1.Token{Access: cmp.Or(a.access, v1.AccessFull)}})
	case strings.HasSuffix(path, "/runs/r"):
		respond(a.run)
	case strings.HasSuffix(path, "/runs"):
		respond(v1.RunList{Items: []v1.Run{a.run}, Cursor: "7"})
	case strings.HasSuffix(path, "/workflows"):
		respond(struct{}{})
	case strings.HasSuffix(path, "/functions/order"):
		respond(json.RawMessage(`{"metadata": {"namespace": "shop", "name": "order"}, "status": {"version": "order-v2"}}`))
	case strings.HasSuffix(path, "/functions/order/logs"):
		for i := range maxStepLines + 1 {
			respond(v1.LogEntry{Message: fmt.Sprintf("line %d.", i)})
		}
	default:
		w.WriteHeader(http.StatusNotFound)
		respond(json.RawMessage(`{"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "NotFound", "code": 404}`))
	}
}

// page returns the HTML of a page, as a browser two hours east of UTC gets it.
func (a *cannedAPI) page(t *testing.T, path string) string {
	t.Helper()
	c := &console{api: a}
	r := httptest.NewRequest(http.MethodGet, rootPath+path, nil)
	r.Header.Set("Authorization", "Bearer "+c.sessions.issue("token", time.Minute))
	r.Header.Set("X-Utc-Offset", "120")
	w := httptest.NewRecorder()
	c.routes().ServeHTTP(w, r)
	if w.Code != http.StatusOK {
		t.Fatalf("%s gives %d: %s", path, w.Code, w.Body)
	}
	return w.Body.String()
}

// runWithSteps returns a failed run of order-v1, whose steps follow each other and take a second each.
func runWithSteps(count int) v1.Run {
	run := v1.Run{ID: "r", Namespace: "shop", Workflow: "order", Version: "order-v1", Phase: v1.RunFailed, StartedAt: runStart}
	for i := range count {
		run.Steps = append(run.Steps, v1.RunStep{
			Number:     i + 1,
			Kind:       v1.StepRun,
			Status:     v1.StepSucceeded,
			StartedAt:  runStart.Add(time.Duration(i) * time.Second),
			FinishedAt: runStart.Add(time.Duration(i+1) * time.Second),
			RequestID:  fmt.Sprint("r/", i+1),
		})
	}
	return run
}

func timelineOf(run v1.Run, query string, now time.Time) *timeline {
	r := httptest.NewRequest(http.MethodGet, "/?"+query, nil)
	return newTimeline(&pageRequest{r: r, Query: r.URL.Query()}, &run, now)
}

func TestARunsPageOffersOnlyTheActionsThatApply(t *testing.T) {
	formID := regexp.MustCompile(`<form[^>]* id="([^"]+)"`)
	for _, test := range []struct{ phase, workflow, version, access, want string }{
		{v1.RunRunning, "order", "order-v1", v1.AccessFull, "cancel force-cancel signal"},
		{v1.RunRunning, "machine", "", v1.AccessFull, "cancel"},
		{v1.RunFailed, "order", "order-v1", v1.AccessFull, "retry retry-latest"},
		{v1.RunFailed, "order", "order-v2", v1.AccessFull, "retry"},
		{v1.RunFailed, "deleted", "deleted-v1", v1.AccessFull, "retry"},
		{v1.RunTimedOut, "machine", "", v1.AccessFull, "retry"},
		{v1.RunSucceeded, "order", "order-v1", v1.AccessFull, ""},
		{v1.RunCancelled, "order", "order-v1", v1.AccessFull, ""},
		{v1.RunRunning, "order", "order-v1", v1.AccessRead, ""},
		{v1.RunFailed, "order", "order-v1", v1.AccessRead, ""},
	} {
		run := v1.Run{ID: "r", Namespace: "shop", Workflow: test.workflow, Version: test.version, Phase: test.phase}
		page := (&cannedAPI{run: run, access: test.access}).page(t, "runs/shop/r")
		var forms []string
		for _, match := range formID.FindAllStringSubmatch(page, -1) {
			forms = append(forms, match[1])
		}
		stoketest.Equal(t, fmt.Sprint("the forms of ", test), strings.Join(forms, " "), test.want)
		stoketest.Equal(t, fmt.Sprint("the link to a function of ", test), strings.Contains(page, "/console/functions/"), test.workflow == "order")
	}
}

func TestAHugeRunMakesASmallPageWithFewRequests(t *testing.T) {
	huge := strings.Repeat("é", 256<<10)
	api := &cannedAPI{run: runWithSteps(10_000)}
	api.run.Input = json.RawMessage(`"` + huge + `"`)
	api.run.Error = &v1.RunError{Type: "Error", Message: huge, FailedStep: 7777}
	for i := range api.run.Steps {
		api.run.Steps[i].Child = fmt.Sprint("child-", i)
	}
	step := &api.run.Steps[7776]
	step.Kind = v1.StepCall
	step.Target = "deleted:live"
	step.Error = api.run.Error

	page := api.page(t, "runs/shop/r?step=7777")
	stoketest.Contains(t, page, "Steps 7751–7800 of 10000", "Only the first 32 KiB of 512 KiB are shown", "and 9980 more",
		"Only the last 100 lines are shown", "line 100.", "There is no function named deleted")
	if len(page) > 200<<10 || len(api.requests) > 5 || strings.Contains(page, "line 0.") {
		t.Errorf("the page has %d bytes, and took the requests %q", len(page), api.requests)
	}
	stoketest.Contains(t, api.requests[len(api.requests)-1], "requestId=r%2F7777")
}

func TestARunsPageShowsMarkupAsText(t *testing.T) {
	const markup = `"><img class=planted>`
	value, _ := json.Marshal(markup)
	failure := &v1.RunError{Type: markup, Message: markup, Cause: value, Stack: markup, FailedStep: 1}
	api := &cannedAPI{run: v1.Run{
		ID: "r", Namespace: "shop", Workflow: "order", Version: "order-v1", Phase: v1.RunRunning,
		Message: markup, Input: value, Output: value, Error: failure, KeptEvents: []string{markup},
		Steps: []v1.RunStep{{Number: 1, Name: markup, Kind: v1.StepWait, Target: markup, Status: v1.StepWaiting, Output: value, Error: failure}},
	}}
	for _, path := range []string{"runs/shop/r?step=1", "runs"} {
		page := api.page(t, path)
		stoketest.Contains(t, page, "&lt;img class=planted&gt;")
		stoketest.Equal(t, "whether "+path+" has the markup", strings.Contains(page, "<img class"), false)
	}
}

func TestTheListOfRunsFiltersInTheBrowsersTimeZoneAndPages(t *testing.T) {
	api := &cannedAPI{run: runWithSteps(0)}
	page := api.page(t, "runs?namespace=shop&workflow=gone&status=Failed&since=2030-01-31T09:00&cursor=9")
	stoketest.Contains(t, api.requests[len(api.requests)-1],
		"/namespaces/shop/runs?cursor=9&limit=50&since=2030-01-31T09%3A00%3A00%2B02%3A00&status=Failed&workflow=gone")
	stoketest.Contains(t, page, " selected>gone<", `id="newest" href="/console/runs?namespace=shop&`, `id="older" href="/console/runs?cursor=7&amp;namespace=shop&`)
	stoketest.Contains(t, api.page(t, "runs?until=soon"), "is not a time", `name="until"`)
}

func TestATimelineShowsThePageOfTheOpenStep(t *testing.T) {
	wantByQuery := map[string]string{
		"":                         "1-50 over 50s, between [] and [/?page=2]",
		"page=99":                  "101-120 over 20s, between [/?page=2] and []",
		"page=x&step=-1":           "1-50 over 50s, between [] and [/?page=2]",
		"step=50":                  "1-50 over 50s, between [] and [/?page=2], with 50 open until [/?page=1]",
		"step=51&page=3":           "51-100 over 50s, between [/?page=1] and [/?page=3], with 51 open until [/?page=2]",
		"step=9223372036854775807": "101-120 over 20s, between [/?page=2] and []",
	}
	for query, want := range wantByQuery {
		line := timelineOf(runWithSteps(120), query, runStart)
		got := fmt.Sprintf("%d-%d over %v, between [%s] and [%s]", line.First, line.Last, line.Length, line.PreviousURL, line.NextURL)
		if row := line.OpenRow(); row != nil {
			got += fmt.Sprintf(", with %d open until [%s]", row.Number, row.ToggleURL)
		}
		stoketest.Equal(t, "the timeline for "+query, got, want)
	}
}

func TestATimelinesBarsShareOneAxis(t *testing.T) {
	now := runStart.Add(10 * time.Second)
	run := runWithSteps(4)
	run.Steps[1].Status = v1.StepFailed
	run.Steps[2] = v1.RunStep{Kind: v1.StepWait, Status: v1.StepWaiting, StartedAt: runStart.Add(2 * time.Second)}
	run.Steps[3] = v1.RunStep{Status: v1.StepAbandoned, StartedAt: now, FinishedAt: now}
	var bars []string
	for _, row := range timelineOf(run, "", now).Rows {
		bars = append(bars, fmt.Sprintf("%s %v+%v", row.BarShape(), row.BarStart, row.BarWidth))
	}
	stoketest.Equal(t, "the bars", bars, []string{"solid 0+10", "striped 10+10", "hollow 20+80", "dotted 99.5+0.5"})
}

func TestAnEventsDataMustBeJSON(t *testing.T) {
	for text, want := range map[string]string{"": "", " \n": "", ` {"n": 12345678901234567890} `: `{"n": 12345678901234567890}`} {
		data, err := parseEventData(text)
		stoketest.Must(t, err)
		stoketest.Equal(t, "the data", string(data), want)
	}
	for text, want := range map[string]string{"yes": "line 1, column 1", "{\n\"é\": x}": "line 2, column 6", "[1,": "unexpected end", "1 2": "column 3"} {
		_, err := parseEventData(text)
		stoketest.Contains(t, fmt.Sprint(err), "is not JSON", want)
	}
}

func TestAValueReadsAsItsAuthorWroteIt(t *testing.T) {
	value, _ := json.Marshal([]string{`<a&b>`, `\u003c`})
	stoketest.Equal(t, "the excerpt", jsonExcerpt(value), excerpt{Text: "[\n  \"<a&b>\",\n  \"\\\\u003c\"\n]"})
}

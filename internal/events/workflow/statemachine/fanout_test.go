package statemachine_test

import (
	"strings"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/stoketest"
)

const (
	calling    = "{startAt: b, states: {b: {" + task + ", end: true}}}"
	succeeding = "{startAt: b, states: {b: {type: Succeed}}}"
	failing    = "{startAt: b, states: {b: {type: Fail}}}"
	// catchAll is the field of a state that sends every error to the state z.
	catchAll = "catch: [{errorType: Fission.All, next: z}]"
	stateZ   = ", z: {type: Succeed}"
)

// mapOver returns the state a, a Map that calls a function for each item of the document.
func mapOver(fields string) string {
	return "a: {type: Map, itemsPath: $, end: true, branches: [" + calling + "], " + fields + "}"
}

func parallel(fields string, branches ...string) string {
	return "a: {type: Parallel, branches: [" + strings.Join(branches, ", ") + "], " + fields + "}"
}

func zeros(count int) string { return "[0" + strings.Repeat(",0", count-1) + "]" }

func TestAParallelJoinsItsBranchesInTheirOwnOrder(t *testing.T) {
	const twoStates = "{startAt: c, states: {c: {type: Wait, duration: 1s, next: d}, d: {" + task + ", resultPath: $.r, end: true}}}"
	s := start(t, `{"in": {"n": 1}}`, parallel("inputPath: $.in, resultPath: $.out, end: true", calling, twoStates, succeeding))
	s.expect(`1 call b/0 {"n":1}`, "2 sleep c/1 1s")
	s.succeed(2, "").expect(`3 call d/1 {"n":1}`)
	s.succeed(3, "3").expect()
	const joined = `{"in":{"n":1},"out":[1,{"n":1,"r":3},{"n":1}]}`
	s.succeed(1, "1").expect("4 join a " + joined)
	s.succeed(4, "").expect("output " + joined)
}

func TestAMapReadsItsItemsFromItsInput(t *testing.T) {
	s := start(t, `{"in": {"items": ["x", null]}}`,
		"a: {type: Map, inputPath: $.in, itemsPath: $.items, resultPath: $.out, outputPath: '$.out[1]', end: true, branches: ["+calling+"]}")
	s.expect(`1 call b/0 "x"`, "2 call b/1")
	s.succeed(1, "1").succeed(2, "2").expect("3 join a 2")
}

func TestMaxConcurrencyLimitsTheBranchesInProgress(t *testing.T) {
	s := start(t, "[1,2,3,4]", mapOver("maxConcurrency: 2"))
	s.expect("1 call b/0 1", "2 call b/1 2")
	s.succeed(2, "20").expect("3 call b/2 3")
	s.succeed(3, "30").expect("4 call b/3 4")
	s.succeed(4, "40").expect()
	s.succeed(1, "10").expect("5 join a [10,20,30,40]")

	s = start(t, "7", parallel("maxConcurrency: 1, end: true", calling, succeeding, calling))
	s.expect("1 call b/0 7")
	s.succeed(1, "").expect("2 call b/2 7")

	stoketest.Equal(t, "the steps by default", len(start(t, zeros(100), mapOver("")).replies), 10)
}

func TestAFanOutWithNothingToWaitForJoinsOnce(t *testing.T) {
	start(t, "[]", mapOver("")).expect("1 join a []")
	start(t, "7", parallel("end: true", succeeding, succeeding)).expect("1 join a [7,7]")
}

func TestAFanOutCannotCatchItsOwnErrors(t *testing.T) {
	for _, document := range []string{"", "{}", `"text"`, zeros(101)} {
		start(t, document, mapOver(catchAll)+stateZ).expect("error Fission.PermanentError")
	}
	start(t, "[1]", mapOver(catchAll+", resultPath: $.r")+stateZ).succeed(1, "").expect("error Fission.InvalidPath")
	start(t, "[1]", mapOver(catchAll)+stateZ).succeed(1, "").fail(2, v1.ErrorLimitExceeded).expect("error Stoke.LimitExceeded")
}

func TestTheFirstBranchThatFailsEndsTheOthers(t *testing.T) {
	s := start(t, "[1,2,3,4,5]", mapOver("maxConcurrency: 3"))
	s.succeed(1, "").expect("4 call b/3 4")
	s.fail(3, "E").expect("abandon 2", "abandon 4", "error Fission.BranchFailed")
	failure := s.replies[2].Error
	stoketest.Equal(t, "the cause", string(failure.Cause), `{"branch":"2","cause":"why","errorType":"E"}`)
	stoketest.Equal(t, "the step to retry", failure.FailedStep, 3)
	s.succeed(2, "").expect()
	s.fail(4, "E").expect()

	start(t, "", parallel("end: true", calling, failing, calling)).expect("1 call b/0", "abandon 1", "error Fission.BranchFailed")
}

func TestAFanOutCatchesBranchFailedAndTheBranchsOwnType(t *testing.T) {
	const caught = `output {"cause":{"branch":"0","cause":"why","errorType":"E"},"errorType":"Fission.BranchFailed"}`
	for errorType, want := range map[string]string{v1.ErrorBranchFailed: caught, v1.ErrorAll: caught, "E": caught, "Other": "error Fission.BranchFailed"} {
		start(t, "[1]", mapOver("catch: [{errorType: "+errorType+", next: z}]")+stateZ).fail(1, "E").expect(want)
	}
}

func TestABranchThatCatchesItsErrorDoesNotFail(t *testing.T) {
	const catching = "{startAt: b, states: {b: {" + task + ", end: true, " + catchAll + "}" + stateZ + "}}"
	start(t, "", parallel("end: true", catching)).fail(1, "E").expect(`2 join a [{"cause":"why","errorType":"E"}]`)
}

func TestEachVisitOfAFanOutHasItsOwnRegion(t *testing.T) {
	s := start(t, "", parallel("end: true, catch: [{errorType: E, next: a}]", calling, calling))
	stoketest.Equal(t, "the first region", s.replies[1].Region, "a@1")
	s.fail(1, "E")
	stoketest.Equal(t, "the second region", s.replies[1].Region, "a@2")
	s.succeed(2, `"late"`).expect()
	s.succeed(3, "3").succeed(4, "4").expect("5 join a [3,4]")
	stoketest.Equal(t, "the region of the join", s.replies[0].Region, "a@2")
}

func TestALoopOfFanOutsThatNeverWaitsFailsTheRun(t *testing.T) {
	const tryAgain = "end: true, catch: [{errorType: Fission.All, next: a}]"
	start(t, "", parallel(tryAgain, failing)).expect("error Fission.PermanentError")

	s := start(t, "", parallel(tryAgain, calling, failing))
	stoketest.Equal(t, "the last reply", describe(s.replies[len(s.replies)-1]), "error Fission.PermanentError")

	// A loop that waits for a step each time has no such bound.
	s = start(t, "", parallel(tryAgain, calling))
	for step := 1; step <= 300; step++ {
		s.fail(step, "E")
	}
	s.succeed(301, "1").expect("302 join a [1]")
}

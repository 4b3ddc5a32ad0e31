package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

// An event is a line of `go test -json`, as `go doc test2json` describes it.
type event struct {
	Action, Package, Test, Output string
	Elapsed                       float64
}

// The actions that end a test or a package.
const (
	passed  = "pass"
	failed  = "fail"
	skipped = "skip"
)

// A result is how a test or a subtest ended.
type result struct {
	test    string
	outcome string
	seconds float64
	// skipReason is the last message of a test that was skipped.
	skipReason string
}

// follow reads events until they end, and returns the result of each test.
// Meanwhile it prints the output of the compiler, of packages and of tests that fail.
func follow(events io.Reader, out io.Writer) ([]result, error) {
	var results []result
	running := map[string]testOutput{} // by package
	decoder := json.NewDecoder(events)
	for {
		var e event
		err := decoder.Decode(&e)
		if errors.Is(err, io.EOF) {
			return results, nil
		} else if err != nil {
			return nil, fmt.Errorf("read its output: %w", err)
		}
		if running[e.Package] == nil {
			running[e.Package] = testOutput{}
		}
		output := running[e.Package]
		ends := e.Action == passed || e.Action == failed || e.Action == skipped
		switch {
		case e.Test != "" && ends:
			results = append(results, output.endTest(e, out))
		case e.Test != "":
			output.add(e)
		case ends:
			results = append(results, output.failUnfinished(out)...)
		case e.Output != "PASS\n" && !strings.HasSuffix(e.Output, "[no test files]\n"):
			fmt.Fprint(out, e.Output)
		}
	}
}

// A testOutput holds the lines that each running test of a package has printed, by the test's name.
type testOutput map[string][]string

func (o testOutput) add(e event) {
	if e.Output != "" && !strings.HasPrefix(e.Output, "=== ") {
		o[e.Test] = append(o[e.Test], e.Output)
	}
}

// endTest returns a test's result, and prints its output if it failed.
func (o testOutput) endTest(e event, out io.Writer) result {
	lines := o[e.Test]
	delete(o, e.Test)
	r := result{test: e.Test, outcome: e.Action, seconds: e.Elapsed}
	switch e.Action {
	case failed:
		fmt.Fprint(out, strings.Join(lines, ""))
	case skipped:
		r.skipReason = lastMessage(lines)
	}
	return r
}

// failUnfinished ends the tests that have output and no result when their package ends.
// A timeout or a crash leaves such tests, and its stack traces are in their output.
func (o testOutput) failUnfinished(out io.Writer) (results []result) {
	for _, test := range slices.Sorted(maps.Keys(o)) {
		results = append(results, o.endTest(event{Action: failed, Test: test}, out))
	}
	return results
}

// lastMessage returns the last message that a test logged, without its file and line.
func lastMessage(lines []string) string {
	for _, line := range slices.Backward(lines) {
		if _, place, found := strings.Cut(line, ".go:"); found {
			_, message, _ := strings.Cut(place, ":")
			return strings.TrimSpace(message)
		}
	}
	return ""
}

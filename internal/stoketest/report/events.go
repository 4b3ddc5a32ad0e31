package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// An event is a line of `go test -json`, as `go doc test2json` describes it.
type event struct {
	Action, Package, Test, Output, FailedBuild string
	Elapsed                                    float64
}

// These are the values of an event's Action that end a test or a package.
const (
	passed  = "pass"
	failed  = "fail"
	skipped = "skip"
)

// A result is how a test or a subtest ended.
type result struct {
	// test is "PACKAGE.TEST", where PACKAGE is the last element of the import path.
	// If the package did not compile, a note takes the place of the test's name.
	test    string
	outcome string
	seconds float64
	// reason is the last message of a test that was skipped, or the first message of a test that failed.
	reason string
}

// readResults reads the output of `go test -json` to its end, and returns the result of each test.
// As it reads, it prints the output of the compiler, of packages and of failed tests.
// If verbose is set, it prints the output of every test.
func readResults(events io.Reader, out io.Writer, verbose bool) ([]result, error) {
	var results []result
	running := map[string]testOutput{} // by package
	decoder := json.NewDecoder(events)
	for {
		var next event
		err := decoder.Decode(&next)
		if errors.Is(err, io.EOF) {
			return results, nil
		}
		if err != nil {
			return nil, fmt.Errorf("read its output: %w", err)
		}
		if running[next.Package] == nil {
			running[next.Package] = testOutput{}
		}
		output := running[next.Package]
		isEnd := next.Action == passed || next.Action == failed || next.Action == skipped
		switch {
		case next.Test != "" && isEnd:
			results = append(results, output.endTest(next, out, verbose))
		case next.Test != "":
			output.add(next)
		case isEnd:
			results = append(results, output.failUnfinished(next.Package, out)...)
			if next.FailedBuild != "" {
				results = append(results, result{test: path.Base(next.Package) + " (it does not compile)", outcome: failed})
			}
		case next.Output != "PASS\n" && !strings.HasSuffix(next.Output, "[no test files]\n"):
			fmt.Fprint(out, next.Output)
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

// endTest returns a test's result, and prints its output if it failed or verbose is set.
func (o testOutput) endTest(e event, out io.Writer, verbose bool) result {
	lines := o[e.Test]
	delete(o, e.Test)
	r := result{test: path.Base(e.Package) + "." + e.Test, outcome: e.Action, seconds: e.Elapsed}
	if e.Action == failed || verbose {
		fmt.Fprint(out, strings.Join(lines, ""))
	}
	logged := messages(lines)
	switch {
	case len(logged) > 0 && e.Action == failed:
		r.reason = logged[0]
	case len(logged) > 0 && e.Action == skipped:
		// Drop the file and line, so that tests that skip for the same reason are listed together.
		_, r.reason, _ = strings.Cut(logged[len(logged)-1], ": ")
	}
	return r
}

// failUnfinished returns a failed result for each test that has output but no result when its package ends.
// A timeout or a crash leaves such tests, and the stack traces are in those tests' output.
func (o testOutput) failUnfinished(pkg string, out io.Writer) (results []result) {
	for _, test := range slices.Sorted(maps.Keys(o)) {
		results = append(results, o.endTest(event{Action: failed, Package: pkg, Test: test}, out, false))
	}
	return results
}

// messageStart matches the file and line with which the testing package begins a message.
var messageStart = regexp.MustCompile(`^ +\w+\.go:\d+: `)

// messages returns the first line of each message that a test logged.
func messages(lines []string) (found []string) {
	for _, line := range lines {
		if messageStart.MatchString(line) {
			found = append(found, strings.TrimSpace(line))
		}
	}
	return found
}

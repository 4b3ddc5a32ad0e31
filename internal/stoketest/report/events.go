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

// The actions that end a test or a package.
const (
	passed  = "pass"
	failed  = "fail"
	skipped = "skip"
)

// A result is how a test or a subtest ended.
type result struct {
	// test is the last element of the package's path, and the test's name unless the package as a whole failed.
	test    string
	outcome string
	seconds float64
	// reason is the last message of a test that was skipped, or the first message of a test that failed.
	reason string
}

// follow reads events until they end, and returns the result of each test.
// Meanwhile it prints the output of the compiler, of packages and of tests that fail. With verbose, it prints that of every test.
func follow(events io.Reader, out io.Writer, verbose bool) ([]result, error) {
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
			results = append(results, output.endTest(e, out, verbose))
		case e.Test != "":
			output.add(e)
		case ends:
			results = append(results, output.failUnfinished(e.Package, out)...)
			if e.FailedBuild != "" {
				results = append(results, result{test: path.Base(e.Package) + " (it does not compile)", outcome: failed})
			}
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

// endTest returns a test's result, and prints its output if it failed or verbose is set.
func (o testOutput) endTest(e event, out io.Writer, verbose bool) result {
	lines := o[e.Test]
	delete(o, e.Test)
	r := result{test: path.Base(e.Package) + "." + e.Test, outcome: e.Action, seconds: e.Elapsed}
	if e.Action == failed || verbose {
		fmt.Fprint(out, strings.Join(lines, ""))
	}
	switch logged := messages(lines); {
	case len(logged) > 0 && e.Action == failed:
		r.reason = logged[0]
	case len(logged) > 0 && e.Action == skipped:
		_, r.reason, _ = strings.Cut(logged[len(logged)-1], ": ") // tests that skip for one reason are listed together
	}
	return r
}

// failUnfinished ends the tests that have output and no result when their package ends.
// A timeout or a crash leaves such tests, and its stack traces are in their output.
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

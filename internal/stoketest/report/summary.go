package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"

	"github.com/stokefn/stoke/internal/stoketest"
)

const slowestListed = 10

// summarize prints the slowest tests, the totals, the tests that were skipped and the tests that failed.
func summarize(out io.Writer, results []result, requirements []stoketest.Requirement) {
	byOutcome := map[string][]result{}
	for _, r := range results {
		byOutcome[r.outcome] = append(byOutcome[r.outcome], r)
	}
	printSlowest(out, results)
	fmt.Fprintf(out, "\n%d passed, %d failed, %d skipped\n", len(byOutcome[passed]), len(byOutcome[failed]), len(byOutcome[skipped]))
	if len(byOutcome[skipped]) > 0 {
		printSkipped(out, byOutcome[skipped])
		printUnmet(out, requirements)
	}
	if len(byOutcome[failed]) > 0 {
		printFailed(out, byOutcome[failed])
	}
}

// printFailed lists the failed tests. It repeats each test's first message,
// because a long log may have buried that message in the output above.
func printFailed(out io.Writer, results []result) {
	fmt.Fprintln(out, "\nFailed:")
	for _, r := range sortedByName(results) {
		fmt.Fprintf(out, "  %s\n", r.test)
		if r.reason != "" {
			fmt.Fprintf(out, "    %.300s\n", r.reason)
		}
	}
}

func printSlowest(out io.Writer, results []result) {
	slowest := slices.SortedFunc(slices.Values(results), func(a, b result) int { return cmp.Compare(b.seconds, a.seconds) })
	fmt.Fprintln(out, "\nSlowest:")
	for _, r := range slowest[:min(len(slowest), slowestListed)] {
		fmt.Fprintf(out, "%7.1fs  %s\n", r.seconds, r.test)
	}
}

func printSkipped(out io.Writer, results []result) {
	byReason := map[string][]result{}
	for _, r := range results {
		byReason[r.reason] = append(byReason[r.reason], r)
	}
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		fmt.Fprintf(out, "\nSkipped: %s\n", reason)
		for _, r := range sortedByName(byReason[reason]) {
			fmt.Fprintf(out, "  %s\n", r.test)
		}
	}
}

func sortedByName(results []result) []result {
	return slices.SortedFunc(slices.Values(results), func(a, b result) int { return cmp.Compare(a.test, b.test) })
}

// printUnmet lists every requirement that the machine lacks. The tests' skip messages
// are not enough, because a test reports only its first unmet requirement.
func printUnmet(out io.Writer, requirements []stoketest.Requirement) {
	unmet := slices.DeleteFunc(slices.Clone(requirements), func(r stoketest.Requirement) bool { return r.Check() == nil })
	if len(unmet) == 0 {
		return
	}
	fmt.Fprintln(out, "\nTo run the skipped tests, this machine needs:")
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, requirement := range unmet {
		fmt.Fprintf(table, "  %s\t%s\n", requirement.Name, requirement.Remedy)
	}
	table.Flush()
}

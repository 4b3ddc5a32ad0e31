// Report runs `go test` with the given arguments, and prints a summary: a line for each package,
// the output of each failed test, the slowest tests, the skipped tests, and what to install to run them.
// It exits with a failure if `go test` does.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"slices"

	"github.com/stokefn/stoke/internal/stoketest"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "go test:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	cmd := exec.Command("go", append([]string{"test", "-json"}, args...)...)
	cmd.Stderr = os.Stderr
	events, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	results, err := readResults(events, os.Stdout, slices.Contains(args, "-v"))
	if err != nil {
		return err
	}
	summarize(os.Stdout, results, stoketest.Requirements)
	return cmd.Wait()
}

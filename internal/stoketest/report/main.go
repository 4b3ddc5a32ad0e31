// Report runs `go test` with the arguments that it is given, and prints what a person wants to know:
// a line for each package, the output of each test that fails, the slowest tests, and which tests
// were skipped and what to install for them. It exits as `go test` does.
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
	results, err := follow(events, os.Stdout, slices.Contains(args, "-v"))
	if err != nil {
		return err
	}
	summarize(os.Stdout, results, stoketest.Requirements)
	return cmd.Wait()
}

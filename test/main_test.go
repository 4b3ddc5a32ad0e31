// Package test checks Stoke from outside: a real server, real interpreters, and
// the command line, the API and the router as users meet them.
//
// Files with no build constraint are the conformance suite, which runs on either
// backend. The tag cluster takes it to Kubernetes, and swaps the machine_ files
// for the cluster_ ones.
package test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/stokefn/stoke/internal/cli"
	"github.com/stokefn/stoke/internal/server"
	"github.com/stokefn/stoke/internal/stoketest"
)

// TestMain puts this binary on PATH as stoke. It is the server too, unless [stoketest.ServerProgram] names another.
func TestMain(m *testing.M) {
	server.Init()
	// Two more tests than there are cores keep the cores busy while some tests wait. Many more would starve each other.
	// The flag -parallel is parsed later, and overrides this.
	if err := flag.Set("test.parallel", strconv.Itoa(runtime.GOMAXPROCS(0)+2)); err != nil {
		panic(err)
	}
	testscript.Main(m, map[string]func(){"stoke": func() { os.Exit(cli.Main()) }})
}

// answering returns a Node function that answers with a text.
func answering(text string) string { return "module.exports = async () => '" + text + "';" }

// manifest returns a YAML document of one of Stoke's kinds.
func manifest(kind, name, spec string) string {
	return fmt.Sprintf("---\napiVersion: fission.io/v1\nkind: %s\nmetadata: {name: %s}\nspec: {%s}\n", kind, name, spec)
}

func readFile(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	stoketest.Must(t, err)
	return string(data)
}

func writeFile(t *testing.T, dir, name, content string) {
	stoketest.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
}

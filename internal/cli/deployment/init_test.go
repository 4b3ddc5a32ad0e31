package deployment_test

import (
	"io"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/cli/deployment"
	"github.com/stokefn/stoke/internal/stoketest"
)

// runInit runs the init command in a new directory, and returns its output.
func runInit(t *testing.T, args ...string) (string, error) {
	t.Chdir(t.TempDir())
	var out strings.Builder
	cmd := deployment.NewInitCommand(&command.App{Out: &out, ErrOut: io.Discard})
	cmd.SilenceErrors = true
	cmd.SilenceUsage = true
	cmd.SetArgs(append([]string{}, args...)) // With nil, cobra would parse the test's own arguments.
	err := cmd.Execute()
	return out.String(), err
}

func TestInitTellsALanguageFromADirectory(t *testing.T) {
	for args, source := range map[string]string{
		"":                     "api/index.js",
		"Python":               "api/main.py",
		"./python":             "python/api/index.js",
		"python --language go": "python/api/main.go",
		"shop --lang py":       "shop/api/main.py",
		"go shop":              "shop/api/main.go",
		"shop go":              "shop/api/main.go",
	} {
		out, err := runInit(t, strings.Fields(args)...)
		stoketest.Must(t, err)
		stoketest.Contains(t, out, "Created "+source+"\n", "stoke dev", "stoke deploy")
	}
}

func TestInitRefusesTwoDirectories(t *testing.T) {
	_, err := runInit(t, "rust", "shop")
	if err == nil {
		t.Fatal("init accepted two directories")
	}
	stoketest.Contains(t, err.Error(), "node, python or go")
}

func TestInitSaysHowToEnterTheDirectory(t *testing.T) {
	out, err := runInit(t, "Ada's shop")
	stoketest.Must(t, err)
	stoketest.Contains(t, out, `cd 'Ada'\''s shop'`)
}

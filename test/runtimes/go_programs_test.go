package runtimes

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// goServer returns a main package that answers on $PORT with the value of an expression. The package also has the given imports.
func goServer(expression string, imports ...string) string {
	var paths strings.Builder
	for _, path := range append(imports, "io", "net/http", "os") {
		paths.WriteString("import `" + path + "`\n")
	}
	return "package main\n" + paths.String() + `func main() {
	panic(http.ListenAndServe(":"+os.Getenv("PORT"), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, ` + expression + `) })))
}`
}

// buildExecutable compiles the main.go in dir to a static executable beside it.
func buildExecutable(t *testing.T, dir, name string) {
	t.Helper()
	cmd := exec.Command("go", "build", "-o", name, "main.go")
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOFLAGS="+stoketest.GoFlags)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

const goWithMiddleware = `package main

import (
	"net/http"
	"os"
)

func Handler(w http.ResponseWriter, _ *http.Request) {
	page, _ := os.ReadFile("pages/index.html")
	w.Write(page)
}

func main() {
	panic(http.ListenAndServe(":8080", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		Handler(w, r)
	})))
}
`

// checkGoMainRuns checks that a program's own main is not bypassed, and that the program finds its data files.
func checkGoMainRuns(t *testing.T, stoke *stoketest.Platform) {
	stoke.Run(sourceFiles{"go.mod": "module shop\n", "main.go": goWithMiddleware, "pages/index.html": "the page"}.deployArgs(t, "guarded")...)
	stoke.Get("/guarded").Expect(t, http.StatusUnauthorized, "")
	stoke.Get("/guarded", "Authorization: yes").Expect(t, http.StatusOK, "the page")
}

func TestGoProgramsBelowTheTopOfTheCode(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartGo(t)

	t.Run("programs in cmd", func(t *testing.T) {
		dir := stoketest.Dir(t, map[string]string{
			"go.mod":                "module shop\n",
			"internal/word/word.go": "package word\nconst Word = `api`\n",
			"cmd/api/main.go":       goServer("word.Word", "shop/internal/word"),
			"cmd/admin/main.go":     goServer("`admin`"),
		})
		stoketest.Contains(t, stoke.Fail("deploy", dir, "--name=f"), "cannot tell which of these to run: cmd/admin, cmd/api")
		stoke.Deploy("f", dir, "--entrypoint=cmd/api")
		stoke.Get("/f").Expect(t, http.StatusOK, "api")
		stoke.Deploy("f", dir, "--command=go run ./cmd/admin")
		stoke.Get("/f").Expect(t, http.StatusOK, "admin")
	})
	for name, files := range map[string]map[string]string{
		"workspace": {"go.work": "go 1.21\nuse (\n./api\n./lib\n)\n", "api/go.mod": "module example.com/api\ngo 1.21\n"},
		"replace":   {"api/go.mod": "module example.com/api\ngo 1.21\nrequire example.com/lib v0.0.0\nreplace example.com/lib => ../lib\n"},
	} {
		t.Run("a module that reaches another by a "+name, func(t *testing.T) {
			files["api/main.go"] = goServer("lib.Word", "example.com/lib")
			files["lib/go.mod"] = "module example.com/lib\ngo 1.21\n"
			files["lib/lib.go"] = "package lib\nconst Word = `" + name + "`\n"
			stoke.Deploy(name, filepath.Join(stoketest.Dir(t, files), "api"))
			stoke.Get("/"+name).Expect(t, http.StatusOK, name)
		})
	}
}

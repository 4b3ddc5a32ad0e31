package runtimes

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

const goHandlers = `package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
)

func Handler(w http.ResponseWriter, r *http.Request) {
	if r.URL.Query().Has("panic") {
		panic("asked to")
	}
	body, _ := io.ReadAll(r.Body)
	fmt.Fprintf(w, "plain %s %s %s", r.URL.Path, body, os.Getenv("MOOD"))
}

func WithContext(ctx context.Context, w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "context ", ctx.Err()) }

var Variable http.Handler = http.RedirectHandler("/variable", http.StatusOK)

var Func = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "func") })

func Wrong() {}

func main() { panic("a plugin's main is never run") }
`

// The Go cases share one platform, because a platform's first Go build compiles the standard library.
func TestGoFunctions(t *testing.T) {
	stoke := harness.StartGo(t)
	t.Run("the examples", func(t *testing.T) { checkExamples(t, stoke) })
	t.Run("a program's own main runs", func(t *testing.T) { checkGoMainRuns(t, stoke) })
	t.Run("lines carry their request's id", func(t *testing.T) { checkGoLogLinesHaveRequestIDs(t, stoke) })

	stoke.Create("f.go", goHandlers, "--pkg=handlers", "-e", "MOOD=calm")
	stoke.Post("/f/a", "body").Expect(t, http.StatusOK, "plain /a body calm")

	for entry, want := range map[string]string{"WithContext": "context <nil>", "Variable": "/variable", "Func": "func"} {
		name := strings.ToLower(entry)
		stoke.Run("fn", "create", name, "--pkg=handlers", "--entrypoint", entry, "--url=/"+name)
		stoke.Get("/"+name).Expect(t, http.StatusOK, want)
	}
	stoketest.Contains(t, stoke.Fail("fn", "update", "func", "--entrypoint=Absent"), "choose one of Func, Handler, Variable, WithContext")
	stoketest.Contains(t, stoke.Fail("fn", "update", "func", "--entrypoint=Wrong"), "Wrong is a func(), and should be a func(http.ResponseWriter")

	if answer := stoke.Get("/f?panic").Expect(t, http.StatusInternalServerError, ""); strings.Contains(answer.Body, "asked to") {
		t.Errorf("the caller saw %q", answer.Body)
	}
	stoke.AwaitOutput("panic: asked to", "fn", "log", "f", "--recordcount=100")
	stoke.Get("/f").Expect(t, http.StatusOK, "plain")

	module := stoketest.Dir(t, map[string]string{
		"go.mod":              "module example.com/shop\r\n\r\ngo 1.16\r\n\r\nrequire example.com/lib v0.0.0\r\n\r\nreplace example.com/lib => ./lib\r\n",
		"lib/go.mod":          "module example.com/lib\n",
		"lib/lib.go":          "package lib\nconst Word = `lib `\n",
		"internal/own/own.go": "package own\nimport _ `embed`\n//go:embed word\nvar Word string\n",
		"internal/own/word":   "own",
		"shop.go":             "\ufeffpackage main\nimport (`net/http`; `example.com/lib`; `example.com/shop/internal/own`)\nfunc Shop(w http.ResponseWriter, _ *http.Request) { w.Write([]byte(lib.Word + own.Word)) }\n",
	})
	stoke.Deploy("shop", module)
	stoke.Get("/shop").Expect(t, http.StatusOK, "lib own")
	harness.WriteFile(t, module, "more.go", "package main\n\nvar x int = `text`\n")
	stoketest.Contains(t, stoke.Fail("deploy", module, "--name=shop"), "more.go:3:", "shop-v1 is still serving")
}

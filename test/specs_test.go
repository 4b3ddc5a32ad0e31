package test

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// fissionRepository returns a copy of one as old releases of Fission wrote it, and the flags for its specs.
func fissionRepository(t *testing.T, s *stoketest.Platform) (dir string, spec func(args ...string) []string) {
	dir = filepath.Join(t.TempDir(), "a [repo]")
	stoketest.Must(t, os.CopyFS(dir, os.DirFS("testdata/fission")))
	route := readFile(t, filepath.Join(dir, "specs/route-cart.yaml"))
	writeFile(t, dir, "specs/route-cart.yaml", strings.Replace(route, `host: ""`, `host: "`+s.Host+`"`, 1))
	return dir, func(args ...string) []string {
		return slices.Concat([]string{"spec"}, args, []string{"--specdir", filepath.Join(dir, "specs"), "--force-namespace"})
	}
}

func TestAFissionRepositoryIsAppliedPrunedAndDestroyed(t *testing.T) {
	s := startNode(t)
	dir, spec := fissionRepository(t, s)
	writeFile(t, dir, "cart/data", tooLargeForALiteral())
	if _, stderr, ok := s.Try(spec("apply")...); !ok || strings.Contains(stderr, "Warning") {
		t.Fatal(stderr)
	}
	s.Get("/cart").Expect(t, http.StatusOK, "cart built")
	if got, want := filesIn(t, s, "pkg", "getsrc", "cart-pkg"), []string{"cart.js", "data", "package.json"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	before := s.Run(spec("list", "-o", "json")...)
	stoketest.Contains(t, s.Run(spec("apply", "--delete")...), "Everything up to date.")
	generations := regexp.MustCompile(`"(generation|uid)": .*`)
	if after := s.Run(spec("list", "-o", "json")...); !slices.Equal(generations.FindAllString(before, -1), generations.FindAllString(after, -1)) {
		t.Errorf("applying again changed\n%s\nto\n%s", before, after)
	}

	// The route is renamed, and keeps its path.
	s.Create("stranger.js", answering("stranger"), "--env=nodejs")
	writeFile(t, dir, "cart/cart.js", answering("second"))
	writeFile(t, dir, "specs/route-cart.yaml", "kind: HTTPTrigger\nmetadata: {name: renamed}\nspec: {"+hostField(s)+"relativeurl: /cart, method: GET, functionref: {name: cart}}")
	stoketest.Contains(t, s.Run(spec("apply", "--delete", "--dry-run")...), "-      sum: ", "+  name: renamed", "-  name: cart\n")
	s.Get("/cart").Expect(t, http.StatusOK, "cart built")
	s.Run(spec("apply", "--delete")...)
	s.Get("/cart").Expect(t, http.StatusOK, "second")
	s.Fail("route", "get", "cart")

	stoketest.Contains(t, s.Fail(spec("destroy")...), "environment nodejs is used by function stranger")
	s.Get("/cart").Expect(t, http.StatusNotFound, "")
	s.Get("/stranger").Expect(t, http.StatusOK, "stranger")
}

func TestPruningKeepsToTheNamespaceThatIsApplied(t *testing.T) {
	s := startNode(t)
	dir := stoketest.Dir(t, map[string]string{
		"specs/config.yaml": "kind: DeploymentConfig\nuid: " + s.Namespace,
		"specs/a.yaml":      "kind: ConfigMap\nmetadata: {name: a}\ndata: {k: v}",
	})
	staging, specs := s.NewNamespace("staging"), "--specdir="+filepath.Join(dir, "specs")
	s.Run("spec", "apply", specs)
	s.Run("spec", "apply", specs, "--delete", "-n", staging)
	s.Run("spec", "destroy", specs, "--force", "-n", staging)
	s.Fail("configmap", "get", "a", "-n", staging)
	s.Run("configmap", "get", "a")

	writeFile(t, dir, "f.js", answering("f"))
	s.Run("fn", "create", "f", "--code", filepath.Join(dir, "f.js"), "-n", s.Namespace, "--spec", specs)
	s.Run("spec", "apply", specs)
	s.Run("restore", dumpOf(t, s), "-n", staging)
	s.Run("spec", "apply", specs, "--delete")
	s.Run("fn", "test", "f", "-n", staging)
}

func TestApplyFailsAndPrunesNothingUnlessTheNewWorks(t *testing.T) {
	s := startNode(t)
	s.Create("earlier.js", answering("earlier"))
	function := func(name, more string) string {
		return "kind: Function\nmetadata: {name: " + name + "}\nspec: {environment: {name: node}, package: {packageref: {name: p}}" + more + "}"
	}
	environment := "kind: Environment\nmetadata: {name: node}\nspec: {version: 2, runtime: {image: node-env}"
	dir := stoketest.Dir(t, map[string]string{
		"specs/config.yaml": "kind: DeploymentConfig\nuid: " + s.Namespace, "specs/values.yaml": "replicas: 2",
		"specs/env.yaml": environment + "}", "specs/f.yaml": function("old", ""), "f.js": "not valid(",
		"specs/p.yaml": "kind: ArchiveUploadSpec\nname: a\ninclude: [f.js]\n---\nkind: Package\nmetadata: {name: p}\nspec: {environment: {name: node}, source: {url: 'archive://a'}}",
	})
	apply := []string{"spec", "apply", "--delete", "--specdir=" + filepath.Join(dir, "specs")}
	stoketest.Contains(t, s.Fail(apply...), "function old: ", "f.js:1: SyntaxError")
	writeFile(t, dir, "f.js", answering("fixed"))
	s.Run(apply...)

	writeFile(t, dir, "specs/f.yaml", function("new", ", secrets: [{name: absent}]"))
	stoketest.Contains(t, s.Fail(apply...), "nothing was deleted")
	stoketest.Contains(t, s.Run("fn", "test", "old"), "fixed")

	writeFile(t, dir, "specs/f.yaml", function("old", ""))
	writeFile(t, dir, "specs/env.yaml", environment+", builder: {command: cat absent}}")
	stoketest.Contains(t, s.Fail(apply...), "No such file", "cat ended with exit status 1")
}

func TestWatchAppliesEachChange(t *testing.T) {
	s := startNode(t)
	dir, spec := fissionRepository(t, s)
	readTo := follow(t, s.Command(spec("apply", "--watch")...))
	readTo("Watching")
	writeFile(t, dir, "specs/more.yaml", "\nkind: Fuction\n")
	readTo("more.yaml:2: there is no kind Fuction; did you mean Function?")
	writeFile(t, dir, "cart/cart.js", answering("saved"))
	stoketest.Must(t, os.Remove(filepath.Join(dir, "specs", "more.yaml")))
	readTo("package cart-pkg updated")
	readTo("Watching")
	s.Get("/cart").Expect(t, http.StatusOK, "saved")
}

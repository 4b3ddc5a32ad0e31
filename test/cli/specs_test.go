package cli

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// copyFissionRepository copies a project whose specs are in the format that old releases of Fission wrote.
// spec returns the arguments of a `stoke spec` subcommand for the copy.
func copyFissionRepository(t *testing.T, stoke *stoketest.Platform) (dir string, spec func(args ...string) []string) {
	dir = filepath.Join(t.TempDir(), "a [repo]")
	stoketest.Must(t, os.CopyFS(dir, os.DirFS("testdata/fission")))
	route := harness.ReadFile(t, filepath.Join(dir, "specs/route-cart.yaml"))
	harness.WriteFile(t, dir, "specs/route-cart.yaml", strings.Replace(route, `host: ""`, `host: "`+stoke.Host+`"`, 1))
	return dir, func(args ...string) []string {
		return slices.Concat([]string{"spec"}, args, []string{"--specdir", filepath.Join(dir, "specs"), "--force-namespace"})
	}
}

func TestAFissionRepositoryIsAppliedPrunedAndDestroyed(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartNode(t)
	dir, spec := copyFissionRepository(t, stoke)
	harness.WriteFile(t, dir, "cart/data", harness.TooLargeForLiteral())
	if _, stderr, ok := stoke.Try(spec("apply")...); !ok || strings.Contains(stderr, "Warning") {
		t.Fatal(stderr)
	}
	stoke.Get("/cart").Expect(t, http.StatusOK, "cart built")
	if got, want := harness.ListZip(t, stoke, "pkg", "getsrc", "cart-pkg"), []string{"cart.js", "data", "package.json"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	before := stoke.Run(spec("list", "-o", "json")...)
	stoketest.Contains(t, stoke.Run(spec("apply", "--delete")...), "Everything up to date.")
	generations := regexp.MustCompile(`"(generation|uid)": .*`)
	if after := stoke.Run(spec("list", "-o", "json")...); !slices.Equal(generations.FindAllString(before, -1), generations.FindAllString(after, -1)) {
		t.Errorf("applying again changed\n%s\nto\n%s", before, after)
	}

	// The route is renamed, and keeps its path.
	stoke.Create("stranger.js", harness.Answering("stranger"), "--env=nodejs")
	harness.WriteFile(t, dir, "cart/cart.js", harness.Answering("second"))
	harness.WriteFile(t, dir, "specs/route-cart.yaml", "kind: HTTPTrigger\nmetadata: {name: renamed}\nspec: {"+harness.HostField(stoke)+"relativeurl: /cart, method: GET, functionref: {name: cart}}")
	stoketest.Contains(t, stoke.Run(spec("apply", "--delete", "--dry-run")...), "-      sum: ", "+  name: renamed", "-  name: cart\n")
	stoke.Get("/cart").Expect(t, http.StatusOK, "cart built")
	stoke.Run(spec("apply", "--delete")...)
	stoke.Get("/cart").Expect(t, http.StatusOK, "second")
	stoke.Fail("route", "get", "cart")

	stoketest.Contains(t, stoke.Fail(spec("destroy")...), "environment nodejs is used by function stranger")
	stoke.Get("/cart").Expect(t, http.StatusNotFound, "")
	stoke.Get("/stranger").Expect(t, http.StatusOK, "stranger")
}

func TestPruningAffectsOnlyTheAppliedNamespace(t *testing.T) {
	stoke := harness.StartNode(t)
	dir := stoketest.Dir(t, map[string]string{
		"specs/config.yaml": "kind: DeploymentConfig\nuid: " + stoke.Namespace,
		"specs/a.yaml":      "kind: ConfigMap\nmetadata: {name: a}\ndata: {k: v}",
	})
	staging := stoke.NewNamespace("staging")
	specs := "--specdir=" + filepath.Join(dir, "specs")
	stoke.Run("spec", "apply", specs)
	stoke.Run("spec", "apply", specs, "--delete", "-n", staging)
	stoke.Run("spec", "destroy", specs, "--force", "-n", staging)
	stoke.Fail("configmap", "get", "a", "-n", staging)
	stoke.Run("configmap", "get", "a")

	harness.WriteFile(t, dir, "f.js", harness.Answering("f"))
	stoke.Run("fn", "create", "f", "--code", filepath.Join(dir, "f.js"), "-n", stoke.Namespace, "--spec", specs)
	stoke.Run("spec", "apply", specs)
	stoke.Run("restore", takeDump(t, stoke), "-n", staging)
	stoke.Run("spec", "apply", specs, "--delete")
	stoke.Run("fn", "test", "f", "-n", staging)
}

func TestApplyPrunesNothingUnlessTheNewObjectsWork(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartNode(t)
	stoke.Create("earlier.js", harness.Answering("earlier"))
	function := func(name, more string) string {
		return "kind: Function\nmetadata: {name: " + name + "}\nspec: {environment: {name: node}, package: {packageref: {name: p}}" + more + "}"
	}
	environment := "kind: Environment\nmetadata: {name: node}\nspec: {version: 2, runtime: {image: node-env}"
	dir := stoketest.Dir(t, map[string]string{
		"specs/config.yaml": "kind: DeploymentConfig\nuid: " + stoke.Namespace, "specs/values.yaml": "replicas: 2",
		"specs/env.yaml": environment + "}", "specs/f.yaml": function("old", ""), "f.js": "not valid(",
		"specs/p.yaml": "kind: ArchiveUploadSpec\nname: a\ninclude: [f.js]\n---\nkind: Package\nmetadata: {name: p}\nspec: {environment: {name: node}, source: {url: 'archive://a'}}",
	})
	apply := []string{"spec", "apply", "--delete", "--specdir=" + filepath.Join(dir, "specs")}
	stoketest.Contains(t, stoke.Fail(apply...), "function old failed to load: ", "f.js:1: SyntaxError")
	harness.WriteFile(t, dir, "f.js", harness.Answering("fixed"))
	stoke.Run(apply...)

	harness.WriteFile(t, dir, "specs/f.yaml", function("new", ", secrets: [{name: absent}]"))
	stoketest.Contains(t, stoke.Fail(apply...), "function new needs secret absent, which does not exist")
	stoketest.Contains(t, stoke.Run("fn", "test", "old"), "fixed")

	harness.WriteFile(t, dir, "specs/f.yaml", function("old", ""))
	harness.WriteFile(t, dir, "specs/env.yaml", environment+", builder: {command: cat absent}}")
	stoketest.Contains(t, stoke.Fail(apply...), "No such file", "cat ended with exit status 1")
}

func TestWatchAppliesEachChange(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartNode(t)
	dir, spec := copyFissionRepository(t, stoke)
	readTo := harness.Follow(t, stoke.Command(spec("apply", "--watch")...))
	readTo("Watching")
	harness.WriteFile(t, dir, "specs/more.yaml", "\nkind: Fuction\n")
	readTo("more.yaml:2: there is no kind Fuction; did you mean Function?")
	harness.WriteFile(t, dir, "cart/cart.js", harness.Answering("saved"))
	stoketest.Must(t, os.Remove(filepath.Join(dir, "specs", "more.yaml")))
	readTo("package cart-pkg updated")
	readTo("Watching")
	stoke.Get("/cart").Expect(t, http.StatusOK, "saved")
}

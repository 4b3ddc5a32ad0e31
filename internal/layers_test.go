package internal

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

const module = "github.com/stokefn/stoke/"

// layers lists the folders of internal from top to bottom. A folder may import only the folders below it.
var layers = []string{
	"cli", "project", "server", "backend", "console", "apiserver", "release", "events", "serving", "compute",
	"observe", "resource", "storage", "auth", "limit", "failure", "retry", "duration", "textfile",
}

// An importEdge records that one package imports another. Stoke's own packages are named by their directories.
type importEdge struct{ from, to string }

// productImports returns the imports of the product's source files, for all operating systems.
// It leaves out tests, benchmarks, and packages of test helpers.
func productImports(t *testing.T) []importEdge {
	var edges []importEdge
	repository := os.DirFS("..")
	addImports := func(file string, _ fs.DirEntry, err error) error {
		isSource := strings.HasSuffix(file, ".go") && !strings.HasSuffix(file, "_test.go")
		if err != nil || !isSource || isTestHelper(path.Dir(file)) {
			return err
		}
		parsed, err := parser.ParseFile(token.NewFileSet(), path.Join("..", file), nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range parsed.Imports {
			imported, err := strconv.Unquote(spec.Path.Value)
			if err != nil {
				return err
			}
			edges = append(edges, importEdge{path.Dir(file), strings.TrimPrefix(imported, module)})
		}
		return nil
	}
	for _, root := range []string{"api", "client", "cmd", "internal", "runtimes"} {
		stoketest.Must(t, fs.WalkDir(repository, root, addImports))
	}
	return edges
}

func isTestHelper(pkg string) bool { return within("internal/.*test", pkg) }

// within reports whether a package is at or below a path that the regular expression matches.
func within(expression, pkg string) bool {
	return regexp.MustCompile("^(" + expression + ")(/|$)").MatchString(pkg)
}

// layerOf returns the index in layers of a package's folder, or -1.
func layerOf(pkg string) int {
	below, isInternal := strings.CutPrefix(pkg, "internal/")
	if !isInternal {
		return -1
	}
	folder, _, _ := strings.Cut(below, "/")
	return slices.Index(layers, folder)
}

func TestAFolderImportsOnlyTheFoldersBelowIt(t *testing.T) {
	for _, edge := range productImports(t) {
		from, to := layerOf(edge.from), layerOf(edge.to)
		if to >= 0 && to < from {
			t.Errorf("%s imports %s, which is in a higher layer", edge.from, edge.to)
		}
	}
}

func TestEveryFolderIsALayerAndHasADocComment(t *testing.T) {
	entries, err := os.ReadDir(".")
	stoketest.Must(t, err)
	for _, entry := range entries {
		folder := entry.Name()
		if !entry.IsDir() || folder == "stoketest" {
			continue
		}
		if !slices.Contains(layers, folder) {
			t.Errorf("add internal/%s to layers, and to the list in doc.go", folder)
		}
		if !hasPackageComment(t, folder) {
			t.Errorf("give internal/%s a package comment that says what belongs there", folder)
		}
	}
}

func hasPackageComment(t *testing.T, dir string) bool {
	files, err := fs.Glob(os.DirFS("."), dir+"/*.go")
	stoketest.Must(t, err)
	return slices.ContainsFunc(files, func(file string) bool {
		parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.PackageClauseOnly|parser.ParseComments)
		stoketest.Must(t, err)
		return parsed.Doc != nil
	})
}

// An importRule forbids some imports that the order of the layers would allow. Its fields are expressions for [within].
type importRule struct {
	name                string
	from, exceptFrom    string
	forbidden, exceptTo string
}

const (
	anyPackage = ".*"
	// sharedWithClients matches the internal packages that api and client may import.
	sharedWithClients = "internal/(resource/(docpath|kind|pathpattern|schedule)|storage/datadir)"
)

var importRules = []importRule{
	{
		name: "only the server imports a backend",
		from: anyPackage, exceptFrom: "internal/(server|backend)",
		forbidden: "internal/backend", exceptTo: "internal/backend/kube/admin",
	},
	{
		name: "only the command line reaches a cluster from outside",
		from: anyPackage, exceptFrom: "internal/cli",
		forbidden: "internal/backend/kube/admin",
	},
	{
		name: "only the command line starts a server",
		from: anyPackage, exceptFrom: "internal/(cli|server)",
		forbidden: "internal/server",
	},
	{
		name:      "the one-machine backend does not import the Kubernetes backend",
		from:      "internal/backend/local",
		forbidden: "internal/backend/kube",
	},
	{
		name:      "the Kubernetes backend does not import the one-machine backend",
		from:      "internal/backend/kube",
		forbidden: "internal/backend/local",
	},
	{
		name: "only the Kubernetes backend has a Kubernetes client",
		from: anyPackage, exceptFrom: "internal/backend/kube",
		forbidden: "k8s.io/client-go|sigs.k8s.io/controller-runtime", exceptTo: "k8s.io/client-go/util/(workqueue|retry)",
	},
	{
		name: "callers reach instances through dispatch",
		from: "internal/(cli|project|apiserver|events|serving)", exceptFrom: "internal/serving/dispatch",
		forbidden: "internal/compute/(pool|fetcher)",
	},
	{
		name:      "the project library knows nothing of flags",
		from:      "internal/project",
		forbidden: "github.com/spf13",
	},
	{
		name:      "the console knows only what the API tells it",
		from:      "internal/console",
		forbidden: "internal", exceptTo: "internal/(failure|resource/(kind|condition))",
	},
	{
		name:      "the public packages hold nothing of the server",
		from:      "api|client|" + sharedWithClients,
		forbidden: "internal|runtimes", exceptTo: sharedWithClients,
	},
	{
		name:      "the descriptions of runtimes hold nothing of the server",
		from:      "runtimes",
		forbidden: "internal", exceptTo: "internal/textfile",
	},
	{
		name:      "only tests use test helpers",
		from:      anyPackage,
		forbidden: "internal/.*test|test|testing",
	},
}

func TestImportsFollowTheRules(t *testing.T) {
	edges := productImports(t)
	for _, rule := range importRules {
		t.Run(rule.name, func(t *testing.T) {
			checked := 0
			for _, edge := range edges {
				if !within(rule.from, edge.from) || within(rule.exceptFrom, edge.from) {
					continue
				}
				checked++
				if within(rule.forbidden, edge.to) && !within(rule.exceptTo, edge.to) {
					t.Errorf("%s imports %s", edge.from, edge.to)
				}
			}
			if checked == 0 {
				t.Error("the rule applies to no package")
			}
		})
	}
}

package starter_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/stokefn/stoke/internal/project"
	"github.com/stokefn/stoke/internal/project/starter"
	"github.com/stokefn/stoke/internal/stoketest"
)

func read(t *testing.T, dir, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(dir, name))
	stoketest.Must(t, err)
	return string(content)
}

func readProject(t *testing.T, dir string) map[string]any {
	t.Helper()
	var parsed map[string]any
	stoketest.Must(t, yaml.UnmarshalStrict([]byte(read(t, dir, "stoke.yaml")), &parsed))
	return parsed
}

func countEntries(t *testing.T, dir string) int {
	t.Helper()
	entries, err := os.ReadDir(dir)
	stoketest.Must(t, err)
	return len(entries)
}

func TestEachLanguageHasItsFiles(t *testing.T) {
	for language, sources := range map[string][]string{
		"":           {"api/index.js"},
		"JavaScript": {"api/index.js"},
		"PY":         {"api/main.py"},
		"Golang":     {"api/go.mod", "api/main.go"},
	} {
		dir := filepath.Join(t.TempDir(), "new", "shop")
		written, err := starter.Write(starter.Options{Dir: dir, Language: language, Schema: []byte("{}\n")})
		stoketest.Must(t, err)
		var want []string
		for _, name := range append([]string{"stoke.yaml", "stoke.schema.json", ".gitignore"}, sources...) {
			want = append(want, filepath.Join(dir, name))
		}
		stoketest.Equal(t, "the files for "+language, written, want)
		stoketest.Equal(t, "the schema", read(t, dir, "stoke.schema.json"), "{}\n")
		stoketest.Contains(t, read(t, dir, ".gitignore"), ".env\n")
	}
}

func TestTheProjectHasOneFunctionAndTwoStages(t *testing.T) {
	dir := t.TempDir()
	_, err := starter.Write(starter.Options{Dir: dir, Name: "shop"})
	stoketest.Must(t, err)
	firstLine, _, _ := strings.Cut(read(t, dir, "stoke.yaml"), "\n")
	stoketest.Equal(t, "the first line", firstLine, "# yaml-language-server: $schema=stoke.schema.json")
	type object = map[string]any
	stoketest.Equal(t, "stoke.yaml", readProject(t, dir), object{
		"name":      "shop",
		"functions": object{"api": object{"path": "api", "url": "/api", "env": object{"GREETING": "Hello"}}},
		"stages":    object{"staging": object{"namespace": "staging"}, "production": object{"namespace": "production"}},
	})
}

func TestTheNameIsDerivedFromTheDirectory(t *testing.T) {
	for base, want := range map[string]string{
		"_My Shop.v2_":                    "my-shop-v2",
		"a--b":                            "a--b",
		"2048":                            "2048",
		"no":                              "no",
		"商店":                              "app",
		strings.Repeat("a", 62) + " long": strings.Repeat("a", 62),
	} {
		dir := filepath.Join(t.TempDir(), base)
		_, err := starter.Write(starter.Options{Dir: dir})
		stoketest.Must(t, err)
		stoketest.Equal[any](t, "the name for "+base, readProject(t, dir)["name"], want)
	}
}

func TestInvalidOptionsWriteNothing(t *testing.T) {
	for advice, opts := range map[string]starter.Options{
		"try --name my-shop":        {Name: "My Shop"},
		"choose node, python or go": {Language: "rust"},
	} {
		opts.Dir = t.TempDir()
		_, err := starter.Write(opts)
		if !errors.As(err, new(project.UsageError)) {
			t.Fatalf("got %v, want a usage error", err)
		}
		stoketest.Contains(t, err.Error(), advice)
		stoketest.Equal(t, "the number of files", countEntries(t, opts.Dir), 0)
	}
}

func TestAnExistingFileStopsEveryWrite(t *testing.T) {
	for _, name := range []string{"stoke.yaml", "stoke.schema.json", "api/index.js"} {
		dir := stoketest.Dir(t, map[string]string{name: "mine"})
		_, err := starter.Write(starter.Options{Dir: dir})
		if !errors.Is(err, fs.ErrExist) {
			t.Fatalf("got %v, want an error that %s exists", err, name)
		}
		stoketest.Contains(t, err.Error(), filepath.Join(dir, name)+" already exists")
		stoketest.Equal(t, name, read(t, dir, name), "mine")
		stoketest.Equal(t, "the number of files", countEntries(t, dir), 1)
	}
}

func TestAFailedWriteLeavesNoFiles(t *testing.T) {
	dir := stoketest.Dir(t, map[string]string{"api": "a file in the place of the directory"})
	_, err := starter.Write(starter.Options{Dir: dir})
	if err == nil {
		t.Fatal("the project was written")
	}
	stoketest.Contains(t, err.Error(), "cannot create the directory "+filepath.Join(dir, "api"))
	stoketest.Equal(t, "the number of files", countEntries(t, dir), 1)
}

func TestAnExistingGitignoreIsKept(t *testing.T) {
	dir := stoketest.Dir(t, map[string]string{".gitignore": "mine"})
	written, err := starter.Write(starter.Options{Dir: dir})
	stoketest.Must(t, err)
	stoketest.Equal(t, "the number of files written", len(written), 3)
	stoketest.Equal(t, ".gitignore", read(t, dir, ".gitignore"), "mine")
}

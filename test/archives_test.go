package test

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"errors"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

func zipOf(t *testing.T, files map[string]string) string {
	var packed strings.Builder
	z := zip.NewWriter(&packed)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		entry, err := z.Create(name)
		stoketest.Must(t, err)
		_, err = entry.Write([]byte(files[name]))
		stoketest.Must(t, err)
	}
	stoketest.Must(t, z.Close())
	return packed.String()
}

func tarballOf(t *testing.T, files map[string]string) string {
	var packed strings.Builder
	compressed := gzip.NewWriter(&packed)
	w := tar.NewWriter(compressed)
	stoketest.Must(t, w.AddFS(os.DirFS(stoketest.Dir(t, files))))
	stoketest.Must(t, errors.Join(w.Close(), compressed.Close()))
	return packed.String()
}

// filesIn lists those of the zip that a command prints.
func filesIn(t *testing.T, s *stoketest.Platform, args ...string) (names []string) {
	t.Helper()
	packed, _, _ := s.Try(args...)
	z, err := zip.NewReader(strings.NewReader(packed), int64(len(packed)))
	stoketest.Must(t, err)
	for _, f := range z.File {
		names = append(names, f.Name)
	}
	return names
}

// tooLargeForALiteral returns data that makes any archive an upload.
func tooLargeForALiteral() string {
	data := make([]byte, 300<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it cannot fail
	return string(data)
}

func TestArchivesAsPeopleMakeThem(t *testing.T) {
	s := startNode(t)
	const index = "module.exports = async () => require('./lib/word') + require('fs').readFileSync('.dotfile');"
	for name, packed := range map[string]string{
		"tarball.tar.gz": tarballOf(t, map[string]string{"./index.js": index, "lib/word.js": "module.exports = 'a'", ".dotfile": "b"}),
		"finder.zip":     zipOf(t, map[string]string{"app/index.js": index, "app/lib/word.js": "module.exports = 'a'", "app/.dotfile": "b", "__MACOSX/app/._index.js": "x", ".DS_Store": "x"}),
		"windows.zip":    zipOf(t, map[string]string{"index.js": index, `lib\word.js`: "module.exports = 'a'", ".dotfile": "b"}),
	} {
		s.Deploy("f", stoketest.File(t, name, packed))
		s.Get("/f").Expect(t, http.StatusOK, "ab")
	}

	escaping := stoketest.File(t, "bad.zip", zipOf(t, map[string]string{"index.js": index, "../outside": "x"}))
	stoketest.Contains(t, s.Fail("deploy", escaping, "--name=f"), `bad.zip: "../outside" in the archive is a path outside it`)
	url := s.Run("archive", "get-url", "--id", s.Run("archive", "upload", "--name", escaping))
	stoketest.Contains(t, s.Fail("pkg", "create", "bad", "--env=node", "--deploy", url), "is a path outside it")
	s.Get("/f").Expect(t, http.StatusOK, "ab")
}

func TestDeployLeavesOutWhatIsNotCode(t *testing.T) {
	s := startNode(t)
	dir := stoketest.Dir(t, map[string]string{
		"index.js": answering("hi"), "package.json": `{"scripts": {"build": "true"}}`, ".npmrc": "", "keep.log": "", "docs/docs.js": "",
		".stokeignore": "\ufeff# notes\r\n*.log\r\n!keep.log\r\n/docs/*.md\r\ntmp/\r\n", "a.log": "", "docs/a.md": "", "docs/tmp/a": "",
		".git/HEAD": "", ".env": "", ".env.local": "", "node_modules/a/index.js": "", "env/pyvenv.cfg": "", "env/lib/a.py": "",
	})
	s.Deploy("f", dir)
	if got, want := filesIn(t, s, "fn", "get", "f"), []string{".npmrc", "docs/docs.js", "index.js", "keep.log", "package.json"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	s.Deploy("f", dir, "--no-build")
	s.Deploy("f", dir)
	if got := filesIn(t, s, "fn", "get", "f"); !slices.Contains(got, "node_modules/a/index.js") {
		t.Errorf("code that is not built has lost its dependencies: %q", got)
	}
}

func TestDeployUploadsFilesThatMayHoldSecretsOnlyIfTheyAreNamed(t *testing.T) {
	s := startNode(t)
	dir := stoketest.Dir(t, map[string]string{
		"index.js": answering("hi"), ".stokeignore": "!.env.example\n",
		".env.example": "", ".dev.vars": "", "config/prod.env": "", "settings": "KEY=secret",
	})
	output, err := s.Command("deploy", dir, "--name=f", "--env-file", filepath.Join(dir, "settings")).CombinedOutput()
	stoketest.Must(t, err)
	stoketest.Contains(t, string(output), "left out", ".dev.vars", "prod.env")
	stoketest.Equal(t, "the uploaded files", filesIn(t, s, "fn", "get", "f"), []string{".env.example", "index.js"})
}

package harness

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// Zip returns the bytes of a zip archive. files maps each path to its content.
func Zip(t *testing.T, files map[string]string) string {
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

// Tarball returns the bytes of a gzipped tar archive. files maps each path to its content.
func Tarball(t *testing.T, files map[string]string) string {
	var packed strings.Builder
	compressed := gzip.NewWriter(&packed)
	w := tar.NewWriter(compressed)
	stoketest.Must(t, w.AddFS(os.DirFS(stoketest.Dir(t, files))))
	stoketest.Must(t, w.Close())
	stoketest.Must(t, compressed.Close())
	return packed.String()
}

// ListZip runs a stoke command that prints a zip archive, and returns the names of the files in the archive.
func ListZip(t *testing.T, stoke *stoketest.Platform, args ...string) (names []string) {
	t.Helper()
	packed, _, _ := stoke.Try(args...)
	z, err := zip.NewReader(strings.NewReader(packed), int64(len(packed)))
	stoketest.Must(t, err)
	for _, f := range z.File {
		names = append(names, f.Name)
	}
	return names
}

// TooLargeForLiteral returns incompressible data. An archive that holds this data is too large
// to be stored in a Package as a literal, and must be uploaded.
func TooLargeForLiteral() string {
	data := make([]byte, 300<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // this Read never fails
	return string(data)
}

// NPMPackage returns the tarball of an npm package that exports its version, and the tarball's integrity hash.
func NPMPackage(t *testing.T, name, version string) (tarball, integrity string) {
	tarball = Tarball(t, map[string]string{
		"package/package.json": fmt.Sprintf(`{"name": %q, "version": %q}`, name, version),
		"package/index.js":     fmt.Sprintf("module.exports = %q;", version),
	})
	sum := sha512.Sum512([]byte(tarball))
	return tarball, "sha512-" + base64.StdEncoding.EncodeToString(sum[:])
}

// GatedProject writes a project and returns its directory. The project's build.sh prints "making WORD",
// and waits at the URL gate unless gate is empty. It then writes a function that responds with word
// and a random number, which identifies the build.
func GatedProject(t *testing.T, word, gate string) string {
	return stoketest.Dir(t, map[string]string{"build.sh": fmt.Sprintf(`#!/bin/sh
echo "making %s"
node -e "if (process.argv[1]) fetch(process.argv[1])" "%s"
mkdir "$DEPLOY_PKG"
echo "module.exports = async () => '%[1]s $(node -p 'Math.random()')'" > "$DEPLOY_PKG/index.js"
`, word, gate)})
}

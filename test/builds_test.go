package test

import (
	"bufio"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/stoketest"
)

// npmPackage returns a tarball of a module that exports its own version.
func npmPackage(t *testing.T, name, version string) (tarball, integrity string) {
	tarball = tarballOf(t, map[string]string{
		"package/package.json": fmt.Sprintf(`{"name": %q, "version": %q}`, name, version),
		"package/index.js":     fmt.Sprintf("module.exports = %q;", version),
	})
	sum := sha512.Sum512([]byte(tarball))
	return tarball, "sha512-" + base64.StdEncoding.EncodeToString(sum[:])
}

// wheel returns the name and the content of one whose module has its own VERSION.
func wheel(t *testing.T, name, version string) (filename, content string) {
	info := name + "-" + version + ".dist-info/"
	return name + "-" + version + "-py3-none-any.whl", zipOf(t, map[string]string{
		name + ".py":      fmt.Sprintf("VERSION = %q\n", version),
		info + "METADATA": "Metadata-Version: 2.1\nName: " + name + "\nVersion: " + version + "\n",
		info + "WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		info + "RECORD":   name + ".py,,\n",
	})
}

// gatedBuild returns a project whose build.sh prints a line, waits at a gate if it has one,
// and makes a function that answers with a word and a number that no other build has.
func gatedBuild(t *testing.T, word, gate string) string {
	return stoketest.Dir(t, map[string]string{"build.sh": fmt.Sprintf(`#!/bin/sh
echo "making %s"
node -e "if (process.argv[1]) fetch(process.argv[1])" "%s"
mkdir "$DEPLOY_PKG"
echo "module.exports = async () => '%[1]s $(node -p 'Math.random()')'" > "$DEPLOY_PKG/index.js"
`, word, gate)})
}

// startBuild writes a package of a project, and does not wait for it.
func startBuild(t *testing.T, s *stoketest.Platform, name, dir string) {
	t.Helper()
	source := zipOf(t, map[string]string{"build.sh": readFile(t, filepath.Join(dir, "build.sh"))})
	pkg := &v1.Package{Spec: v1.PackageSpec{Environment: v1.Reference{Name: "node"}, Source: v1.Archive{Literal: []byte(source)}, BuildCommand: "./build.sh"}}
	pkg.Name = name
	packages := s.Client.Packages(s.Namespace)
	if _, err := packages.Replace(t.Context(), pkg); err != nil {
		_, err = packages.Create(t.Context(), pkg)
		stoketest.Must(t, err)
	}
}

func TestNodeBuildsInstallAndRunTheBuildScript(t *testing.T) {
	s := startNode(t)
	lib, libSum := npmPackage(t, "lib", "1.0.0")
	tool, toolSum := npmPackage(t, "tool", "2.0.0")
	const needs = `"dependencies": {"lib": "file:lib.tgz"}, "devDependencies": {"tool": "file:tool.tgz"}`
	lock := `{"lockfileVersion": 3, "packages": {"": {` + needs + `},
		"node_modules/lib": {"version": "1.0.0", "resolved": "file:lib.tgz", "integrity": "` + libSum + `"},
		"node_modules/tool": {"version": "2.0.0", "resolved": "file:tool.tgz", "integrity": "` + toolSum + `", "dev": true}}}`
	dir := stoketest.Dir(t, map[string]string{
		"lib.tgz": lib, "tool.tgz": tool, "package-lock.json": lock,
		"package.json": `{"main": "out.js", "scripts": {"build": "node make.js"}, ` + needs + `}`,
		"make.js":      "console.log('making'); require('fs').writeFileSync('out.js', `module.exports = async () => require('lib') + ' ${require('tool')}'`)",
	})
	_, stderr, _ := s.Try("deploy", dir, "--name=f", "--url=/f")
	stoketest.Contains(t, stderr, "$ npm ci", "making")
	s.Get("/f").Expect(t, http.StatusOK, "1.0.0 2.0.0")
	pkg := strings.Fields(s.Run("pkg", "list"))[5]
	stoketest.Contains(t, s.Run("pkg", "info", pkg), "succeeded", "making")
	if built := filesIn(t, s, "pkg", "getdeploy", pkg); !slices.Contains(built, "node_modules/lib/index.js") || slices.Contains(built, "node_modules/tool/index.js") {
		t.Errorf("want lib and not tool among %q", built)
	}
	if source := filesIn(t, s, "pkg", "getsrc", pkg); len(source) != 5 {
		t.Errorf("the source is %q", source)
	}

	writeFile(t, dir, "package-lock.json", strings.Replace(lock, libSum, toolSum[:20]+libSum[20:], 1))
	stoketest.Contains(t, s.Fail("deploy", dir, "--name=f"), "EINTEGRITY", "the build failed: npm ended with exit status 1", "f-v1 is still serving")
	s.Get("/f").Expect(t, http.StatusOK, "1.0.0 2.0.0")
	s.Run("pkg", "info", pkg)

	writeFile(t, dir, "package-lock.json", lock)
	writeFile(t, dir, "package.json", `{"main": "out.js", "scripts": {"prepare": "node make.js"}, `+needs+`}`)
	s.Deploy("f", dir)
	s.Get("/f").Expect(t, http.StatusOK, "1.0.0 2.0.0")
	if list := s.Run("pkg", "list"); strings.Count(list, "\n") != 1 {
		t.Errorf("earlier packages are left:\n%s", list)
	}
}

func TestPythonBuildsInstallWhatIsRequiredAndLocked(t *testing.T) {
	stoketest.Need(t, stoketest.Pip)
	s := startFlask(t)
	files := map[string]string{"main.py": "import lib\ndef main(): return lib.VERSION", "requirements.txt": "\ufefflib<3\r\n"}
	for _, version := range []string{"1.0", "2.0", "3.0"} {
		name, content := wheel(t, "lib", version)
		files["wheels/"+name] = content
	}
	dir := stoketest.Dir(t, files)
	s.Run("env", "delete", "python", "--ignorenotfound")
	s.Run("env", "create", "python", "--poolsize=0", "--builder-env=PIP_NO_INDEX=1", "--builder-env=PIP_FIND_LINKS=wheels")
	s.Deploy("f", dir)
	s.Get("/f").Expect(t, http.StatusOK, "2.0")

	stoketest.Must(t, os.Remove(filepath.Join(dir, "requirements.txt")))
	writeFile(t, dir, "pyproject.toml", "[project]\nname = 'f'\ndependencies = ['lib']\n")
	writeFile(t, dir, "uv.lock", "[[package]]\nname = 'lib'\nversion = '1.0'\n")
	s.Deploy("f", dir)
	s.Get("/f").Expect(t, http.StatusOK, "1.0")

	stoketest.Must(t, os.Remove(filepath.Join(dir, "uv.lock")))
	writeFile(t, dir, "pyproject.toml", "[tool.poetry.dependencies]\npython = '^3.9'\nlib = '^2.0'\n")
	s.Deploy("f", dir)
	s.Get("/f").Expect(t, http.StatusOK, "2.0")

	writeFile(t, dir, "requirements.txt", "absent\n")
	stoketest.Contains(t, s.Fail("deploy", dir, "--name=f"), "No matching distribution found for absent")
}

func TestABuildsLogIsStreamedAndItsResultReused(t *testing.T) {
	s := startNode(t)
	gate := s.NewGate(t)
	dir := gatedBuild(t, "one", gate.URL)
	create := func(name string) []string {
		return []string{"fn", "create", name, "--env=node", "--src", filepath.Join(dir, "*"), "--buildcmd=./build.sh", "--pkg", name, "--url=/" + name}
	}
	cmd := s.Command(create("f")...)
	out, err := cmd.StderrPipe()
	stoketest.Must(t, err)
	stoketest.Must(t, cmd.Start())
	lines := bufio.NewScanner(out)
	for !strings.Contains(lines.Text(), "making one") {
		if !lines.Scan() {
			t.Fatal("the command ended without the log")
		}
	}
	stoketest.Contains(t, s.Run("pkg", "info", "f"), "running", "making one")
	gate.Open()
	_, _ = io.Copy(io.Discard, out)
	stoketest.Must(t, cmd.Wait())
	first := s.Get("/f").Expect(t, http.StatusOK, "one 0.").Body

	s.Run(create("twin")...)
	s.Get("/twin").Expect(t, http.StatusOK, first)
	s.Run("pkg", "update", "f", "--src", filepath.Join(dir, "*"))
	s.Run("env", "update", "node", "--poolsize=1")
	s.Get("/f").Expect(t, http.StatusOK, first)

	s.Run("pkg", "rebuild", "f")
	second := s.Get("/f").Expect(t, http.StatusOK, "one 0.").Body
	if second == first {
		t.Error("a rebuild made nothing new")
	}
	s.Run("env", "update", "node", "--builder-env=A=b")
	stoketest.Eventually(t, "a change of builder has built it again", func() bool { return s.Get("/f").Expect(t, http.StatusOK, "one 0.").Body != second })
}

func TestASupersededBuildIsCancelled(t *testing.T) {
	s := startNode(t)
	gate := s.NewGate(t)
	startBuild(t, s, "p", gatedBuild(t, "old", gate.URL))
	gate.Await(1)
	startBuild(t, s, "p", gatedBuild(t, "new", ""))
	s.Run("fn", "create", "f", "--pkg=p", "--url=/f")
	s.Get("/f").Expect(t, http.StatusOK, "new")
}

func TestFailedBuildsSayWhy(t *testing.T) {
	s := startNode(t)
	for script, want := range map[string][]string{
		"echo oops >&2; exit 3":     {"oops", "./build.sh ended with exit status 3"},
		"true":                      {"wrote nothing at $DEPLOY_PKG"},
		"set -e\r\napk add gcc\r\n": {"apk: ", "cannot install system packages"},
	} {
		dir := stoketest.Dir(t, map[string]string{"build.sh": script, "index.js": answering("x")})
		stoketest.Contains(t, s.Fail("deploy", dir, "--name=f", "--buildcmd=./build.sh", "-v0"), want...)
	}
	stoketest.Contains(t, s.Fail("deploy", stoketest.File(t, "f.js", answering("x")), "--buildcmd=true && true"), "runs with no shell")
	stoketest.Contains(t, s.Run("pkg", "list", "--status=failed"), "BuildFailed")
	stoketest.Contains(t, s.Fail("deploy", stoketest.Dir(t, map[string]string{"package.json": "{\n,}"}), "--name=g"), "package.json:2: ")
}

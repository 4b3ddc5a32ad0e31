package builds

import (
	"bufio"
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
	"github.com/stokefn/stoke/test/harness"
)

// wheel returns the file name and the content of a Python wheel. The wheel has one module, which defines VERSION.
func wheel(t *testing.T, name, version string) (filename, content string) {
	return wheelWithFiles(t, name, version, map[string]string{name + ".py": fmt.Sprintf("VERSION = %q\n", version)})
}

// wheelWithFiles is like wheel, for a wheel of any files. It adds the wheel's metadata to files.
func wheelWithFiles(t *testing.T, name, version string, files map[string]string) (filename, content string) {
	info := name + "-" + version + ".dist-info/"
	files[info+"METADATA"] = "Metadata-Version: 2.1\nName: " + name + "\nVersion: " + version + "\n"
	files[info+"WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
	record := info + "RECORD,,\n"
	for path := range files {
		record += path + ",,\n"
	}
	files[info+"RECORD"] = record
	return name + "-" + version + "-py3-none-any.whl", harness.Zip(t, files)
}

// startBuild creates or replaces a package whose source is the build.sh in dir. It does not wait for the build.
func startBuild(t *testing.T, stoke *stoketest.Platform, name, dir string) {
	t.Helper()
	source := harness.Zip(t, map[string]string{"build.sh": harness.ReadFile(t, filepath.Join(dir, "build.sh"))})
	pkg := &v1.Package{Spec: v1.PackageSpec{Environment: v1.Reference{Name: "node"}, Source: v1.Archive{Literal: []byte(source)}, BuildCommand: "./build.sh"}}
	pkg.Name = name
	packages := stoke.Client.Packages(stoke.Namespace)
	if _, err := packages.Replace(t.Context(), pkg); err != nil {
		_, err = packages.Create(t.Context(), pkg)
		stoketest.Must(t, err)
	}
}

func TestNodeBuildsInstallAndRunTheBuildScript(t *testing.T) {
	stoke := harness.StartNode(t)
	lib, libSum := harness.NPMPackage(t, "lib", "1.0.0")
	tool, toolSum := harness.NPMPackage(t, "tool", "2.0.0")
	const needs = `"dependencies": {"lib": "file:lib.tgz"}, "devDependencies": {"tool": "file:tool.tgz"}`
	lock := `{"lockfileVersion": 3, "packages": {"": {` + needs + `},
		"node_modules/lib": {"version": "1.0.0", "resolved": "file:lib.tgz", "integrity": "` + libSum + `"},
		"node_modules/tool": {"version": "2.0.0", "resolved": "file:tool.tgz", "integrity": "` + toolSum + `", "dev": true}}}`
	dir := stoketest.Dir(t, map[string]string{
		"lib.tgz": lib, "tool.tgz": tool, "package-lock.json": lock,
		"package.json": `{"main": "out.js", "scripts": {"build": "node make.js"}, ` + needs + `}`,
		"make.js":      "console.log('making'); require('fs').writeFileSync('out.js', `module.exports = async () => require('lib') + ' ${require('tool')}'`)",
	})
	_, stderr, _ := stoke.Try("deploy", dir, "--name=f", "--url=/f")
	stoketest.Contains(t, stderr, "$ npm ci", "making")
	stoke.Get("/f").Expect(t, http.StatusOK, "1.0.0 2.0.0")
	pkg := strings.Fields(stoke.Run("pkg", "list"))[5]
	stoketest.Contains(t, stoke.Run("pkg", "info", pkg), "succeeded", "making")
	if built := harness.ListZip(t, stoke, "pkg", "getdeploy", pkg); !slices.Contains(built, "node_modules/lib/index.js") || slices.Contains(built, "node_modules/tool/index.js") {
		t.Errorf("want lib and not tool among %q", built)
	}
	if source := harness.ListZip(t, stoke, "pkg", "getsrc", pkg); len(source) != 5 {
		t.Errorf("the source is %q", source)
	}

	harness.WriteFile(t, dir, "package-lock.json", strings.Replace(lock, libSum, toolSum[:20]+libSum[20:], 1))
	stoketest.Contains(t, stoke.Fail("deploy", dir, "--name=f"), "EINTEGRITY", "the build failed: npm ended with exit status 1", "f-v1 is still serving")
	stoke.Get("/f").Expect(t, http.StatusOK, "1.0.0 2.0.0")
	stoke.Run("pkg", "info", pkg)

	harness.WriteFile(t, dir, "package-lock.json", lock)
	harness.WriteFile(t, dir, "package.json", `{"main": "out.js", "scripts": {"prepare": "node make.js"}, `+needs+`}`)
	stoke.Deploy("f", dir)
	stoke.Get("/f").Expect(t, http.StatusOK, "1.0.0 2.0.0")
	if list := stoke.Run("pkg", "list"); strings.Count(list, "\n") != 1 {
		t.Errorf("earlier packages are left:\n%s", list)
	}
}

func TestPythonBuildsInstallWhatIsRequiredAndLocked(t *testing.T) {
	harness.SkipIfShort(t)
	stoketest.Need(t, stoketest.Pip)
	stoke := harness.StartFlask(t)
	files := map[string]string{"main.py": "import lib\ndef main(): return lib.VERSION", "requirements.txt": "\ufefflib<3\r\n"}
	for _, version := range []string{"1.0", "2.0", "3.0"} {
		name, content := wheel(t, "lib", version)
		files["wheels/"+name] = content
	}
	dir := stoketest.Dir(t, files)
	stoke.Run("env", "delete", "python", "--ignorenotfound")
	stoke.Run("env", "create", "python", "--poolsize=0", "--builder-env=PIP_NO_INDEX=1", "--builder-env=PIP_FIND_LINKS=wheels")
	stoke.Deploy("f", dir)
	stoke.Get("/f").Expect(t, http.StatusOK, "2.0")

	stoketest.Must(t, os.Remove(filepath.Join(dir, "requirements.txt")))
	harness.WriteFile(t, dir, "pyproject.toml", "[project]\nname = 'f'\ndependencies = ['lib']\n")
	harness.WriteFile(t, dir, "uv.lock", "[[package]]\nname = 'lib'\nversion = '1.0'\n")
	stoke.Deploy("f", dir)
	stoke.Get("/f").Expect(t, http.StatusOK, "1.0")

	stoketest.Must(t, os.Remove(filepath.Join(dir, "uv.lock")))
	harness.WriteFile(t, dir, "pyproject.toml", "[tool.poetry.dependencies]\npython = '^3.9'\nlib = '^2.0'\n")
	stoke.Deploy("f", dir)
	stoke.Get("/f").Expect(t, http.StatusOK, "2.0")

	harness.WriteFile(t, dir, "requirements.txt", "absent\n")
	stoketest.Contains(t, stoke.Fail("deploy", dir, "--name=f"), "No matching distribution found for absent")
}

func TestABuildsLogIsStreamedAndItsResultReused(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartNode(t)
	gate := stoke.NewGate(t)
	dir := harness.GatedProject(t, "one", gate.URL)
	create := func(name string) []string {
		return []string{"fn", "create", name, "--env=node", "--src", filepath.Join(dir, "*"), "--buildcmd=./build.sh", "--pkg", name, "--url=/" + name}
	}
	cmd := stoke.Command(create("f")...)
	out, err := cmd.StderrPipe()
	stoketest.Must(t, err)
	stoketest.Must(t, cmd.Start())
	lines := bufio.NewScanner(out)
	for !strings.Contains(lines.Text(), "making one") {
		if !lines.Scan() {
			t.Fatal("the command ended without the log")
		}
	}
	stoketest.Contains(t, stoke.Run("pkg", "info", "f"), "running", "making one")
	gate.Open()
	_, _ = io.Copy(io.Discard, out)
	stoketest.Must(t, cmd.Wait())
	first := stoke.Get("/f").Expect(t, http.StatusOK, "one 0.").Body

	stoke.Run(create("twin")...)
	stoke.Get("/twin").Expect(t, http.StatusOK, first)
	stoke.Run("pkg", "update", "f", "--src", filepath.Join(dir, "*"))
	stoke.Run("env", "update", "node", "--poolsize=1")
	stoke.Get("/f").Expect(t, http.StatusOK, first)

	stoke.Run("pkg", "rebuild", "f")
	second := stoke.Get("/f").Expect(t, http.StatusOK, "one 0.").Body
	if second == first {
		t.Error("a rebuild made nothing new")
	}
	stoke.Run("env", "update", "node", "--builder-env=A=b")
	stoketest.Eventually(t, "a change of builder has built it again", func() bool { return stoke.Get("/f").Expect(t, http.StatusOK, "one 0.").Body != second })
}

func TestASupersededBuildIsCancelled(t *testing.T) {
	stoke := harness.StartNode(t)
	gate := stoke.NewGate(t)
	startBuild(t, stoke, "p", harness.GatedProject(t, "old", gate.URL))
	gate.Await(1)
	startBuild(t, stoke, "p", harness.GatedProject(t, "new", ""))
	stoke.Run("fn", "create", "f", "--pkg=p", "--url=/f")
	stoke.Get("/f").Expect(t, http.StatusOK, "new")
}

func TestFailedBuildsReportTheCause(t *testing.T) {
	stoke := harness.StartNode(t)
	for script, want := range map[string][]string{
		"echo oops >&2; exit 3":     {"oops", "./build.sh ended with exit status 3"},
		"true":                      {"wrote nothing at $DEPLOY_PKG"},
		"set -e\r\napk add gcc\r\n": {"apk: ", "cannot install system packages"},
	} {
		dir := stoketest.Dir(t, map[string]string{"build.sh": script, "index.js": harness.Answering("x")})
		stoketest.Contains(t, stoke.Fail("deploy", dir, "--name=f", "--buildcmd=./build.sh", "-v0"), want...)
	}
	stoketest.Contains(t, stoke.Fail("deploy", stoketest.File(t, "f.js", harness.Answering("x")), "--buildcmd=true && true"), "runs with no shell")
	stoke.Fail("pkg", "create", "p", "--env=node", "--src", stoketest.Dir(t, map[string]string{"build.sh": "exit 3"}), "--buildcmd=./build.sh")
	stoketest.Contains(t, stoke.Run("pkg", "list", "--status=failed"), "BuildFailed")
	stoketest.Contains(t, stoke.Fail("deploy", stoketest.Dir(t, map[string]string{"package.json": "{\n,}"}), "--name=g"), "package.json:2: ")
}

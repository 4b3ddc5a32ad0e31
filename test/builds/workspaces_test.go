package builds

import (
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// workspace writes a repository whose package api depends on lib by the given version, and returns its directory.
// lib must be built before it can be used. The third package, web, is not needed by api, and cannot be built.
func workspace(t *testing.T, version string, rootFiles map[string]string) string {
	files := map[string]string{
		"packages/api/package.json": `{"name": "api", "version": "1.0.0", "dependencies": {"lib": "` + version + `"}}`,
		"packages/api/index.js":     "module.exports = async () => require('lib');",
		"packages/lib/package.json": `{"name": "lib", "version": "1.0.0", "main": "built.js", "scripts": {"build": "cp source.js built.js"}}`,
		"packages/lib/source.js":    "module.exports = 'from lib';",
		"packages/web/package.json": `{"name": "web", "version": "1.0.0", "scripts": {"build": "exit 1", "postinstall": "exit 1"}}`,
		"packages/web/private.txt":  "",
		".env":                      "SECRET=1",
	}
	maps.Copy(files, rootFiles)
	return stoketest.Dir(t, files)
}

// checkMemberDeploys deploys the package api of a [workspace], and checks that nothing else of the repository is uploaded.
func checkMemberDeploys(t *testing.T, stoke *stoketest.Platform, root string) {
	t.Helper()
	stoke.Deploy("f", filepath.Join(root, "packages", "api"))
	stoke.Get("/f").Expect(t, http.StatusOK, "from lib")
	pkg := strings.Fields(stoke.Run("pkg", "list"))[5]
	for _, name := range harness.ListZip(t, stoke, "pkg", "getsrc", pkg) {
		if slices.Contains([]string{"private.txt", ".env"}, filepath.Base(name)) {
			t.Errorf("%s was uploaded", name)
		}
	}
}

func TestAMemberOfAnNPMWorkspaceDeploys(t *testing.T) {
	harness.SkipIfShort(t)
	checkMemberDeploys(t, harness.StartNode(t), workspace(t, "*", map[string]string{"package.json": `{"workspaces": ["packages/*"]}`}))
}

func TestAProjectCannotNameASecretAsItsDependency(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartNode(t)
	dir := stoketest.Dir(t, map[string]string{
		".ssh/package.json": `{"name": "keys", "version": "1.0.0"}`, ".ssh/id": "secret",
		"api/package.json": `{"dependencies": {"keys": "file:../.ssh"}}`, "api/index.js": "require('fs').readFileSync('../.ssh/id');" + harness.Answering(""),
	})
	stoketest.Contains(t, stoke.Fail("deploy", filepath.Join(dir, "api"), "--name=f"), "left out .ssh")
}

func TestADependencyBesideTheProjectIsUploadedAndBuilt(t *testing.T) {
	harness.SkipIfShort(t)
	checkMemberDeploys(t, harness.StartNode(t), workspace(t, "file:../lib", nil))
}

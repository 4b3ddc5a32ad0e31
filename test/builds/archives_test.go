package builds

import (
	"net/http"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestArchivesFromCommonToolsDeployAndUnsafePathsAreRefused(t *testing.T) {
	stoke := harness.StartNode(t)
	const index = "module.exports = async () => require('./lib/word') + require('fs').readFileSync('.dotfile');"
	for name, packed := range map[string]string{
		"tarball.tar.gz": harness.Tarball(t, map[string]string{"./index.js": index, "lib/word.js": "module.exports = 'a'", ".dotfile": "b"}),
		"finder.zip":     harness.Zip(t, map[string]string{"app/index.js": index, "app/lib/word.js": "module.exports = 'a'", "app/.dotfile": "b", "__MACOSX/app/._index.js": "x", ".DS_Store": "x"}),
		"windows.zip":    harness.Zip(t, map[string]string{"index.js": index, `lib\word.js`: "module.exports = 'a'", ".dotfile": "b"}),
	} {
		stoke.Deploy("f", stoketest.File(t, name, packed))
		stoke.Get("/f").Expect(t, http.StatusOK, "ab")
	}

	escaping := stoketest.File(t, "bad.zip", harness.Zip(t, map[string]string{"index.js": index, "../outside": "x"}))
	stoketest.Contains(t, stoke.Fail("deploy", escaping, "--name=f"), `bad.zip: "../outside" in the archive is a path outside it`)
	url := stoke.Run("archive", "get-url", "--id", stoke.Run("archive", "upload", "--name", escaping))
	stoketest.Contains(t, stoke.Fail("pkg", "create", "bad", "--env=node", "--deploy", url), "is a path outside it")
	stoke.Get("/f").Expect(t, http.StatusOK, "ab")
}

func TestDeployLeavesOutWhatIsNotCode(t *testing.T) {
	stoke := harness.StartNode(t)
	dir := stoketest.Dir(t, map[string]string{
		"index.js": harness.Answering("hi"), "package.json": `{"scripts": {"build": "true"}}`, ".npmrc": "", "keep.log": "", "docs/docs.js": "",
		".stokeignore": "\ufeff# notes\r\n*.log\r\n!keep.log\r\n/docs/*.md\r\ntmp/\r\n", "a.log": "", "docs/a.md": "", "docs/tmp/a": "",
		".git/HEAD": "", ".env": "", ".env.local": "", "node_modules/a/index.js": "", "env/pyvenv.cfg": "", "env/lib/a.py": "",
	})
	stoke.Deploy("f", dir)
	if got, want := harness.ListZip(t, stoke, "fn", "get", "f"), []string{".npmrc", "docs/docs.js", "index.js", "keep.log", "package.json"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	stoke.Deploy("f", dir, "--no-build")
	stoke.Deploy("f", dir)
	if got := harness.ListZip(t, stoke, "fn", "get", "f"); !slices.Contains(got, "node_modules/a/index.js") {
		t.Errorf("code that is not built has lost its dependencies: %q", got)
	}
}

func TestDeployUploadsFilesThatMayHoldSecretsOnlyIfTheyAreNamed(t *testing.T) {
	stoke := harness.StartNode(t)
	dir := stoketest.Dir(t, map[string]string{
		"index.js": harness.Answering("hi"), ".stokeignore": "!.env.example\n",
		".env.example": "", ".dev.vars": "", "config/prod.env": "", "settings": "KEY=secret",
	})
	output, err := stoke.Command("deploy", dir, "--name=f", "--env-file", filepath.Join(dir, "settings")).CombinedOutput()
	stoketest.Must(t, err)
	stoketest.Contains(t, string(output), "left out", ".dev.vars", "prod.env")
	stoketest.Equal(t, "the uploaded files", harness.ListZip(t, stoke, "fn", "get", "f"), []string{".env.example", "index.js"})
}

package builds

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestAnInstallKeepsItsHomeAndIsReusedUntilItsInputsChange(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartNode(t)
	// The dependency's install script downloads something to HOME, as a browser's does. A random number identifies the install.
	browser := harness.Tarball(t, map[string]string{
		"package/package.json": `{"name": "browser", "version": "1.0.0", "scripts": {"postinstall": "node get.js"}}`,
		"package/get.js": `const fs = require('fs'), dir = require('os').homedir() + '/.cache/browser';
fs.mkdirSync(dir, { recursive: true });
fs.writeFileSync(dir + '/id', process.env.CHANNEL + Math.random());
fs.writeFileSync(dir + '/../../.npmrc', 'token');`,
	})
	const index = `const fs = require('fs'), home = require('os').homedir();
fs.writeFileSync(home + '/.cache/own', '');
module.exports = async () => [fs.existsSync(home + '/.npmrc'), process.env.CHANNEL, fs.readFileSync(home + '/.cache/browser/id')].join();`
	dir := stoketest.Dir(t, map[string]string{"browser.tgz": browser, "package.json": `{"dependencies": {"browser": "file:browser.tgz"}}`, "index.js": index})

	stoke.Deploy("f", dir, "--build-env=CHANNEL=stable")
	first := stoke.Get("/f").Expect(t, http.StatusOK, "false,,stable0.").Body

	harness.WriteFile(t, dir, "index.js", index+"\n")
	stoke.Deploy("f", dir)
	stoketest.Equal(t, "the answer after a change to the code", stoke.Get("/f").Body, first)

	stoke.Run("pkg", "rebuild", strings.Fields(stoke.Run("pkg", "list"))[5])
	stoketest.Eventually(t, "a rebuild has installed again", func() bool { return stoke.Get("/f").Expect(t, http.StatusOK, "stable").Body != first })

	stoke.Run("secret", "create", "build", "--from-literal=CHANNEL=beta")
	stoke.Deploy("f", dir, "--build-env=CHANNEL-", "--build-env-from=secret/build")
	stoke.Get("/f").Expect(t, http.StatusOK, "false,,beta0.")
	stoketest.Contains(t, stoke.Fail("deploy", dir, "--name=f", "--build-env-from=secret/absent"), "absent")
}

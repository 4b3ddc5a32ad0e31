package builds

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// observantProject prints, or answers with, all that a program can see of how its modules were loaded.
// At /accepted it answers with the first modules whose code cache V8 has accepted.
var observantProject = map[string]string{
	"package.json": `{"scripts": {"start": "node server.js"}, "dependencies": {"library": "file:library"}}`,
	"server.js": `const path = require('path'), vm = require('vm'), Module = require('module');
const accepted = [], compileFunction = vm.compileFunction;
vm.compileFunction = (text, parameters, options) => {
  const compiled = compileFunction(text, parameters, options);
  if (compiled.cachedDataRejected === false && seen.length < 3) accepted.push(path.relative(__dirname, options.filename));
  return compiled;
};
const seen = globalThis.seen = ['server'];
process.on('warning', (warning) => seen.push(warning.message));

const library = require('library');
if (process.env.NEVER) require('./never');
// This hook changes a module's text, and keeps its length.
const compile = Module.prototype._compile;
Module.prototype._compile = function (text, ...rest) { return compile.call(this, text.replace('"old"', '"new"'), ...rest); };
seen.push(require('./hooked'));
require.extensions['.txt'] = (module) => { module.exports = 'the file'; };
seen.push(require('./shadowed'));
const nodeModulePaths = Module._nodeModulePaths;
Module._nodeModulePaths = (from) => [path.join(__dirname, 'aliases'), ...nodeModulePaths(from)];
seen.push(require('./aliased/index.js'), module.id, module.path === __dirname);
Module._nodeModulePaths = nodeModulePaths;
delete require.cache[require.resolve('library')];
seen.push(require('library') === library, require.main === module);

library.importLater().then((imported) => setImmediate(() => {
  seen.push(imported.default);
  if (process.env.PRINT) return console.log(JSON.stringify(seen));
  require('http').createServer((request, response) => response.end(JSON.stringify(request.url === '/accepted' ? accepted : seen))).listen(3000);
}));`,
	"never.js":             "require('fs').writeFileSync('ran', ''); process.exit(1);",
	"hooked.js":            `module.exports = "old";`,
	"aliased/index.js":     "module.exports = require('library');",
	"aliases/library.js":   "module.exports = 'the alias';",
	"shadowed.txt":         "",
	"shadowed/index.js":    "module.exports = 'the directory';",
	"library/package.json": `{"name": "library", "version": "1.0.0", "exports": {"import": "./wrong.mjs", "require": "./main.js"}}`,
	"library/wrong.mjs":    "throw new Error('the wrong condition');",
	"library/main.js": "\ufeff" + `const path = require('path');
seen.push('library', require('./cycle'), this === exports, require.main === module, path.basename(module.parent.filename), Object.keys(require),
  path.basename(require.resolve('./cycle')), require.resolve.paths('fs'), new Error().stack.split('\n')[1].replace(__dirname, ''));
try { require('./missing'); } catch (error) { seen.push(error.code); }
exports.importLater = () => require('./imports')().then(() => require('./evaluates')('imp' + 'ort("./later.mjs")'));`,
	"library/imports.js":   "module.exports = () => import('./later.mjs');",
	"library/evaluates.js": "module.exports = (code) => (0, eval)(code);",
	"library/cycle.js":     "module.exports = Object.keys(require('./main'));\r\n",
	"library/later.mjs":    "export default 'imported';",
}

func TestPrecompiledModulesBehaveAsTheyDoUnderNode(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Deploy("app", stoketest.Dir(t, observantProject))

	dir := stoketest.Dir(t, observantProject)
	stoketest.Must(t, os.Mkdir(filepath.Join(dir, "node_modules"), 0o755))
	stoketest.Must(t, os.Symlink("../library", filepath.Join(dir, "node_modules", "library")))
	underNode := exec.Command("node", filepath.Join(dir, "server.js"))
	underNode.Env = append(os.Environ(), "PRINT=1")
	want, err := underNode.Output()
	stoketest.Must(t, err)
	stoketest.Contains(t, string(want), `"new"`, "the file", "the alias", "imported", "MODULE_NOT_FOUND")

	stoketest.Equal(t, "what the app saw", stoke.Get("/app").Body, strings.TrimSpace(string(want)))
	stoke.Get("/app/accepted").Expect(t, http.StatusOK, `["library/main.js","library/cycle.js"]`)
}

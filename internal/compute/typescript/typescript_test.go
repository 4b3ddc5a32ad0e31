package typescript

import (
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/compute/codebase"
	"github.com/stokefn/stoke/internal/stoketest"
)

func TestNodeRunsWhatIsCompiled(t *testing.T) {
	stoketest.Need(t, stoketest.Node)
	const word = "export const word: string = 'ok';"
	for name, files := range map[string]map[string]string{
		"imports in every spelling, of one module": {
			"package.json": `{"type": "module"}`, "lib/index.ts": "export const list: string[] = [];",
			"main.ts": "import { list } from './lib';\nimport * as b from './lib/index.js';\nimport * as c from './lib/index.ts';\nlist.push('o'); b.list.push('k'); console.log(c.list.join(''));",
		},
		"a path from tsconfig.json": {"tsconfig.json": "\ufeff{\"compilerOptions\": {\"baseUrl\": \"src\"}}", "src/lib.ts": word, "main.ts": "import { word } from 'lib';\nconsole.log(word);"},
		"top-level await":           {"lib.ts": word, "main.ts": "console.log((await import('./lib')).word);"},
		"__dirname":                 {"lib/a.ts": "export const dir = __dirname;", "main.ts": "import { dir } from './lib/a';\nconsole.log(dir.endsWith('lib') && 'ok');"},
		"a script that needs an ES module, and a broken file, which main does not import": {
			"seed.ts": "import './lib';\nawait 1;", "broken.ts": "const = 1;", "lib.ts": word, "main.ts": "console.log(__dirname && require('./lib').word);",
		},
		"an import that needs an ES module": {"lib.ts": "export default await 'ok';", "main.ts": "import word from './lib';\nconsole.log(word);"},
		"JSON in an ES module":              {"package.json": `{"type": "module"}`, "a.json": `{"word": "ok"}`, "main.ts": "import data from './a.json';\nconsole.log(data.word);"},
		"an import of types alone":          {"main.ts": "import { Handler } from 'absent';\nconst word: Handler = 'ok';\nconsole.log(word);"},
		"a JavaScript neighbour":            {"lib.js": "exports.word = 'ok';", "main.ts": "import { word } from './lib';\nconsole.log(word);"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := stoketest.Dir(t, files)
			stoketest.Must(t, Compile(dir, dir, io.Discard))
			output, _ := exec.Command("node", filepath.Join(dir, codebase.CompiledName(dir, "main.ts"))).CombinedOutput()
			stoketest.Equal(t, "the output", strings.TrimSpace(string(output)), "ok")
		})
	}
}

func TestAFileGetsTheErrorOfWhatItImports(t *testing.T) {
	top := stoketest.Dir(t, map[string]string{
		"api/main.ts": "import '../lib/a';", "lib/a.ts": "import './b';", "lib/b.ts": "\r\nconst = 1;", "api/tsconfig.json": `{"extends": "./absent.json"}`,
	})
	project := filepath.Join(top, "api")
	var log strings.Builder
	stoketest.Must(t, Compile(top, project, &log))
	problem, err := codebase.ReadText(project, "main.ts"+codebase.CompileErrorExtension)
	stoketest.Must(t, err)
	stoketest.Contains(t, problem, "../lib/b.ts:2: ")
	stoketest.Equal(t, "the compiled file", codebase.CompiledName(project, "main.ts"), "")
	stoketest.Contains(t, log.String(), "tsconfig.json:1", "absent.json")
}

func TestAnImportByAComputedPathIsRefusedUnlessItFindsData(t *testing.T) {
	for path, isRefused := range map[string]bool{"./routes/${name}.js": true, "./routes/${name}": true, "./locales/${name}.json": false} {
		dir := stoketest.Dir(t, map[string]string{
			"main.ts": "export default (name: string) => import(`" + path + "`);", "routes/a.ts": "export {};", "locales/en.json": "{}",
		})
		stoketest.Equal(t, "whether the path "+path+" is noticed", LoadsModulesByComputedPath(dir), true)
		stoketest.Must(t, Compile(dir, dir, io.Discard))
		stoketest.Equal(t, "whether "+path+" is refused", codebase.CompiledName(dir, "main.ts") == "", isRefused)
	}
}

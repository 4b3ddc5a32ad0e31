package typescript

import (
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
		"JSON in an ES module":      {"package.json": `{"type": "module"}`, "a.json": `{"word": "ok"}`, "main.ts": "import data from './a.json';\nconsole.log(data.word);"},
		"an import of types alone":  {"main.ts": "import { Handler } from 'absent';\nconst word: Handler = 'ok';\nconsole.log(word);"},
		"a JavaScript neighbour":    {"lib.js": "exports.word = 'ok';", "main.ts": "import { word } from './lib';\nconsole.log(word);"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := stoketest.Dir(t, files)
			stoketest.Must(t, Compile(dir, dir))
			output, _ := exec.Command("node", filepath.Join(dir, codebase.CompiledName(dir, "main.ts"))).CombinedOutput()
			stoketest.Equal(t, "the output", strings.TrimSpace(string(output)), "ok")
		})
	}
}

func TestAnErrorNamesItsPlaceAndNothingIsWritten(t *testing.T) {
	top := stoketest.Dir(t, map[string]string{"api/main.ts": "export {};", "lib/a.ts": "\r\nconst = 1;"})
	project := filepath.Join(top, "api")
	err := Compile(top, project)
	if err == nil || !strings.HasPrefix(err.Error(), "../lib/a.ts:2: ") {
		t.Errorf("got %v, want an error at ../lib/a.ts:2", err)
	}
	stoketest.Equal(t, "the compiled file", codebase.CompiledName(project, "main.ts"), "")
}

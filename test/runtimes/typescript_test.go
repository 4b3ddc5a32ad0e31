package runtimes

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestTypeScriptNeedsNoBuildScript(t *testing.T) {
	harness.SkipIfShort(t)
	stoke := harness.StartNode(t)

	t.Run("one file", func(t *testing.T) {
		stoke.Run(sourceFiles{"f.ts": `interface Context {
  request: { path: string };
}
enum Word { Typed = 'typed' }
export default async ({ request }: Context) => {
  if (request.path === '/throws') throw new Error('secret');
  return Word.Typed;
};`}.deployArgs(t, "one")...)
		stoke.Get("/one").Expect(t, http.StatusOK, "typed")
		functionChecker{stoke, "one"}.checkErrorIsPrivate(t, "/throws", "Error: secret", "f.ts:6:")
	})

	dir := stoketest.Dir(t, map[string]string{
		"package.json":    `{"scripts": {"start": "tsx src/web.ts"}}`,
		"tsconfig.json":   `{"compilerOptions": {"paths": {"@/*": ["./src/*"]}}} // A comment.`,
		"src/lib/word.ts": "type Word = string;\n\nexport function word(path: string): Word {\n  if (path === '/throws') throw new Error('secret');\n  return 'aliased';\n}",
		"src/web.ts":      "import { word } from '@/lib/word';\nexport const GET = (request: Request) => new Response(word(new URL(request.url).pathname));",
	})
	t.Run("a project", func(t *testing.T) {
		stoke.Deploy("project", dir)
		stoke.Get("/project").Expect(t, http.StatusOK, "aliased")
		functionChecker{stoke, "project"}.checkErrorIsPrivate(t, "/throws", "src/lib/word.ts:4:", "src/web.ts:2:")
	})
	t.Run("errors name the source's line", func(t *testing.T) {
		for code, want := range map[string]string{"type A = 1;\n\nconst = 1;": "src/lib/word.ts:3", "type A = 1;\n\nthrow new Error('early');": "src/lib/word.ts:3"} {
			harness.WriteFile(t, dir, "src/lib/word.ts", code+"\nexport const word = () => '';")
			stderr := stoke.Fail("deploy", dir, "--name=project")
			if !strings.Contains(stderr, want) || strings.Contains(stderr, ".ts.") {
				t.Errorf("got %q, want it to name %s and no compiled file", stderr, want)
			}
		}
	})
}

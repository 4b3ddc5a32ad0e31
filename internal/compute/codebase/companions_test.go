package codebase

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestCompanionsAreOnlyWhatTheBuildNeeds(t *testing.T) {
	for _, c := range []struct {
		name, runtime string
		files         files
		// want lists the companions of the directory api, or is the error.
		want string
	}{
		{"a workspace", "node", files{
			"package.json": `{"workspaces": ["*", "!old"]}`, "package-lock.json": "{}", "notes.txt": "",
			"api/package.json": `{"name": "api", "dependencies": {"lib": "*"}}`, "lib/package.json": `{"name": "lib", "dependencies": {"base": "*"}}`,
			"base/package.json": `{"name": "base"}`, "web/package.json": `{"name": "web"}`, "old/package.json": "broken",
		}, "base lib lib/package.json package-lock.json package.json web/package.json"},
		{"a package that is not a member", "node", files{"package.json": `{"workspaces": ["apps/*"]}`, "api/package.json": "{}"}, ""},
		{"paths that lead back", "node", files{"api/package.json": `{"dependencies": {"lib": "file:../lib"}}`, "lib/package.json": `{"dependencies": {"api": "link:../api"}}`}, "lib"},
		{"a missing path", "node", files{"api/package.json": `{"dependencies": {"lib": "../lib"}}`}, "the project depends on ../lib, which does not exist"},
		{"requirements", "python", files{"api/requirements.txt": "flask\r\n-e ../lib[fast]  # ours\r\n-r ../base.txt\r\n", "base.txt": "", "lib/pyproject.toml": ""}, "base.txt lib"},
		{"uv's sources", "python", files{"api/pyproject.toml": "[tool.uv.sources]\nlib = {path = '../lib'}", "lib/pyproject.toml": ""}, "lib"},
		{"a replaced module", "go", files{"api/go.mod": "module api\nreplace lib => ../lib\nreplace a => b v1.0.0\n", "lib/go.mod": "module lib\n"}, "lib"},
	} {
		t.Run(c.name, func(t *testing.T) {
			top := stoketest.Dir(t, c.files)
			paths, err := Companions(c.runtime, filepath.Join(top, "api"))
			if err != nil {
				stoketest.Equal(t, "the error", err.Error(), c.want)
				return
			}
			for i, path := range paths {
				paths[i] = Relative(top, path)
			}
			slices.Sort(paths)
			stoketest.Equal(t, "the companions", strings.Join(paths, " "), c.want)
		})
	}
}

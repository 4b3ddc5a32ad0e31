//go:build unix

package agent

import (
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/compute/codebase"
	"github.com/stokefn/stoke/internal/stoketest"
)

func translateFiles(t *testing.T, files map[string]string) *translation {
	dir := stoketest.Dir(t, files)
	project := &pythonProject{build: &build{workDir: dir, topDir: dir}}
	stoketest.Must(t, codebase.ReadTOML(dir, "pyproject.toml", &project.pyproject))
	stoketest.Must(t, codebase.ReadTOML(dir, "Pipfile", &project.pipfile))
	result, err := project.translate()
	stoketest.Must(t, err)
	return result
}

func TestPoetrysDependenciesAreTranslated(t *testing.T) {
	for declaration, want := range map[string]string{
		`"^1.2.3"`:                               "lib>=1.2.3,==1.*",
		`"^0.2.3"`:                               "lib>=0.2.3,==0.2.*",
		`"~1.2.3"`:                               "lib>=1.2.3,==1.2.*",
		`"~1"`:                                   "lib>=1,==1.*",
		`"*"`:                                    "lib",
		`"1.0"`:                                  "lib==1.0",
		`"~=1.2"`:                                "lib~=1.2",
		`{version = ">=2", extras = ["a", "b"]}`: "lib[a,b]>=2",
		`{version = "*", platform = "win32"}`:    "lib; sys_platform == 'win32'",
		`{version = "1", optional = true}`:       "",
	} {
		got := translateFiles(t, map[string]string{"pyproject.toml": "[tool.poetry.dependencies]\npython = '^3.9'\nlib = " + declaration})
		stoketest.Equal(t, "the translation of "+declaration, strings.Join(got.requirements, "\n")+got.unsupported, want)
	}
}

func TestAPipfileIsTranslatedWithItsLockAndItsOnlySource(t *testing.T) {
	got := translateFiles(t, map[string]string{
		"Pipfile":      "[[source]]\nname = 'ours'\nurl = 'https://ours.test'\n[packages]\na = '*'\nb = {version = '>=2', index = 'ours'}\n[dev-packages]\nc = '*'",
		"Pipfile.lock": `{"default": {"a": {"version": "==1.5"}}}`,
	})
	stoketest.Equal(t, "the requirements", got.requirements, []string{"a", "b>=2"})
	stoketest.Equal(t, "the pins", got.pins, []string{"a==1.5"})
	stoketest.Equal(t, "the index", got.index+got.unsupported, "https://ours.test")
}

func TestASourceThatPipWouldIgnoreIsUnsupported(t *testing.T) {
	const project = "[project]\ndependencies = ['lib']\n"
	for want, files := range map[string]map[string]string{
		"with the key git":       {"pyproject.toml": project + "[tool.uv.sources]\nlib = {git = 'https://ours.test/lib'}"},
		"with the key workspace": {"pyproject.toml": project + "[tool.uv.sources]\nlib = {workspace = true}"},
		"with the key index":     {"pyproject.toml": project + "[tool.uv.sources]\nlib = [{index = 'ours', marker = 'a'}]"},
		"uv's setting index-url": {"pyproject.toml": project, "uv.toml": "index-url = 'https://ours.test'"},
		"with the key source":    {"pyproject.toml": "[tool.poetry.dependencies]\nlib = {version = '*', source = 'ours'}"},
		"from the source ours":   {"pyproject.toml": project + "[[tool.pdm.source]]\nname = 'ours'\nurl = 'https://ours.test'"},
		"uv.lock takes lib":      {"pyproject.toml": project, "uv.lock": "[[package]]\nname = 'lib'\nsource = {registry = 'https://ours.test'}"},
		"from several sources":   {"Pipfile": "[[source]]\nname = 'pypi'\n[[source]]\nname = 'ours'\nurl = 'https://ours.test'\n[packages]\nlib = '*'"},
		"where base comes from":  {"pyproject.toml": project + "[tool.uv.sources]\nlib = {path = 'lib'}", "lib/pyproject.toml": "[tool.uv.sources]\nbase = {index = 'ours'}"},
		"gives alternatives":     {"pyproject.toml": "[tool.poetry.dependencies]\nlib = '1 || 2'"},
	} {
		stoketest.Contains(t, translateFiles(t, files).unsupported, want)
	}
}

func TestARequirementsFileMustHonourEverySource(t *testing.T) {
	project := translateFiles(t, map[string]string{"pyproject.toml": "[tool.uv.sources]\nOur_Lib = {git = 'https://ours.test/lib'}"})
	for requirements, want := range map[string]bool{
		"our-lib==1":       false,
		"-e .\nour-lib==1": false,
		"--extra-index-url https://ours.test\nour-lib": false,
		"other @ https://ours.test/a.whl\nour-lib":     false,
		"our-lib @ git+https://ours.test/lib\r\nflask": true,
		"-e ./packages/our_lib":                        true,
		"our-lib==1 \\\n  --hash=sha256:00":            true,
		"-i https://ours.test\nour-lib":                true,
	} {
		stoketest.Equal(t, "whether the source is honoured by "+requirements, project.isHonouredBy(requirements), want)
	}
}

func TestAProjectWhoseDependenciesAreInSetupPyIsInstalled(t *testing.T) {
	got := translateFiles(t, map[string]string{"pyproject.toml": "[tool.black]", "setup.py": "setup(install_requires=['lib'])"})
	stoketest.Equal(t, "the requirements", got.requirements, []string{"-e ."})
}

package codebase

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

type files = map[string]string

func TestChoosingAnInterpreter(t *testing.T) {
	installed := map[string][]string{"node": {"20.9.0", "22.1.0", "22.12.0", "24.0.0"}, "python": {"3.11.2", "3.9.1", "3.10.4", "3.12.0"}}
	requires := func(specifier string) files {
		return files{"pyproject.toml": "[project]\r\nrequires-python = '" + specifier + "'\r\n"}
	}
	for _, c := range []struct {
		runtime   string
		files     files
		builtWith string
		want      string
		// problem is part of the refusal or of the warning.
		problem string
	}{
		{"node", files{"package.json": `{"engines": {"node": ">=18"}}`}, "", "20.9.0", ""},
		{"node", files{"package.json": `{"engines": {"node": "^22 || 23"}}`}, "", "22.12.0", ""},
		{"node", files{"package.json": `{"engines": {"node": ">=22"}}`}, "22.0.0", "22.12.0", ""},
		{"node", files{"package.json": `{"engines": {"node": ">=22"}}`, ".nvmrc": "20"}, "", "24.0.0", ".nvmrc pins Node.js 20, but the code runs on 24.0.0"},
		{"node", files{"package.json": `{"engines": {"node": ">=26"}}`}, "", "20.9.0", "requires Node.js >=26, and the server has 20.9.0, 24.0.0"},
		{"node", files{"package.json": `{"engines": {"node": "latest"}}`}, "", "20.9.0", "is not a range of versions"},
		{"node", files{".nvmrc": "\ufeff# ours\r\nv22.1.0\r\n"}, "", "22.1.0", ""},
		{"node", files{".nvmrc": "22.5.0"}, "", "22.12.0", "pins Node.js 22.5.0"},
		{"node", files{".nvmrc": "LTS/Jod"}, "", "22.12.0", ""},
		{"node", files{".node-version": "lts/*"}, "", "20.9.0", ""},
		{"python", requires(">=3.9"), "", "3.11.2", ""},
		{"python", requires(">=3.9, <3.11"), "", "3.10.4", ""},
		{"python", requires("<=3.10"), "", "3.9.1", ""},
		{"python", requires(">3.11"), "", "3.11.2", ""},
		{"python", requires("==3.10.*"), "", "3.10.4", ""},
		{"python", requires("~=3.10"), "", "3.11.2", ""},
		{"python", requires("~=3.10.1"), "", "3.10.4", ""},
		{"python", requires(">=3.9,!=3.11.*"), "", "3.12.0", ""},
		{"python", requires(">=3.14"), "", "3.11.2", "pyproject.toml requires Python >=3.14"},
		{"python", files{"pyproject.toml": "[tool.poetry.dependencies]\nflask = '*'\npython = '^3.12'"}, "", "3.12.0", ""},
		{"python", files{".python-version": "3.9\n3.12\n"}, "", "3.9.1", ""},
		{"python", files{"runtime.txt": "python-3.10.4"}, "", "3.10.4", ""},
		{"python", files{"Pipfile": "[requires]\npython_version = \"3.8\""}, "", "3.11.2", "Pipfile pins Python 3.8"},
	} {
		t.Run(fmt.Sprint(c.files), func(t *testing.T) {
			dir := stoketest.Dir(t, c.files)
			rules, err := ReadVersionRules(c.runtime, dir, dir)
			stoketest.Must(t, err)
			var others []Interpreter
			for _, version := range installed[c.runtime][1:] {
				others = append(others, Interpreter{Path: "/other", Version: version})
			}
			choice := rules.Choose(installed[c.runtime][0], func() []Interpreter { return others }, c.builtWith)
			stoketest.Equal(t, "the version", choice.Version, c.want)
			problem := choice.Warning
			if choice.Unmet != nil {
				problem = choice.Unmet.Error()
			}
			stoketest.Contains(t, problem, c.problem)
			stoketest.Equal(t, "whether there is a problem", problem != "", c.problem != "")
		})
	}
}

func TestAMemberInheritsItsWorkspacesVersionRules(t *testing.T) {
	top := stoketest.Dir(t, files{".nvmrc": "22", "package.json": `{"engines": {"node": "18"}}`, "api/package.json": `{"engines": {"node": ">=20"}}`})
	rules, err := ReadVersionRules("node", filepath.Join(top, "api"), top)
	stoketest.Must(t, err)
	stoketest.Equal(t, "the ranges", []string{rules.Required.Range, rules.Pinned.Range}, []string{">=20", "22"})
}

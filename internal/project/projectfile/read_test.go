package projectfile_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/project/projectfile"
	"github.com/stokefn/stoke/internal/stoketest"
)

var keys = []projectfile.Key{
	{Name: "path"}, {Name: "cron"}, {Name: "env", Type: projectfile.Map}, {Name: "method", Type: projectfile.List},
	{Name: "require-token", Type: projectfile.Switch}, {Name: "concurrency", Type: projectfile.Number},
}

// settingsIn reads a file, and describes the settings of its first function in the stage "live".
func settingsIn(t *testing.T, text string) string {
	file, err := projectfile.Read(stoketest.File(t, "stoke.yaml", text), keys)
	stoketest.Must(t, err)
	stage, err := file.Stage("live")
	stoketest.Must(t, err)
	description := stage.Namespace
	for _, setting := range file.Functions[0].In(stage).Settings {
		description += fmt.Sprint(" ", setting.Key.Name, setting.Values)
	}
	return description
}

func TestOrdinaryVariantsOfAFileMeanTheSame(t *testing.T) {
	const clean = `name: shop
x-shared: &shared {require-token: true}
functions:
  api:
    <<: *shared
    path: api
    cron: "@daily"
    method: [GET]
    env: {MODE: test, MASK: 0755, FLAG: no, DEBUG: "1"}
stages:
  live:
    functions:
      api: {cron: , method: POST, env: {MODE: live, DEBUG: }}
`
	const want = "live path[api] require-token[true] env[MODE=test MASK=0755 FLAG=no DEBUG=1 MODE=live DEBUG-] method[POST]"
	for name, text := range map[string]string{
		"clean":             clean,
		"BOM and CRLF":      "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"other letter case": strings.NewReplacer("functions:", "Functions:", "path:", "PATH:", "true", "Yes").Replace(clean),
		"document markers":  "---\n" + clean + "---\n",
	} {
		stoketest.Equal(t, name, settingsIn(t, text), want)
	}
}

func TestAMistakeNamesItsLine(t *testing.T) {
	const start = "name: shop\nfunctions:\n  api:\n    path: api\n"
	for text, want := range map[string]string{
		"":                                            "stoke.yaml is empty",
		"name: shop\nfunctions:\n":                    "stoke.yaml:2: the project needs functions",
		"name: My Shop\nfunctions: {}":                `stoke.yaml:1: "My Shop" cannot be the project's name`,
		"name: shop\nfunctions:\n  api: {}":           "stoke.yaml:3: function api needs a path",
		start + "    metod: GET":                      "stoke.yaml:5: function api has no key metod; did you mean method?",
		start + "    Path: other":                     "stoke.yaml:5: path is already set on line 4",
		start + "  api: {path: other}":                "stoke.yaml:5: api is already set on line 3",
		start + "    concurrency: many":               "stoke.yaml:5: concurrency must be a whole number",
		start + "    require-token: maybe":            "stoke.yaml:5: require-token must be true or false",
		start + "    require-token:":                  "stoke.yaml:5: require-token has no value",
		start + "    env: node":                       "stoke.yaml:5: env is a map of variables",
		start + "\tcron: x":                           "stoke.yaml:",
		start + "stages: {a: {hots: x}}":              "stoke.yaml:5: stage a has no key hots; did you mean host?",
		start + "stages: {a: {functions: {apj: {}}}}": "stoke.yaml:5: stage a changes function apj, which the project does not have; did you mean api?",
		start + "---\nname: other":                    "stoke.yaml:6: a second YAML document",
		start + strings.Repeat("#", 1<<20):            "over the limit on its size",
	} {
		_, err := projectfile.Read(stoketest.File(t, "stoke.yaml", text), keys)
		stoketest.Contains(t, fmt.Sprint(err), want)
	}
}

package manifest_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/manifest"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/stoketest"
)

const (
	// environment has five lines, and ends inside its spec.
	environment = "kind: Environment\nmetadata: {name: e}\nspec:\n  runtime:\n    image: i\n"
	route       = "{kind: HTTPTrigger, metadata: {name: r, namespace: own}, spec: {prefix: /, functionref: {name: f}}}\n"
)

func read(text string) (*manifest.Set, error) {
	set := &manifest.Set{Namespace: "ns"}
	return set, set.Read("f", strings.NewReader(text))
}

func names(set *manifest.Set) string {
	var names []string
	for _, obj := range set.Objects() {
		names = append(names, kind.Of(obj).Noun+" "+store.KeyOf(obj).String())
	}
	return strings.Join(names, ", ")
}

func utf16(t *testing.T, order unicode.Endianness, text string) string {
	encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	stoketest.Must(t, err)
	return encoded
}

func crlf(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }

func TestEverySpellingGivesTheSameResource(t *testing.T) {
	const yaml = `apiVersion: fission.io/v1
kind: Environment
metadata:
  name: e
  annotations:
    Since: 2024-03-01
    1: |
      é🙂 \/

spec: {poolsize: 0, runtime: {image: a/b}}
`
	const json = `{
	"apiVersion": "fission.io\/v1", "kind": "Environment",
	"metadata": {"name": "e", "annotations": {"Since": "2024-03-01", "1": "é🙂 \\/\n"}},
	"spec": {"poolsize": 0, "runtime": {"image": "a\/b"}}
}`
	want := kind.Environment.New().(*v1.Environment)
	want.Namespace, want.Name, want.Annotations = "ns", "e", map[string]string{"Since": "2024-03-01", "1": "é🙂 \\/\n"}
	want.Spec.Poolsize, want.Spec.Runtime.Image = new(0), "a/b"
	want.Default()

	for name, text := range map[string]string{
		"YAML":              yaml,
		"CRLF":              crlf(yaml),
		"BOM":               "\uFEFF" + yaml,
		"UTF-16LE":          utf16(t, unicode.LittleEndian, crlf(yaml)),
		"UTF-16BE":          utf16(t, unicode.BigEndian, yaml),
		"tab on empty line": strings.Replace(yaml, "\n\n", "\n\t\n", 1),
		"empty documents":   "---\n# nothing\n---\n" + yaml + "---\n",
		"no apiVersion":     strings.TrimPrefix(yaml, "apiVersion: fission.io/v1\n"),
		"letter case":       strings.NewReplacer("kind: E", "Kind: e", "metadata", "Metadata", "poolsize", "poolSize").Replace(yaml),
		"merge key":         strings.Replace(yaml, "poolsize: 0", "<<: {poolsize: 0}", 1),
		"JSON":              json,
		"JSON with a BOM":   "\uFEFF" + crlf(json),
		"JSON in UTF-16":    utf16(t, unicode.LittleEndian, json),
		"JSON in ASCII":     strings.Replace(json, "é🙂", `\u00e9\ud83d\ude42`, 1),
		"JSON list":         `{"items": [` + json + `]}`,
	} {
		t.Run(name, func(t *testing.T) {
			set, err := read(text)
			stoketest.Must(t, err)
			if diff := cmp.Diff([]v1.Object{want}, set.Objects()); diff != "" || set.Warnings != nil {
				t.Error(diff, set.Warnings)
			}
		})
	}
}

func TestErrorsNameTheFileTheLineAndTheCause(t *testing.T) {
	const pkg = "kind: Package\nmetadata: {name: p}\nspec:\n  environment: {name: e}\n"
	for name, tc := range map[string]struct{ text, place, cause string }{
		"invalid value":    {environment + "  poolsize: -1", "f:6: ", "spec.poolsize: Invalid value: -1"},
		"in UTF-16, CRLF":  {utf16(t, unicode.LittleEndian, crlf(environment+"\n  PoolSize: -1")), "f:7: ", "spec.poolsize"},
		"later document":   {route + "---\n" + environment + "  version: 9", "f:8: ", "spec.version"},
		"item of a list":   {"items:\n- " + route + "- {kind: Environment, metadata: {name: e}}", "f:3: ", "spec.runtime.image: Required"},
		"element":          {"kind: HTTPTrigger\nmetadata: {name: r}\nspec:\n  prefix: /\n  functionref: {name: f}\n  methods:\n  - GET\n  - GO", "f:8: ", "spec.methods[1]"},
		"wrong type":       {environment + "  poolsize: '2'", "f:6: ", "spec.poolsize: must be a whole number, not a string"},
		"wrong type, meta": {"kind: Environment\nmetadata:\n  name: [e]", "f:3: ", "metadata.name: must be a string, not a list"},
		"wrong type, ref":  {"kind: Function\nspec:\n  package:\n    packageref:\n      name: 1", "f:5: ", "spec.package.packageref.name: must be a string"},
		"deployment":       {pkg + "  source: {literal: eA==}\n  deployment: {literal: x!}", "f:6: ", "spec.deployment.literal: a literal archive must be in base64"},
		"source":           {pkg + "  source: {literal: x!}", "f:5: ", "spec.source.literal"},
		"no kind":          {"\nmetadata: {name: e}", "f:2: ", "no kind"},
		"no mapping":       {"\nhello", "f:2: ", "must be a mapping"},
		"defined twice":    {environment + "---\n" + environment, "f:7: ", "environment e is also defined at f:1"},
		"repeated key":     {environment + "    image: j", "f:6: ", `"image" already defined`},
		"indentation":      {environment + "  version: 1\n poolsize: 1\n  keeparchive: true", "f:7: ", "did not find expected key"},
		"open quote":       {environment + "  version: '1\n  poolsize: 1\n", "f:6: ", "end of stream"},
		"unknown anchor":   {environment + "  version: *v\n  poolsize: 1", "f:6: ", "unknown anchor"},
		"tab":              {environment + "\tpoolsize: 1", "f:6: ", "tab"},
		"Markdown":         {"```yaml\n" + environment + "```", "f:1: ", "cannot start any token"},
		"no-break space":   {strings.Replace(environment, " ", "\u00a0", 1), "f:2: ", "mapping values are not allowed"},
		"Latin-1":          {environment + "  imagepullsecret: caf\xe9\n  poolsize: 1", "f:6: ", "save the file as UTF-8"},
		"JSON in Latin-1":  {"{\n\"kind\": \"caf\xe9\"\n}", "f:2: ", "save the file as UTF-8"},
		"JSON comment":     {"// shop\n{\n \"kind\": \"Environment\"\n}", "f:3: ", "mapping values are not allowed"},
		"JSON value":       {"{\n\t\"kind\": \"Environment\",\n\t\"spec\": {\n\t\t\"poolsize\": \"2\"\n\t}\n}", "f:4: ", "spec.poolsize: must be a whole number"},
		"JSON comma":       {"{\n \"spec\": {\n  \"a\": 1,\n  \"b\": \"x\"\n  \"c\": 3\n }\n}", "f:4: ", "expected ','"},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := read(tc.text); err == nil || !strings.HasPrefix(err.Error(), tc.place) || !strings.Contains(err.Error(), tc.cause) {
				t.Errorf("got %v, want %s%s", err, tc.place, tc.cause)
			}
		})
	}
}

func TestAJSONFileMayHoldSeveralResources(t *testing.T) {
	set, err := read(`{"kind": "Secret", "metadata": {"name": "a"}}` + "\n" + `{"kind": "Secret", "metadata": {"name": "b"}}`)
	stoketest.Must(t, err)
	stoketest.Equal(t, "the number of resources", len(set.Objects()), 2)
}

func TestAJSONFileGetsAJSONSyntaxError(t *testing.T) {
	for text, want := range map[string]string{
		"{\n\"a\": \"b\\/c\"\n\"d\": 1\n}": `m.JSON:3: invalid JSON: invalid character '"' after object key:value pair`,
		"{}\n{}\n{\n\"a\": [":              "m.JSON:4: invalid JSON: unexpected end of JSON input",
	} {
		err := new(manifest.Set).Read("m.JSON", strings.NewReader(text))
		stoketest.Equal(t, "the error", fmt.Sprint(err), want)
	}
}

func TestWhatIsNotAppliedDrawsAWarning(t *testing.T) {
	set, err := read(environment + `    container:
      env:
      - {name: a}
      - {name: b, vaule: c}
  poolsiez: 1
  unset: null
  resources: {limits: {memory: 1Gi}}
status: {anything: 1}
---
kind: Deployment
---
kind: FunctionVersion
---
kind: Function
apiVersion: pkg.crossplane.io/v1
`)
	stoketest.Must(t, err)
	want := []string{
		"f:10: spec.poolsiez is not a field that Stoke knows, and is dropped; did you mean poolsize?",
		"f:9: spec.runtime.container.env[1].vaule is not a field that Stoke knows, and is dropped; did you mean value?",
		"f:15: kind Deployment is not one that Stoke applies, and is skipped",
		"f:17: kind FunctionVersion is not one that Stoke applies, and is skipped",
		"f:20: Function of pkg.crossplane.io/v1 is not a Stoke resource, and is skipped",
	}
	if !slices.Equal(set.Warnings, want) || names(set) != "environment ns/e" {
		t.Errorf("got %s and warnings %q", names(set), set.Warnings)
	}
}

func TestResourcesComeAfterThoseTheyReferTo(t *testing.T) {
	indented := strings.ReplaceAll(environment, "\n", "\n  ")
	for text, want := range map[string]string{
		route + "---\n" + environment:                      "environment ns/e, route own/r",
		"kind: List\nitems:\n- " + route + "- " + indented: "environment ns/e, route own/r",
		`{"items": []}`: "",
		"":              "",
	} {
		if set, err := read(text); err != nil || names(set) != want {
			t.Errorf("%q: got %q, %v; want %q", text, names(set), err, want)
		}
	}
}

func TestADirectoryIsReadWholeAndEveryErrorReported(t *testing.T) {
	dir := stoketest.Dir(t, map[string]string{
		"a.yaml": "- a", "b.yml": route, "deep/c.YAML": environment, "deep/d.json": "\n{}",
		"README.md": "@", ".hidden.yaml": "@", ".git/a.yaml": "@", "node_modules/a/package.json": "@",
	})
	set := &manifest.Set{Namespace: "ns"}
	err := set.ReadPath(dir)
	want := filepath.Join(dir, "a.yaml") + ":1: a resource must be a mapping, with a kind, metadata and a spec\n" +
		filepath.Join(dir, "deep", "d.json") + ":2: the resource has no kind"
	if err == nil || err.Error() != want || names(set) != "environment ns/e, route own/r" {
		t.Errorf("got %s and %v", names(set), err)
	}
}

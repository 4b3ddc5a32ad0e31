//go:build !cluster

package test

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/spf13/cobra"

	"github.com/stokefn/stoke/internal/cli"
	"github.com/stokefn/stoke/internal/cli/clitest"
	"github.com/stokefn/stoke/internal/stoketest"
)

// onlyParsed says which commands of the docs are not run, and why. A rule is for
// one page or for all, and its pattern is a regular expression. `go test -v` lists each line.
var onlyParsed = []struct{ page, pattern, why string }{
	{"cli", ``, "the examples of help stand alone, and name things that do not exist"},
	{"kubernetes", ``, "it needs a cluster"},
	{"", `^(helm|kubectl) |--kube-context|--from-fission`, "it needs a cluster"},
	{"", `^stoke (serve|console)\b|stoke dev |--follow`, "it does not end; the page has a server already"},
	{"", `^(make|go install) `, "it builds or tests the repository"},
	{"", `^sudo |> /etc/`, "it changes the machine"},
	{"install", `SHA256SUMS|stoke-VERSION`, "it needs a release archive"},
	{"go", `hello\.so`, "the standard library would be compiled again, for plugins"},
	{"logs", `^export STOKE_LOG_STORE`, "it needs InfluxDB"},
	{"queues", `--mqtype kafka`, "it needs a broker"},
	{"releases", `--canary|canary follow`, "its steps take minutes"},
	{"security", `^stoke login https|--server prod`, "it needs another machine, with TLS"},
	{"", `example\.com`, "it names a host that does not exist"},
}

// docOutputs are the comments in each page that show what their command prints.
var docOutputs = map[string][]string{
	"README":       {"http://127.0.0.1:8888/greet"},
	"api":          {"pong"},
	"binary":       {"HELLO"},
	"environments": {"HELLO"},
	"functions":    {"http://127.0.0.1:8888/hello", "Hi"},
	"node":         {`{"greeting":"Hello, Ada"}`, `{"id":"7","list":"/shop/items"}`},
	"queues":       {"shipped 7"},
	"secrets":      {"store"},
	"watches":      {"ADDED colours"},
}

var (
	// awaitsEvent matches the commands that show what an event has done, which takes a moment.
	awaitsEvent = regexp.MustCompile(`^stoke (topic peek|fn log) `)
	// definition matches a statement that later ones build on.
	definition = regexp.MustCompile(`^(export )?\w+(=|\(\) )`)
	// namedFile matches a block of code whose first line says what to save it as.
	namedFile = regexp.MustCompile(`^(?://|#) ([\w/]+\.\w+)`)
	hereDoc   = regexp.MustCompile(`<<'?(\w+)'?\n`)
	comment   = regexp.MustCompile(`  # (.*)$`)
)

// TestDocsCommandsRun follows each page from top to bottom, with a server and a directory of its own.
//
// The directory has the examples, each block of code that names its file, and the files in
// testdata/docs/PAGE.txtar. That archive's comment is a script for what the page takes as given.
func TestDocsCommandsRun(t *testing.T) {
	t.Parallel()
	for _, path := range docPages(t) {
		page := strings.TrimSuffix(filepath.Base(path), ".md")
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			files := map[string]string{}
			var all []string
			for _, block := range fencedBlock.FindAllStringSubmatch(readFile(t, path), -1) {
				if block[1] == "sh" {
					all = append(all, statements(t, block[2])...)
				} else if name := namedFile.FindStringSubmatch(block[2]); name != nil {
					files[name[1]] = block[2]
				}
			}
			if run := parseAndChoose(t, page, all); len(run) > 0 {
				arrive(t, page, files).follow(run, docOutputs[page])
			}
		})
	}
}

// statements splits a script at the ends of lines that are not escaped, quoted or in a here-document.
func statements(t *testing.T, script string) (all []string) {
	var text string
	for line := range strings.Lines(script) {
		text += line
		open := strings.HasSuffix(text, "\\\n") || strings.Count(comment.ReplaceAllString(strings.TrimSpace(text), ""), "'")%2 == 1
		if end := hereDoc.FindStringSubmatch(text); end != nil {
			open = line != end[1]+"\n"
		}
		if text[0] == '#' || text == "\n" {
			text = ""
		} else if !open {
			all, text = append(all, strings.TrimSpace(text)), ""
		}
	}
	if text != "" {
		t.Fatalf("%q does not end", text)
	}
	return all
}

// parseAndChoose checks every statement against the command tree, and returns those that can be run.
func parseAndChoose(t *testing.T, page string, all []string) []string {
	for _, statement := range all {
		for _, args := range clitest.Calls(statement) {
			if _, err := clitest.Parse(cli.Tree(), args); err != nil {
				t.Errorf("%s: %v", statement, err)
			}
		}
	}
	for _, rule := range onlyParsed {
		if rule.page != "" && rule.page != page {
			continue
		}
		pattern, before := regexp.MustCompile(rule.pattern), len(all)
		all = slices.DeleteFunc(all, func(statement string) bool {
			matches := pattern.MatchString(statement)
			if matches {
				t.Logf("only parsed, as %s: %s", rule.why, statement)
			}
			return matches
		})
		if rule.page != "" && len(all) == before {
			t.Errorf("nothing in the page matches %q", rule.pattern)
		}
	}
	return all
}

// A newcomer is someone at a shell, beside a server.
type newcomer struct {
	t      *testing.T
	server *stoketest.Server
	dir    string
	// defined are the variables and functions so far, since each statement has a new shell.
	defined string
}

func arrive(t *testing.T, page string, files map[string]string) *newcomer {
	stoketest.Need(t, stoketest.Node, stoketest.Flask, stoketest.Bash, stoketest.Curl, stoketest.JQ)
	given, err := txtar.ParseFile("testdata/docs/" + page + ".txtar")
	if errors.Is(err, fs.ErrNotExist) {
		given, err = &txtar.Archive{}, nil
	}
	stoketest.Must(t, err)
	for _, file := range given.Files {
		files[file.Name] = string(file.Data)
	}
	r := &newcomer{t: t, dir: stoketest.Dir(t, files), defined: "set -eo pipefail\n" + `curl() { command curl --fail --silent --show-error "$@"; }` + "\n"}
	stoketest.Must(t, os.CopyFS(filepath.Join(r.dir, "examples"), os.DirFS("../examples")))
	if page == "node" { // in place of a package.json, whose build would need a registry
		stoketest.NeedNodeLibrary(t, filepath.Join(r.dir, "shop"), "express", "express")
	}
	r.server = stoketest.Setup{Flags: []string{"--cache-dir=" + filledGoCache(t)}, Env: []string{"npm_config_offline=true"}}.Start(t)
	r.run(string(given.Comment))
	return r
}

// follow runs statements in order. Each must succeed, and print its comment if that is one of the outputs.
func (r *newcomer) follow(statements, outputs []string) {
	for _, statement := range statements {
		var want string
		if said := comment.FindStringSubmatch(statement); said != nil && slices.Contains(outputs, said[1]) {
			want = r.localize(said[1])
			outputs = slices.DeleteFunc(slices.Clone(outputs), func(output string) bool { return output == said[1] })
		}
		switch {
		case definition.MatchString(statement):
			r.defined += statement + "\n"
		case awaitsEvent.MatchString(statement):
			stoketest.Eventually(r.t, statement, func() bool { return strings.Contains(r.run(statement), want) })
		default:
			stoketest.Contains(r.t, r.run(statement), want)
		}
	}
	if len(outputs) > 0 {
		r.t.Errorf("no command that was run has the comments %q", outputs)
	}
}

// localize puts this server, and a dead letter of it, in place of the docs' own.
func (r *newcomer) localize(text string) string {
	return strings.NewReplacer(
		"http://127.0.0.1:8888", r.server.Router,
		"dlq show ID", `dlq show "$(stoke fn dlq list -o json | jq -r '.items[0].id')"`,
	).Replace(text)
}

func (r *newcomer) run(script string) string {
	r.t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(r.t.Context(), "bash", "-c", r.defined+r.localize(script))
	cmd.Dir, cmd.Env, cmd.Stderr = r.dir, r.server.Environment(), &stderr
	cmd.Env = append(cmd.Env, "KUBECONFIG="+os.DevNull, "npm_config_offline=true", "no_proxy=127.0.0.1")
	out, err := cmd.Output()
	if err != nil {
		r.t.Fatalf("%s\n%v:\n%s%s", script, err, out, &stderr)
	}
	return string(out)
}

// TestDocsNameCommandsAndFlagsThatExist reads the code within sentences and tables, which has placeholders and is not run.
func TestDocsNameCommandsAndFlagsThatExist(t *testing.T) {
	t.Parallel()
	root := cli.Tree()
	for _, page := range docPages(t) {
		for _, code := range inlineCode.FindAllStringSubmatch(prose(t, page), -1) {
			for _, args := range clitest.Calls(code[1]) {
				cmd, rest, err := root.Find(args)
				stoketest.Must(t, err)
				if wrong := slices.IndexFunc(rest, func(arg string) bool { return !takes(cmd, arg) }); wrong >= 0 {
					t.Errorf("%s: %s: %s has no %s", page, code[0], cmd.CommandPath(), rest[wrong])
				}
			}
		}
	}
}

func takes(cmd *cobra.Command, arg string) bool {
	flag, isFlag := strings.CutPrefix(arg, "--")
	if !isFlag {
		return !cmd.HasSubCommands()
	}
	flag, _, _ = strings.Cut(flag, "=")
	return flag == "help" || cmd.Flag(flag) != nil
}

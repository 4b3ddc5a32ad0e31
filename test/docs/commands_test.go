//go:build !cluster

package docs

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
	"github.com/stokefn/stoke/test/harness"
)

// onlyParsed lists the commands in the docs that are parsed but not run, with the reason for each.
// A rule with an empty page applies to every page. pattern is a regular expression. `go test -v` lists each matching command.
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
	{"own-domain", `^stoke login https|--server prod`, "it needs another machine"},
	{"own-domain", `^export STOKE_DATA_DIR`, "the page has a server already"},
	{"", `example\.com`, "it names a host that does not exist"},
}

// docOutputs lists, for each page, the trailing comments that show a command's output. The test checks those outputs.
var docOutputs = map[string][]string{
	"README":        {"http://127.0.0.1:8888/greet"},
	"api":           {"pong"},
	"binary":        {"HELLO"},
	"environments":  {"HELLO"},
	"existing-apps": {"Hello from /cart", "Welcome from /cart", "Welcome from /orders"},
	"lambda":        {`{"id":"7","table":"orders"}`, "Hello, Ada"},
	"order-process": {`"status":"shipped"`, `"tracking"`, `{"status":"refunded","reason":"OutOfStock"}`, `{"id":"order-`},
	"postgresql":    {`{"item":"tea"}`},
	"what-runs":     {"Hello world!", "<h1>Home</h1>"},
	"functions":     {"http://127.0.0.1:8888/hello", "Hi"},
	"node":          {`{"greeting":"Hello, Ada"}`, "/items/7", `{"id":"7","list":"/shop/items"}`},
	"projects":      {`{"message":"Hello, world!"}`, "shipping tea", `{"message":"Welcome, world!"}`},
	"python":        {`{"hits":1}`},
	"queues":        {"shipped 7"},
	"secrets":       {"store"},
	"volumes":       {"visit 1", "visit 2", "visit 3"},
	"state":         {`{"visits":1}`, `{"visits":2}`, `{"visits":101}`, "session/ada", "101 visits", `{"visits":102}`},
	"watches":       {"ADDED colours"},
}

var (
	// awaitsEvent matches commands that show the effect of an event. They are retried, because the event takes time to arrive.
	awaitsEvent = regexp.MustCompile(`^stoke (topic peek|fn log) `)
	// definition matches the definition of a shell variable or function, which later statements may use.
	definition = regexp.MustCompile(`^(export )?\w+(=|\(\) )`)
	// namedFile matches a code block whose first line is a comment with a file name.
	namedFile = regexp.MustCompile(`^(?://|#) ([\w/]+\.\w+)`)
	hereDoc   = regexp.MustCompile(`<<'?(\w+)'?\n`)
	comment   = regexp.MustCompile(`  # (.*)$`)
)

// TestDocsCommandsRun runs each page's commands from top to bottom, with a new server and a new directory for each page.
//
// The directory holds the examples, each code block that names its file, and the files in testdata/PAGE.txtar.
// That archive's comment is a script that sets up whatever else the page assumes.
func TestDocsCommandsRun(t *testing.T) {
	t.Parallel()
	for _, path := range docPages(t) {
		page := strings.TrimSuffix(filepath.Base(path), ".md")
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			files := map[string]string{}
			var all []string
			for _, block := range fencedBlock.FindAllStringSubmatch(harness.ReadFile(t, path), -1) {
				if block[1] == "sh" {
					all = append(all, splitStatements(t, block[2])...)
				} else if name := namedFile.FindStringSubmatch(block[2]); name != nil {
					files[name[1]] = block[2]
				}
			}
			if page == ownDomainPage {
				all = withTestDomain(all)
			}
			run := parseAndSelectRunnable(t, page, all)
			if len(run) == 0 {
				return
			}
			if page == ownDomainPage {
				checkOwnDomainGuide(t, files, run)
				return
			}
			session := newShellSession(t, page, files, stoketest.Setup{})
			if page == "postgresql" {
				checkPostgreSQLGuide(session, run)
				return
			}
			session.runStatements(run, docOutputs[page])
		})
	}
}

// splitStatements splits a shell script into statements, and drops blank lines and comment lines.
// A newline ends a statement unless the newline is escaped, in single quotes or in a here-document.
func splitStatements(t *testing.T, script string) (all []string) {
	var text string
	for line := range strings.Lines(script) {
		text += line
		uncommented := comment.ReplaceAllString(strings.TrimSpace(text), "")
		isInQuotes := strings.Count(uncommented, "'")%2 == 1
		continues := strings.HasSuffix(text, "\\\n") || isInQuotes
		if end := hereDoc.FindStringSubmatch(text); end != nil {
			continues = line != end[1]+"\n"
		}
		if text[0] == '#' || text == "\n" {
			text = ""
			continue
		}
		if !continues {
			all = append(all, strings.TrimSpace(text))
			text = ""
		}
	}
	if text != "" {
		t.Fatalf("%q does not end", text)
	}
	return all
}

// parseAndSelectRunnable checks that every stoke command in the statements parses.
// It returns the statements that no rule in onlyParsed excludes.
func parseAndSelectRunnable(t *testing.T, page string, all []string) []string {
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
		pattern := regexp.MustCompile(rule.pattern)
		before := len(all)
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

// A shellSession runs a page's statements in a directory, against a server, as a reader of the page would.
type shellSession struct {
	t      *testing.T
	server *stoketest.Server
	dir    string
	// defined holds the variable and function definitions so far. Each statement runs in a new shell, which replays them first.
	defined string
}

func newShellSession(t *testing.T, page string, files map[string]string, setup stoketest.Setup) *shellSession {
	stoketest.Need(t, stoketest.Node, stoketest.Flask, stoketest.Bash, stoketest.Curl, stoketest.JQ)
	given, err := txtar.ParseFile("testdata/" + page + ".txtar")
	if errors.Is(err, fs.ErrNotExist) {
		given, err = &txtar.Archive{}, nil
	}
	stoketest.Must(t, err)
	for _, file := range given.Files {
		files[file.Name] = string(file.Data)
	}
	session := &shellSession{
		t:       t,
		dir:     stoketest.Dir(t, files),
		defined: "set -eo pipefail\n" + `curl() { command curl --fail --silent --show-error "$@"; }` + "\n",
	}
	stoketest.Must(t, os.CopyFS(filepath.Join(session.dir, "examples"), os.DirFS("../../examples")))
	if page == "node" { // copy the library, because installing it from package.json would need a registry
		stoketest.NeedNodeLibrary(t, filepath.Join(session.dir, "shop"), "express", "express")
	}
	setup.Flags = append(setup.Flags, "--cache-dir="+harness.SharedCacheDir(t))
	setup.Env = append(setup.Env, "npm_config_offline=true")
	session.server = setup.Start(t)
	session.run(string(given.Comment))
	return session
}

// runStatements runs statements in order, and each must succeed.
// If a statement's trailing comment is listed in outputs, the statement must print that text.
func (sh *shellSession) runStatements(statements, outputs []string) {
	for _, statement := range statements {
		var want string
		if match := comment.FindStringSubmatch(statement); match != nil && slices.Contains(outputs, match[1]) {
			want = sh.localize(match[1])
			outputs = slices.DeleteFunc(slices.Clone(outputs), func(output string) bool { return output == match[1] })
		}
		switch {
		case definition.MatchString(statement):
			sh.defined += statement + "\n"
		case awaitsEvent.MatchString(statement):
			stoketest.Eventually(sh.t, statement, func() bool { return strings.Contains(sh.run(statement), want) })
		default:
			stoketest.Contains(sh.t, sh.run(statement), want)
		}
	}
	if len(outputs) > 0 {
		sh.t.Errorf("no command that was run has the comments %q", outputs)
	}
}

// localize replaces the docs' example router address and dead letter ID with real ones from this server.
func (sh *shellSession) localize(text string) string {
	return strings.NewReplacer(
		"http://127.0.0.1:8888", sh.server.Router,
		"dlq show ID", `dlq show "$(stoke fn dlq list -o json | jq -r '.items[0].id')"`,
	).Replace(text)
}

func (sh *shellSession) run(script string) string {
	sh.t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(sh.t.Context(), "bash", "-c", sh.defined+sh.localize(script))
	cmd.Dir = sh.dir
	cmd.Env = sh.server.Environment()
	cmd.Stderr = &stderr
	cmd.Env = append(cmd.Env, "KUBECONFIG="+os.DevNull, "npm_config_offline=true", "no_proxy=127.0.0.1")
	out, err := cmd.Output()
	if err != nil {
		sh.t.Fatalf("%s\n%v:\n%s%s", script, err, out, &stderr)
	}
	return string(out)
}

// TestDocsNameCommandsAndFlagsThatExist checks the inline code in sentences and tables. That code has placeholders, so it cannot be run.
func TestDocsNameCommandsAndFlagsThatExist(t *testing.T) {
	t.Parallel()
	root := cli.Tree()
	for _, page := range docPages(t) {
		for _, code := range inlineCode.FindAllStringSubmatch(readProse(t, page), -1) {
			for _, args := range clitest.Calls(code[1]) {
				cmd, rest, err := root.Find(args)
				stoketest.Must(t, err)
				if wrong := slices.IndexFunc(rest, func(arg string) bool { return !acceptsArg(cmd, arg) }); wrong >= 0 {
					t.Errorf("%s: %s: %s has no %s", page, code[0], cmd.CommandPath(), rest[wrong])
				}
			}
		}
	}
}

// acceptsArg reports whether cmd accepts arg. A long flag must exist. Any other argument is accepted only if cmd has no subcommands.
func acceptsArg(cmd *cobra.Command, arg string) bool {
	flag, isFlag := strings.CutPrefix(arg, "--")
	if !isFlag {
		return !cmd.HasSubCommands()
	}
	flag, _, _ = strings.Cut(flag, "=")
	return flag == "help" || cmd.Flag(flag) != nil
}

package launch

import (
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/compute/codebase"
	"github.com/stokefn/stoke/internal/stoketest"
)

type files = map[string]string

// A choiceCase is code with flags. want is the summary of the choice, or the start of the error.
type choiceCase struct {
	name  string
	files files
	flags Flags
	want  string
}

// summary returns a choice as "WHAT: REASON". WHAT is a command, a directory of static files, or the files with their export.
func summary(choice *Choice) string {
	what := strings.Join(choice.Files, " ")
	switch {
	case choice.Command != "":
		what = "$ " + choice.Command
	case choice.Static != "":
		what = "static " + choice.Static
	case choice.Export != "":
		what += " " + choice.Export
	}
	if choice.IsMain {
		what += " as main"
	}
	return what + ": " + choice.Reason
}

func checkChoices(t *testing.T, runtime string, cases []choiceCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			choice, err := Choose(runtime, stoketest.Dir(t, c.files), "", c.flags)
			if err == nil {
				stoketest.Equal(t, "the choice", summary(choice), c.want)
			} else if !strings.HasPrefix(err.Error(), c.want) {
				t.Errorf("got the error %q, want %q", err, c.want)
			}
		})
	}
}

func TestTheOrderOfRules(t *testing.T) {
	project := files{"Procfile": "web: node a.js", "package.json": `{"main": "c.js", "scripts": {"start": "node b.js"}}`, "a.js": "", "b.js": "", "c.js": "", "index.js": ""}
	checkChoices(t, "node", []choiceCase{
		{"--static", project, Flags{Static: "."}, "static .: from --static"},
		{"--command", project, Flags{Command: "node c.js"}, "$ node c.js: from --command"},
		{"--entrypoint", project, Flags{Entry: "c.run"}, "c.js run: from --entrypoint"},
		{"the Procfile", project, Flags{}, "a.js as main: from the Procfile"},
		{"--style asks for a handler, and so skips start commands", project, Flags{Style: "fetch"}, "c.js: from main in package.json"},
		{"the start script", files{"package.json": project["package.json"], "b.js": "", "c.js": ""}, Flags{}, "b.js as main: from the start script in package.json"},
		{"main", files{"package.json": `{"main": "c"}`, "c.js": "", "index.js": ""}, Flags{}, "c.js: from main in package.json"},
		{"a main that does not exist", files{"package.json": `{"main": "index.js"}`, "server.js": "", "db.js": ""}, Flags{}, "server.js: chosen by file name"},
	})
}

func TestNodeStartCommands(t *testing.T) {
	const reason = ": from the start script in package.json"
	var cases []choiceCase
	for scripts, want := range map[string]string{
		`"start": "node web"`:                                   "web.js as main",
		`"start": "NODE_ENV=production nodemon ./web.js"`:       "web.js as main",
		`"start": "node ./bin/www"`:                             "bin/www as main",
		`"start": "npm run serve", "serve": "node web.js"`:      "web.js as main",
		`"start": "npm run build && node web.js", "build": "x"`: "web.js as main",
		`"start": "node web.js", "prestart": "node migrate.js"`: "$ node migrate.js && node web.js",
		`"start": "node -r dotenv/config web.js"`:               "$ node -r dotenv/config web.js",
		`"start": "node web.js --verbose"`:                      "$ node web.js --verbose",
		`"start": "A=$B node web.js"`:                           "$ A=$B node web.js",
		`"start": "node forks.js"`:                              "$ node forks.js",
		`"start": "nest start", "start:prod": "node web"`:       "web.js as main",
		`"start": "tsx uncompiled.ts"`:                          "$ tsx uncompiled.ts",
		`"start": "next start"`:                                 "$ next start",
		`"start": "npm start"`:                                  "$ npm start",
	} {
		project := files{"package.json": `{"scripts": {` + scripts + `}}`, "web.js": "", "uncompiled.ts": "", "bin/www": "", "forks.js": "require('node:cluster')"}
		cases = append(cases, choiceCase{scripts, project, Flags{}, want + reason})
	}
	checkChoices(t, "node", cases)
}

func TestNodeFileNames(t *testing.T) {
	checkChoices(t, "node", []choiceCase{
		{"index", files{"index.mjs": "", "server.js": ""}, Flags{}, "index.mjs: chosen by file name"},
		{"the only script", files{"cart.js": "", "eslint.config.js": "", "cart.test.js": ""}, Flags{}, "cart.js: chosen by file name"},
		{"a build's output", files{"dist/index.js": "", "src/index.js": ""}, Flags{}, "dist/index.js: chosen by file name"},
		{"a guarded server", files{"server.js": "if (require.main === module) app.listen(1)"}, Flags{}, "server.js as main: chosen by file name"},
		{"two conventional names", files{"app.js": "", "server.js": ""}, Flags{}, "cannot tell which of these to run: app.js, server.js;"},
		{"two other names", files{"b.js": "", "a.js": ""}, Flags{}, "cannot tell which of these to run: a.js, b.js;"},
		{"nothing", files{"README.md": ""}, Flags{}, "cannot find anything to run"},
		{"an entry point outside the code", files{"a.js": ""}, Flags{Entry: "../001/../../a.js"}, "the entry point"},
		{"TypeScript that was not built", files{"index.ts": ""}, Flags{}, "index.ts is TypeScript, and no build has compiled it"},
		{"a broken package.json", files{"package.json": "{\n,", "index.js": ""}, Flags{}, "package.json"},
	})
}

func TestPythonChoices(t *testing.T) {
	checkChoices(t, "python", []choiceCase{
		{"an entry point", files{"main.py": ""}, Flags{Entry: "shop/web:create()"}, "shop.web create(): from --entrypoint"},
		{"a Procfile", files{"PROCFILE": "# note\nWeb:  python run.py \n", "main.py": ""}, Flags{}, "$ python run.py: from the Procfile"},
		{"a Procfile with no colon", files{"Procfile": "\nweb python run.py", "main.py": ""}, Flags{}, "Procfile:2: a line must be"},
		{"a tool's run command", files{"Procfile": "web: uv run --frozen run.py"}, Flags{}, "$ python run.py: from the Procfile"},
		{"wsgi.py may wrap app.py's app", files{"app.py": "", "wsgi.py": ""}, Flags{}, "wsgi app: chosen by file name"},
		{"Django", files{"manage.py": "", "shop/wsgi.py": "", "shop/asgi.py": "", "shop/settings.py": ""}, Flags{}, "shop.wsgi: chosen by file name"},
		{"a src layout", files{"src/shop/main.py": ""}, Flags{}, "shop.main: chosen by file name"},
		{"an installed module", files{"cart.py": "", "six.py": "", "six-1.dist-info/RECORD": "six.py,,"}, Flags{}, "cart: chosen by file name"},
		{"several modules", files{"a.py": "", "b.py": ""}, Flags{}, "cannot tell which of these to run: a.py, b.py;"},
		{"a style of Node's", files{"main.py": ""}, Flags{Style: "fetch"}, "the python runtime has no --style fetch"},
	})
}

func TestGoChoices(t *testing.T) {
	built := func(programs string) files { return files{codebase.RecordFile: `{"programs": [` + programs + `]}`} }
	const api, admin = `{"name": "api", "package": "cmd/api", "runsMain": true}`, `{"name": "admin", "package": "cmd/admin", "runsMain": true}`
	const handler = `{"name": "f", "package": "."}`
	checkChoices(t, "go", []choiceCase{
		{"one program", built(api), Flags{}, ".stoke/bin/api as main: the only main package"},
		{"several programs", built(api + "," + admin), Flags{}, "cannot tell which of these to run: cmd/admin, cmd/api;"},
		{"a package", built(api + "," + admin), Flags{Entry: "./cmd/admin"}, ".stoke/bin/admin as main: from --entrypoint"},
		{"a missing package", built(api), Flags{Entry: "cmd/absent"}, "the code has no main package cmd/absent"},
		{"a handler of a program", built(api), Flags{Entry: "Routes"}, ".stoke/bin/api Routes: from --entrypoint"},
		{"a handler", built(handler), Flags{}, ".stoke/bin/f: no func main uses it"},
		{"main in place of the handler", built(handler), Flags{Entry: "main"}, ".stoke/bin/f as main: from --entrypoint"},
		{"the top program comes first", built(handler + "," + api), Flags{}, ".stoke/bin/f: no func main uses it"},
		{"go run of a file", built(handler + "," + api), Flags{Command: "go run cmd/api/main.go"}, "$ api: from --command"},
		{"go run of a package that was not built", built(handler), Flags{Command: "go run ./cmd/api"}, "$ go run ./cmd/api: from --command"},
		{"a command that expects the executable elsewhere", built(api), Flags{Command: "A=1 bin/api -v"}, "$ A=1 api -v: from --command"},
	})
}

func TestBinaryAndStaticChoices(t *testing.T) {
	checkChoices(t, "binary", []choiceCase{
		{"main.sh", files{"main.sh": "", "a.sh": ""}, Flags{}, "main.sh: chosen by file name"},
		{"several scripts", files{"a.sh": "", "b.sh": ""}, Flags{}, "cannot tell which of these to run: a.sh, b.sh;"},
		{"a website", files{"index.html": "", "style.css": ""}, Flags{}, "static .: there is an index.html, and only files for browsers"},
		{"a page with a server's source below it", files{"index.html": "", "api/hello.js": ""}, Flags{}, "cannot find anything to run"},
		{"a page beside settings", files{"index.html": "", "credentials.json": ""}, Flags{}, "cannot find anything to run"},
		{"a page beside a script", files{"index.html": "", "run.sh": ""}, Flags{}, "run.sh: chosen by file name"},
		{"a missing directory", files{"index.html": ""}, Flags{Static: "dist"}, "the code has no directory dist"},
		{"a missing fallback", files{"dist/a.html": ""}, Flags{Static: "dist", Fallback: "index.html"}, "the code has no file dist/index.html"},
	})
}

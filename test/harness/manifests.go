package harness

import (
	"fmt"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// Manifest returns a YAML document for a resource of one of Stoke's kinds.
func Manifest(kind, name, spec string) string {
	return fmt.Sprintf("---\napiVersion: fission.io/v1\nkind: %s\nmetadata: {name: %s}\nspec: {%s}\n", kind, name, spec)
}

// ServiceYAML returns a YAML document for a Kubernetes Service that has the label team.
func ServiceYAML(name, team string) string {
	return "---\n{apiVersion: v1, kind: Service, metadata: {name: " + name + ", labels: {team: " + team + "}}, spec: {type: ExternalName, externalName: example.invalid}}\n"
}

// CustomEnvironment returns the YAML of an environment whose runtime is a small Node program, for a server on one machine.
// Like Fission's runtimes, the program loads code on every specialize request, not only on the first.
// It responds with the text of the loaded code and the value of $FLAVOUR. The JavaScript in prelude runs before it listens.
func CustomEnvironment(t *testing.T, name string, version int, prelude string) string {
	program := stoketest.File(t, "runtime.js", prelude+`
		const fs = require('fs');
		let code;
		require('http').createServer(async (request, response) => {
			let body = '';
			for await (const chunk of request) body += chunk;
			if (/specialize/i.test(decodeURIComponent(request.url))) {
				code = fs.readFileSync(body ? JSON.parse(body).filepath : process.env.STOKE_USERFUNC + '/user');
			}
			response.end(code + ' ' + process.env.FLAVOUR);
		}).listen(process.argv[2], '127.0.0.1');`)
	return fmt.Sprintf(`{kind: Environment, metadata: {name: %s}, spec: {version: %d, poolsize: 1, runtime: {container: {command: [node, %q], args: ["$(PORT)"], workingDir: %q}}}}`,
		name, version, program, t.TempDir())
}

// LeapDayCron is a schedule that fires only at the start of 29 February, for a timer that must not fire during a test.
const LeapDayCron = "0 0 29 2 *"

package runtimes

import (
	"net/http"
	"strings"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// backgroundFunctions answer at once. Their background work fetches the URL in the Gate header, logs a line, and then fails.
var backgroundFunctions = map[string]string{
	"node.js": `module.exports = async ({ request }) => {
  Stoke.waitUntil(fetch(request.headers.gate).then(() => { console.log('work ended'); throw new Error('late failure'); }));
  return 'accepted';
};`,
	"python.py": `import flask, stoke, urllib.request
def main():
    gate = flask.request.headers['Gate']
    def work():
        urllib.request.urlopen(gate).close()
        print('work ended')
        raise ValueError('late failure')
    stoke.wait_until(work)
    return 'accepted'
`,
}

func TestWorkThatOutlastsItsResponseIsFinished(t *testing.T) {
	stoke := harness.StartFlask(t)
	for file, code := range backgroundFunctions {
		name, _, _ := strings.Cut(file, ".")
		t.Run(name, func(t *testing.T) {
			stoke.Run(sourceFiles{file: code}.deployArgs(t, name, "--idletimeout=1", "--suspend=0")...)
			gate := stoke.NewGate(t)
			stoke.Get("/"+name, "Gate: "+gate.URL).Expect(t, http.StatusOK, "accepted")
			gate.Await(1)
			stoketest.Eventually(t, "the idle instance is being stopped", func() bool {
				instances := stoke.Instances(name)
				return len(instances) == 0 || instances[0].State == v1.InstanceRetiring
			})
			gate.Open()
			log := functionChecker{stoke, name}.awaitLog(t, "work ended", "late failure")
			if strings.Contains(log, "unfinished work") {
				t.Errorf("the instance got SIGTERM before its work had ended:\n%s", log)
			}
		})
	}
}

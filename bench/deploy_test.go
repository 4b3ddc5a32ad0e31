package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stokefn/stoke/internal/stoketest"
)

// BenchmarkDeploy times stoke deploy with one file, for a new function and for new code. The baseline is another build of Stoke.
func BenchmarkDeploy(b *testing.B) {
	stoketest.Need(b, node.needs...)
	baseline := os.Getenv("STOKE_BENCH_BASELINE")
	if baseline == "" {
		b.Skip("set $STOKE_BENCH_BASELINE to the stoke executable of the release to compare with")
	}
	current := stoketest.Setup{Firewalled: true}.Start(b)
	earlier := stoketest.Setup{Firewalled: true, Program: baseline}.Start(b)

	for _, action := range []string{"create", "update"} {
		times := map[*stoketest.Server][]time.Duration{}
		for i := range 30 {
			file := stoketest.File(b, fmt.Sprint("f", i, ".js"), node.hello(fmt.Sprint(action, i)))
			for _, stoke := range []*stoketest.Server{current, earlier} {
				times[stoke] = append(times[stoke], timeAfterPause(b, stoke.Command("deploy", file).Run))
				stoke.AwaitWarm(node.name, 3)
			}
		}
		took := percentileMS(times[current], 50)
		baselineTook := percentileMS(times[earlier], 50)
		reportMetrics(b, took, action+"-ms", baselineTook, "baseline-"+action+"-ms")
		reportAtMost(b, 1.5, took/baselineTook, action+"/baseline")
	}
}

// BenchmarkSpecApply compares applying 3,000 functions and routes with applying 300. It applies each directory twice:
// to an empty server, which loads every function, and then with nothing to change.
func BenchmarkSpecApply(b *testing.B) {
	const few, many = 300, 3000
	stoketest.Need(b, python.needs...)
	seconds := map[string][]float64{}
	for _, functions := range []int{few, many} {
		stoke := stoketest.Start(b)
		specs := writeSpecs(b, functions)
		for _, run := range []string{"first", "again"} {
			cmd := stoke.Command("spec", "apply", "--specdir", specs, "--timeout=20m")
			took := timeAfterPause(b, cmd.Run)
			cpuTime := cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
			seconds[run] = append(seconds[run], took.Seconds())
			seconds[run+"-cli-cpu"] = append(seconds[run+"-cli-cpu"], cpuTime.Seconds())
			stoketest.Eventually(b, "the instances have stopped", func() bool { return len(stoke.Instances("")) <= 3 })
		}
		stoke.Stop()
	}
	for figure, values := range seconds {
		reportMetrics(b, values[0], "few-"+figure+"-s", values[1], figure+"-s")
		reportAtMost(b, 1.2*many/few, values[1]/values[0], figure+"/few")
	}
}

// writeSpecs writes a spec directory in which each function has a route, and a package made from a file. It returns the directory.
func writeSpecs(b *testing.B, functions int) string {
	const spec = `kind: ArchiveUploadSpec
name: NAME
include: [NAME.py]
---
kind: Package
metadata: {name: NAME}
spec: {environment: {name: python}, deployment: {url: "archive://NAME"}}
---
kind: Function
metadata: {name: NAME}
spec: {environment: {name: python}, package: {packageref: {name: NAME}}, idletimeout: 1}
---
kind: HTTPTrigger
metadata: {name: NAME}
spec: {relativeurl: /NAME, functionref: {name: NAME}}
`
	files := map[string]string{"specs/config.yaml": "kind: DeploymentConfig\nname: bench\nuid: bench\n"}
	for i := range functions {
		name := fmt.Sprint("f", i)
		files[name+".py"] = python.hello(name)
		files["specs/"+name+".yaml"] = strings.ReplaceAll(spec, "NAME", name)
	}
	return filepath.Join(stoketest.Dir(b, files), "specs")
}

//go:build cluster && disposable

package test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// The disposable_ files break, change and remove the installation, its nodes and
// its API server. They run inside a cluster that is made to be thrown away.

const chart = "../deploy/chart"

var helm = stoketest.NewRequirement("Helm", "see https://helm.sh", "helm", "version")

// An installation is a cluster whose release is put back when the test ends.
type installation struct {
	*stoketest.Cluster
	t      *testing.T
	values string // a file with those that it had
}

// skipIfShort marks a test that takes over ten seconds. .ci/run skips such tests, and .ci/full runs them.
func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("too slow for -short; .ci/full runs it")
	}
}

func takeOver(t *testing.T) installation {
	t.Helper()
	stoketest.Need(t, helm)
	i := installation{Cluster: stoketest.OnCluster(t), t: t}
	if !i.Inside {
		t.Fatal("this test must run where it can reach the cluster's Services")
	}
	i.values = stoketest.File(t, "values.json", i.helm("get", "values", "stoke", "--output=json"))
	t.Cleanup(func() {
		if current, _ := i.tryHelm("get", "values", "stoke", "--output=json"); current != readFile(t, i.values) {
			i.upgrade()
		}
	})
	return i
}

func (i installation) tryHelm(args ...string) (output string, ok bool) {
	out, err := exec.Command("helm", append(args, "--namespace", i.Installation)...).CombinedOutput()
	return string(out), err == nil
}

func (i installation) helm(args ...string) string {
	i.t.Helper()
	output, ok := i.tryHelm(args...)
	if !ok {
		i.t.Fatalf("helm %v failed:\n%s", args, output)
	}
	return output
}

// upgrade installs the chart with the values that it had, and some settings.
func (i installation) upgrade(settings ...string) {
	i.t.Helper()
	i.helm(append([]string{"upgrade", "--install", "stoke", chart, "--values", i.values, "--wait", "--timeout=3m"}, settings...)...)
	i.awaitSettled()
}

// own runs kubectl in the installation's namespace.
func (i installation) own(args ...string) string {
	i.t.Helper()
	return i.Kubectl(append(args, "-n", i.Installation)...)
}

func (i installation) podsOf(role string) []string {
	return strings.Fields(i.own("get", "pods", "-l", "app.kubernetes.io/component="+role, "-o", "jsonpath={.items[*].metadata.name}"))
}

// awaitSettled waits until old pods have gone, and the routers are linked to the pool.
func (i installation) awaitSettled() {
	i.t.Helper()
	i.own("rollout", "status", "deployments", "--timeout=3m")
	i.own("rollout", "status", "daemonsets", "--timeout=3m")
	i.Reconnect()
	stoketest.Eventually(i.t, "the installation has settled", func() bool {
		report, _, _ := i.Try("check")
		return strings.Contains(report, "2 linked") && i.own("get", "pods", "-o", "jsonpath={..deletionTimestamp}") == ""
	})
}

// withoutControl stops the control pod for as long as during takes.
func (i installation) withoutControl(during func()) {
	i.t.Helper()
	i.own("scale", "deployment/stoke-control", "--replicas=0")
	defer i.awaitSettled()
	defer i.own("scale", "deployment/stoke-control", "--replicas=1")
	stoketest.Eventually(i.t, "the control pod has gone", func() bool { return len(i.podsOf("control")) == 0 })
	during()
}

// upset runs the program that a variable names, which does to the cluster what Kubernetes cannot be asked to.
func (i installation) upset(variable string, args ...string) {
	i.t.Helper()
	if out, err := exec.Command(os.Getenv(variable), args...).CombinedOutput(); err != nil {
		i.t.Fatalf("$%s: %v: %s", variable, err, out)
	}
}

func needUpset(t *testing.T, variable string) {
	t.Helper()
	stoketest.Need(t, stoketest.NewRequirement("a program in $"+variable, "see CONTRIBUTING.md", "test", "-x", os.Getenv(variable)))
}

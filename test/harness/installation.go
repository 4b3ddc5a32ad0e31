//go:build cluster && disposable

package harness

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// ChartDir is the path of the Helm chart, relative to a test package's directory.
const ChartDir = "../../deploy/chart"

var helm = stoketest.NewRequirement("Helm", "see https://helm.sh", "helm", "version")

// An Installation is a Helm release of Stoke that a disposable test may change, break or remove.
// Such tests run inside a cluster that will be thrown away.
type Installation struct {
	*stoketest.Cluster
	// ValuesFile holds the Helm values that the release had when the test began.
	ValuesFile string

	t *testing.T
}

// TakeOver returns the installation for a test to change or disrupt. The test must not be parallel.
// If the test changes the Helm values, they are restored when the test ends.
func TakeOver(t *testing.T) Installation {
	t.Helper()
	stoketest.Need(t, helm)
	taken := Installation{Cluster: stoketest.OnCluster(t), t: t}
	if !taken.CanReachPods {
		t.Fatal("this test must run where it can reach the cluster's Services")
	}
	taken.ValuesFile = stoketest.File(t, "values.json", taken.Helm("get", "values", "stoke", "--output=json"))
	t.Cleanup(func() {
		if current, _ := taken.TryHelm("get", "values", "stoke", "--output=json"); current != ReadFile(t, taken.ValuesFile) {
			taken.Upgrade()
		}
	})
	return taken
}

// TryHelm runs helm in the installation's namespace. It returns the output, and whether helm succeeded.
func (i Installation) TryHelm(args ...string) (output string, ok bool) {
	out, err := exec.Command("helm", append(args, "--namespace", i.Installation)...).CombinedOutput()
	return string(out), err == nil
}

// Helm is like [Installation.TryHelm], but ends the test if helm fails.
func (i Installation) Helm(args ...string) string {
	i.t.Helper()
	output, ok := i.TryHelm(args...)
	if !ok {
		i.t.Fatalf("helm %v failed:\n%s", args, output)
	}
	return output
}

// Upgrade installs or upgrades the chart with the release's original values and extra Helm flags.
// It returns when the installation has settled.
func (i Installation) Upgrade(settings ...string) {
	i.t.Helper()
	i.Helm(append([]string{"upgrade", "--install", "stoke", ChartDir, "--values", i.ValuesFile, "--wait", "--timeout=3m"}, settings...)...)
	i.AwaitSettled()
}

// KubectlInInstallation runs kubectl in the namespace of Stoke's own pods, and ends the test if kubectl fails.
func (i Installation) KubectlInInstallation(args ...string) string {
	i.t.Helper()
	return i.Kubectl(append(args, "-n", i.Installation)...)
}

// PodsOfRole returns the names of the pods that run a role, such as "router" or "control".
func (i Installation) PodsOfRole(role string) []string {
	return strings.Fields(i.KubectlInInstallation("get", "pods", "-l", "app.kubernetes.io/component="+role, "-o", "jsonpath={.items[*].metadata.name}"))
}

// AwaitSettled waits until rollouts have finished, old pods are gone, and both routers are linked to the pool.
func (i Installation) AwaitSettled() {
	i.t.Helper()
	i.KubectlInInstallation("rollout", "status", "deployments", "--timeout=3m")
	i.KubectlInInstallation("rollout", "status", "daemonsets", "--timeout=3m")
	i.Reconnect()
	stoketest.Eventually(i.t, "the installation has settled", func() bool {
		report, _, _ := i.Try("check")
		return strings.Contains(report, "2 linked") && i.KubectlInInstallation("get", "pods", "-o", "jsonpath={..deletionTimestamp}") == ""
	})
}

// WithoutControl stops the control pod, calls during, and then starts the control pod again.
func (i Installation) WithoutControl(during func()) {
	i.t.Helper()
	i.KubectlInInstallation("scale", "deployment/stoke-control", "--replicas=0")
	defer i.AwaitSettled()
	defer i.KubectlInInstallation("scale", "deployment/stoke-control", "--replicas=1")
	stoketest.Eventually(i.t, "the control pod has gone", func() bool { return len(i.PodsOfRole("control")) == 0 })
	during()
}

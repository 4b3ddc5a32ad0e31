//go:build cluster && disposable

package faults

import (
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestDisposableSoak(t *testing.T) {
	harness.SkipIfShort(t)
	cluster := harness.TakeOver(t)
	test := &soak{t: t, inbox: harness.NewInbox(t, cluster.OwnAddress())}
	test.platform.Store(new(*cluster.Platform))
	test.killInstance = func(in v1.Instance) {
		cluster.TryKubectl("", "delete", "pod", in.Name, "--grace-period=1") // the instance may have just exited
	}
	for _, role := range []string{"router", "control"} {
		test.serverKills = append(test.serverKills, func() {
			cluster.KubectlInInstallation("delete", "pod", cluster.PodsOfRole(role)[0], "--grace-period=1")
			cluster.AwaitSettled()
		})
	}
	test.awaitClean = func() {
		cluster.Kubectl("delete", "environments", "--all") // otherwise an idle builder pod would stay for a while
		stoketest.Eventually(t, "no pod is left", func() bool { return len(cluster.Pods("")) == 0 && len(cluster.InstanceNames("")) == 0 })
		cluster.AwaitKubectl("[]", "get", "functionversions,packages", "-o", "jsonpath={.items}")
	}
	test.run()
}

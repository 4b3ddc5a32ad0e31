//go:build cluster && disposable

package test

import (
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/stoketest"
)

func TestDisposableSoak(t *testing.T) {
	skipIfShort(t)
	i := takeOver(t)
	s := &soak{t: t, inbox: newInbox(t, i.OwnAddress())}
	s.platform.Store(new(*i.Platform))
	s.killInstance = func(in v1.Instance) {
		i.TryKubectl("", "delete", "pod", in.Name, "--grace-period=1") // it may have retired just now
	}
	for _, role := range []string{"router", "control"} {
		s.killOwn = append(s.killOwn, func() {
			i.own("delete", "pod", i.podsOf(role)[0], "--grace-period=1")
			i.awaitSettled()
		})
	}
	s.awaitClean = func() {
		i.Kubectl("delete", "environments", "--all") // or an idle builder would stay a while
		stoketest.Eventually(t, "no pod is left", func() bool { return len(i.Pods("")) == 0 && len(i.Names("")) == 0 })
		i.AwaitKubectl("[]", "get", "functionversions,packages", "-o", "jsonpath={.items}")
	}
	s.run()
}

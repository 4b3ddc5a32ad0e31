package pool_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/compute/pool/pooltest"
	"github.com/stokefn/stoke/internal/resource/store/storetest"
	"github.com/stokefn/stoke/internal/stoketest"
)

// suspendApp deploys a function with a load time and a memory use, and returns once the function's instance is suspended.
func (f *fixture) suspendApp(name string, loadTime time.Duration, memory int64) {
	f.driver.SetBehavior(pooltest.Behavior{LoadTime: loadTime, Memory: memory, CanSuspend: true})
	f.deployAndConnect(metav1.NamespaceDefault + "/" + name)
	storetest.Edit(f.t, f.store, name, func(fn *v1.Function) {
		fn.Spec.IdleTimeout = new(1)
		fn.Spec.Suspend = suspendsAfterASecond().Suspend
	})
	storetest.Release(f.t, f.store, name, name+"-v2")
	version := storetest.Get[*v1.FunctionVersion](f.t, f.store, name+"-v2")
	stoketest.Must(f.t, f.pool.Load(f.t.Context(), version))
	stoketest.Advance(5 * time.Second)
}

func (f *fixture) suspendedFunctions() (names []string) {
	for _, instance := range f.pool.Instances("") {
		if instance.State == v1.InstanceSuspended {
			names = append(names, instance.Function)
		}
	}
	return names
}

func TestSuspendedInstancesKeepToTheirShareByWhatTheyCostAndSave(t *testing.T) {
	options := pooltest.Options()
	options.MaxMemory = 12 * instanceMemory
	withOptions(t, options, func(t *testing.T, f *fixture) {
		f.suspendApp("slow", 900*time.Millisecond, instanceMemory)
		f.suspendApp("large", 900*time.Millisecond, 4*instanceMemory)
		f.suspendApp("quick", 30*time.Millisecond, instanceMemory)
		stoketest.Equal(t, "the functions in a full share", f.suspendedFunctions(), []string{"slow", "large", "quick"})
		stoketest.Advance(10 * time.Minute)

		f.suspendApp("fourth", 900*time.Millisecond, instanceMemory)
		stoketest.Equal(t, "the functions after a fourth", f.suspendedFunctions(), []string{"slow", "large", "fourth"})
		f.suspendApp("fifth", 900*time.Millisecond, instanceMemory)
		stoketest.Equal(t, "the functions after a fifth", f.suspendedFunctions(), []string{"slow", "fourth", "fifth"})
	})
}

func TestSuspendedInstancesGiveWayToRunningInstances(t *testing.T) {
	options := pooltest.Options()
	options.MaxMemory = 12 * instanceMemory
	withOptions(t, options, func(t *testing.T, f *fixture) {
		for i := range 4 {
			f.suspendApp(fmt.Sprint("app", i), 300*time.Millisecond, instanceMemory)
		}
		f.deployAndConnect("team/busy").flood()
		stoketest.Equal(t, "the suspended functions", f.suspendedFunctions(), nil)
		f.expectCount("under load", 12, v1.InstanceReady)
	})
}

func TestSuspendedInstancesHaveTheirOwnLimitOnInstances(t *testing.T) {
	options := pooltest.Options()
	options.MaxInstances = 3
	withOptions(t, options, func(t *testing.T, f *fixture) {
		for i := range 4 {
			f.suspendApp(fmt.Sprint("app", i), 300*time.Millisecond, instanceMemory)
		}
		f.deployAndConnect("team/busy").flood()
		stoketest.Equal(t, "the suspended functions", f.suspendedFunctions(), []string{"app1", "app2", "app3"})
		f.expectCount("under load", 3, v1.InstanceReady)
	})
}

func TestSuspendedInstancesAreStoppedWhenOtherProgramsWantTheMemory(t *testing.T) {
	var isShort atomic.Bool
	options := pooltest.Options()
	options.MaxMemory = 100 * instanceMemory
	options.AvailableMemory = func() (int64, bool) { return instanceMemory, isShort.Load() }
	withOptions(t, options, func(_ *testing.T, f *fixture) {
		f.suspendApp("app", 300*time.Millisecond, instanceMemory)
		f.expectCount("at first", 1, v1.InstanceSuspended)
		isShort.Store(true)
		stoketest.Advance(2 * time.Second)
		f.expectNoInstance("once the machine is short of memory")
	})
}

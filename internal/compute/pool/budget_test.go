package pool_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/compute/link"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/compute/pool/pooltest"
	"github.com/stokefn/stoke/internal/resource/store/storetest"
	"github.com/stokefn/stoke/internal/stoketest"
)

const instanceMemory = 64 << 20

// withRoomForTwelve runs a test on a pool that has room for twelve instances: once limited by MaxInstances, and once by MaxMemory.
func withRoomForTwelve(t *testing.T, test func(*testing.T, *fixture)) {
	for name, limit := range map[string]func(*pool.Options){
		"instances": func(o *pool.Options) { o.MaxInstances = 12 },
		"memory":    func(o *pool.Options) { o.MaxMemory = 12 * instanceMemory },
	} {
		t.Run(name, func(t *testing.T) {
			options := pooltest.Options()
			limit(&options)
			withOptions(t, options, func(t *testing.T, f *fixture) {
				f.driver.SetBehavior(pooltest.Behavior{Memory: instanceMemory})
				test(t, f)
			})
		})
	}
}

// deployAndConnect deploys a function, given as NAMESPACE/NAME, and returns a dispatcher for the function.
// It calls the function once, so that the pool has measured the memory of the function's instances.
func (f *fixture) deployAndConnect(name string) *dispatcher {
	namespace, name, _ := strings.Cut(name, "/")
	named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: namespace, Name: name} }
	environment := v1.EnvironmentSpec{Runtime: v1.Runtime{Image: "any"}, Poolsize: new(0)}
	storetest.Create(f.t, f.store, &v1.Environment{ObjectMeta: named(name), Spec: environment})
	fn := storetest.Create(f.t, f.store, &v1.Function{ObjectMeta: named(name), Spec: v1.FunctionSpec{Environment: v1.Reference{Name: name}}})
	spec := v1.FunctionVersionSpec{FunctionName: name, FunctionUID: fn.UID, Snapshot: fn.Spec}
	f.version = storetest.Create(f.t, f.store, &v1.FunctionVersion{ObjectMeta: named(name + "-v1"), Spec: spec})
	d := f.connectAs(f.pool.ConnectOnDemand(nil))
	d.call(1)
	stoketest.Advance(time.Second)
	return d
}

// flood gives a dispatcher an endless queue of short requests, and lets five seconds pass.
// Because the requests are short, the dispatcher returns each slot as soon as the slot is recalled.
func (d *dispatcher) flood() {
	d.askForAll()
	stoketest.Advance(5 * time.Second)
}

// askForAll sends a demand for more slots than the pool can ever lend, and keeps that demand open.
func (d *dispatcher) askForAll() {
	d.mu.Lock()
	d.isFlooded = true
	d.mu.Unlock()
	d.Ask(link.Demand{Version: d.version, Slots: 1000, Service: time.Minute})
}

// instanceCounts describes how many instances each function has.
func (f *fixture) instanceCounts() string {
	counts := map[string]int{}
	for _, instance := range f.pool.Instances("") {
		if instance.Function != "" {
			counts[instance.Namespace+"/"+instance.Function]++
		}
	}
	return fmt.Sprint(counts)
}

func TestNamespacesAndThenFunctionsGetEqualShares(t *testing.T) {
	withRoomForTwelve(t, func(t *testing.T, f *fixture) {
		f.deployAndConnect("a/one").flood()
		stoketest.Equal(t, "the share of one function", f.instanceCounts(), "map[a/one:12]")
		f.deployAndConnect("a/two").flood()
		stoketest.Equal(t, "the shares within a namespace", f.instanceCounts(), "map[a/one:6 a/two:6]")
		f.deployAndConnect("b/three").flood()
		stoketest.Equal(t, "the shares of two namespaces", f.instanceCounts(), "map[a/one:3 a/two:3 b/three:6]")

		starts := len(f.driver.Starts())
		stoketest.Advance(time.Minute)
		stoketest.Equal(t, "the number of starts once the shares are fair", len(f.driver.Starts()), starts)
	})
}

func TestIdleInstancesAreTakenFromTheLargestUserFirst(t *testing.T) {
	withRoomForTwelve(t, func(t *testing.T, f *fixture) {
		small := f.deployAndConnect("a/small")
		large := f.deployAndConnect("b/large")
		requester := f.deployAndConnect("c/requester")
		small.call(2) // these two instances will have been idle for the longest time
		stoketest.Advance(10 * time.Second)
		large.call(7)
		stoketest.Advance(10 * time.Second)
		stoketest.Equal(t, "the shares before", f.instanceCounts(), "map[a/small:2 b/large:7 c/requester:1]")

		requester.beginRequests(5)
		stoketest.Advance(time.Second)
		stoketest.Equal(t, "the slots of the function that asked for more", requester.heldSlots(), 5)
		stoketest.Contains(t, f.instanceCounts(), "a/small:2")
	})
}

func TestAFunctionWithAMemoryLimitOfItsOwnStartsFromAWarmRuntime(t *testing.T) {
	withPool(t, func(t *testing.T, f *fixture) {
		f.driver.SetBehavior(pooltest.Behavior{SizedAtStart: true, StartTime: time.Second})
		limits := corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("2Gi")}
		f.deploy(3, v1.FunctionSpec{Resources: corev1.ResourceRequirements{Limits: limits}})
		stoketest.Advance(2 * time.Second)
		f.expectCount("with one function that sets a memory limit", 3+1, v1.InstanceWarm)

		d := f.connect()
		d.call(1)
		stoketest.Equal(t, "the slots that are lent at once", d.heldSlots(), 1)

		storetest.Delete[*v1.Function](t, f.store, "f")
		stoketest.Advance(2 * time.Second)
		synctest.Wait()
		f.expectCount("with no function", 0, v1.InstanceWarm)
	})
}

// stayBusy lets a duration pass, while a dispatcher keeps reporting a request in flight on every instance.
func (f *fixture) stayBusy(d *dispatcher, duration time.Duration) {
	for range duration / sweep {
		for _, instance := range f.pool.Instances("") {
			d.Report([]link.Usage{{Instance: instance.Name, Peak: 1}})
		}
		stoketest.Advance(sweep)
	}
}

func TestStreamsDoNotKeepAFunctionFromItsShare(t *testing.T) {
	for name, areRetired := range map[string]bool{"on ready instances": false, "on retired instances": true} {
		t.Run(name, func(t *testing.T) {
			withRoomForTwelve(t, func(t *testing.T, f *fixture) {
				streams := f.deployAndConnect("a/streams")
				requester := f.deployAndConnect("b/requester")
				streams.beginRequests(11) // these requests never end
				f.stayBusy(streams, 5*time.Second)
				for _, instance := range f.pool.Instances("a") {
					if areRetired {
						streams.MarkFailed(instance.Name, link.Stuck)
					}
				}
				requester.askForAll()
				f.stayBusy(streams, defaultGrace+10*time.Second)
				stoketest.Equal(t, "the shares", f.instanceCounts(), "map[a/streams:6 b/requester:6]")
			})
		})
	}
}

func TestManyMemoryLimitsDoNotRestartWarmRuntimes(t *testing.T) {
	withPool(t, func(t *testing.T, f *fixture) {
		f.driver.SetBehavior(pooltest.Behavior{SizedAtStart: true})
		f.deploy(1, v1.FunctionSpec{})
		create := func(name string, mebibytes int) {
			limits := corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(fmt.Sprint(mebibytes, "Mi"))}
			spec := v1.FunctionSpec{Environment: v1.Reference{Name: "e"}, Resources: corev1.ResourceRequirements{Limits: limits}}
			storetest.Create(t, f.store, &v1.Function{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}, Spec: spec})
			stoketest.Advance(time.Second)
		}
		for n := range 20 {
			create(fmt.Sprint("f", n), 100+n)
		}
		stoketest.Equal(t, "the number of starts, for the environment and eight limits", len(f.driver.Starts()), 1+8)
	})
}

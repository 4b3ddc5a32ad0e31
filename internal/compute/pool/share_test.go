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
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/compute/pool/pooltest"
	"github.com/stokefn/stoke/internal/resource/store/storetest"
	"github.com/stokefn/stoke/internal/stoketest"
)

const instanceMemory = 64 << 20

// withRoomForTwelve runs a test once with instances as the limit, and once with memory.
func withRoomForTwelve(t *testing.T, test func(*testing.T, *fixture)) {
	for name, limit := range map[string]func(*pool.Options){
		"instances": func(o *pool.Options) { o.MaxInstances = 12 },
		"memory":    func(o *pool.Options) { o.Memory = 12 * instanceMemory },
	} {
		t.Run(name, func(t *testing.T) {
			options := pooltest.Options()
			limit(&options)
			withOptions(t, options, func(t *testing.T, f *fixture) {
				f.driver.Behave(pooltest.Behavior{Memory: instanceMemory})
				test(t, f)
			})
		})
	}
}

// user deploys a function, given as NAMESPACE/NAME, and returns a dispatcher for it. The pool has seen one instance of it.
func (f *fixture) user(name string) *dispatcher {
	namespace, name, _ := strings.Cut(name, "/")
	named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: namespace, Name: name} }
	storetest.Create(f.t, f.store, &v1.Environment{ObjectMeta: named(name), Spec: v1.EnvironmentSpec{Runtime: v1.Runtime{Image: "any"}, Poolsize: new(0)}})
	fn := storetest.Create(f.t, f.store, &v1.Function{ObjectMeta: named(name), Spec: v1.FunctionSpec{Environment: v1.Reference{Name: name}}})
	spec := v1.FunctionVersionSpec{FunctionName: name, FunctionUID: fn.UID, Snapshot: fn.Spec}
	f.version = storetest.Create(f.t, f.store, &v1.FunctionVersion{ObjectMeta: named(name + "-v1"), Spec: spec})
	d := f.connectAs(f.pool.Visit(nil))
	d.call(1)
	stoketest.Advance(time.Second)
	return d
}

// flood gives a dispatcher more short requests than it can ever serve, so that it returns each slot as soon as that is recalled.
func (d *dispatcher) flood() {
	d.askForAll()
	stoketest.Advance(5 * time.Second)
}

func (d *dispatcher) askForAll() {
	d.mu.Lock()
	d.flooded = true
	d.mu.Unlock()
	d.Ask(pool.Demand{Version: d.version, Slots: 1000, Service: time.Minute})
}

// shares describes how many instances each function has.
func (f *fixture) shares() string {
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
		f.user("a/one").flood()
		stoketest.Equal(t, "the share of one function", f.shares(), "map[a/one:12]")
		f.user("a/two").flood()
		stoketest.Equal(t, "the shares within a namespace", f.shares(), "map[a/one:6 a/two:6]")
		f.user("b/three").flood()
		stoketest.Equal(t, "the shares of two namespaces", f.shares(), "map[a/one:3 a/two:3 b/three:6]")

		starts := len(f.driver.Starts())
		stoketest.Advance(time.Minute)
		stoketest.Equal(t, "the number of starts once the shares are fair", len(f.driver.Starts()), starts)
	})
}

func TestIdleInstancesAreTakenFromTheLargestUserFirst(t *testing.T) {
	withRoomForTwelve(t, func(t *testing.T, f *fixture) {
		small, large, needy := f.user("a/small"), f.user("b/large"), f.user("c/needy")
		small.call(2) // which have been idle for longest
		stoketest.Advance(10 * time.Second)
		large.call(7)
		stoketest.Advance(10 * time.Second)
		stoketest.Equal(t, "the shares before", f.shares(), "map[a/small:2 b/large:7 c/needy:1]")

		needy.begin(5)
		stoketest.Advance(time.Second)
		stoketest.Equal(t, "the slots of the function in need", needy.heldSlots(), 5)
		stoketest.Contains(t, f.shares(), "a/small:2")
	})
}

func TestAFunctionWithAMemoryLimitOfItsOwnStartsFromAWarmRuntime(t *testing.T) {
	withPool(t, func(t *testing.T, f *fixture) {
		f.driver.Behave(pooltest.Behavior{SizedAtStart: true, StartTime: time.Second})
		f.deploy(3, v1.FunctionSpec{Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("2Gi")}}})
		stoketest.Advance(2 * time.Second)
		f.expect("with one limit of a function's own", 3+1, v1.InstanceWarm)

		d := f.connect()
		d.call(1)
		stoketest.Equal(t, "the slots that are lent at once", d.heldSlots(), 1)

		storetest.Delete[*v1.Function](t, f.store, "f")
		stoketest.Advance(2 * time.Second)
		synctest.Wait()
		f.expect("with no function", 0, v1.InstanceWarm)
	})
}

// stayBusy has a dispatcher report a request on every instance, for a time.
func (f *fixture) stayBusy(d *dispatcher, duration time.Duration) {
	for range duration / sweep {
		for _, instance := range f.pool.Instances("") {
			d.Report([]pool.Usage{{Instance: instance.Name, Peak: 1}})
		}
		stoketest.Advance(sweep)
	}
}

func TestStreamsDoNotKeepAFunctionFromItsShare(t *testing.T) {
	for name, areRetired := range map[string]bool{"on ready instances": false, "on retired instances": true} {
		t.Run(name, func(t *testing.T) {
			withRoomForTwelve(t, func(t *testing.T, f *fixture) {
				streams, needy := f.user("a/streams"), f.user("b/needy")
				streams.begin(11) // which never end
				f.stayBusy(streams, 5*time.Second)
				for _, instance := range f.pool.Instances("a") {
					if areRetired {
						streams.Condemn(instance.Name, pool.Stuck)
					}
				}
				needy.askForAll()
				f.stayBusy(streams, defaultGrace+10*time.Second)
				stoketest.Equal(t, "the shares", f.shares(), "map[a/streams:6 b/needy:6]")
			})
		})
	}
}

func TestManyMemoryLimitsDoNotRestartWarmRuntimes(t *testing.T) {
	withPool(t, func(t *testing.T, f *fixture) {
		f.driver.Behave(pooltest.Behavior{SizedAtStart: true})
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

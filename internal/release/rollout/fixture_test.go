package rollout_test

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/compute/pool/pooltest"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/observe/meter"
	"github.com/stokefn/stoke/internal/observe/metrics"
	"github.com/stokefn/stoke/internal/release"
	"github.com/stokefn/stoke/internal/release/builder"
	"github.com/stokefn/stoke/internal/release/rollout"
	"github.com/stokefn/stoke/internal/resource/admission"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/secrets"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/resource/store/storetest"
	"github.com/stokefn/stoke/internal/serving/router"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/internal/storage/blob"
)

// loadTime is how long each fake runtime takes to load a version.
const loadTime = time.Second

var (
	admin        = v1.Token{Name: "admin", Access: v1.AccessFull}
	limitedToken = v1.Token{Name: "ci", Namespace: "default", Access: v1.AccessFull}
)

// A fixture runs the controllers that a release depends on, with a real store and fake runtimes.
// A runtime fails to load if its code or its variable DB is the text "broken".
type fixture struct {
	t      *testing.T
	disk   *disk
	store  store.Store
	blobs  blob.Store
	driver *pooltest.Driver

	// Each call of start replaces the fields below.
	view       *store.View
	pool       *pool.Pool
	releases   *rollout.Controller
	aggregator *metrics.Aggregator
	stop       func()
}

// withControllers runs a test under testing/synctest.
func withControllers(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, t.TempDir())
		f.start()
		test(t, f)
	})
}

// newFixture returns a fixture that keeps its data in a directory. It starts no controller.
func newFixture(t *testing.T, dir string) *fixture {
	f := &fixture{t: t, disk: openDisk(t, dir), driver: &pooltest.Driver{}}
	f.store = f.disk.store
	f.blobs = f.disk.blobs
	f.driver.SetBehavior(pooltest.Behavior{LoadTime: loadTime, CheckWorkload: func(workload pool.Workload) error {
		if f.codeOf(workload.Version) == "broken" || workload.Variables["DB"] == "broken" {
			return &pool.CodeError{Message: "it is broken"}
		}
		return nil
	}})
	return f
}

// start runs new controllers, as a server does when it starts.
func (f *fixture) start() {
	log := stoketest.DiscardLogger
	routeKey := admission.RouteKey("key")
	isSupported := func(*v1.Function) error { return nil }
	f.view = store.NewView(f.store)
	instances := pool.New(f.driver, f.view, pooltest.Options())
	f.pool = instances
	f.aggregator = metrics.NewAggregator(metrics.Sources{View: f.view})
	functions := release.New(f.view, instances, f.aggregator, isSupported, log)
	packages := builder.New(builder.Options{View: f.view, Blobs: f.blobs, Limits: limit.Defaults(), Log: log})
	routes := router.NewAdmission(f.view, routeKey, instances.Sync, log)
	aliases := release.NewAliases(f.view, instances.Sync, log)
	f.releases = rollout.New(rollout.Options{
		View:           f.view,
		Blobs:          f.blobs,
		Pool:           instances,
		Functions:      functions,
		RouteKey:       routeKey,
		Limits:         limit.Defaults(),
		CheckSupported: isSupported,
		Warnings:       func(v1.Object) []string { return nil },
		Log:            log,
	})
	stopView := storetest.RunView(f.t, f.view)
	stopControllers := stoketest.Background(f.t, instances.Run, functions.Run, packages.Run, routes.Run, aliases.Run, f.releases.Run)
	f.stop = func() {
		stopControllers()
		stopView()
	}
	synctest.Wait()
}

// submit starts a release in the namespace "default".
func (f *fixture) submit(spec v1.ReleaseSpec) *v1.Release {
	f.t.Helper()
	submitted, err := f.releases.Submit(f.t.Context(), admin, &v1.Release{ObjectMeta: storetest.Named(""), Spec: spec})
	stoketest.Must(f.t, err)
	return submitted
}

// await returns a release once it has ended.
func (f *fixture) await(submitted *v1.Release) *v1.Release {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), 2*time.Minute)
	defer cancel()
	ended, err := f.releases.Await(ctx, store.KeyOf(submitted))
	if err != nil {
		f.t.Fatalf("release %s has not ended: %v: %+v", submitted.Name, err, f.view.Releases.Get(store.KeyOf(submitted)))
	}
	synctest.Wait()
	return ended
}

// release carries out a release that must succeed.
func (f *fixture) release(spec v1.ReleaseSpec) *v1.Release {
	f.t.Helper()
	return f.awaitSuccess(f.submit(spec))
}

func (f *fixture) awaitSuccess(submitted *v1.Release) *v1.Release {
	f.t.Helper()
	ended := f.await(submitted)
	if ready := condition.Ready(ended); !ready.IsTrue() {
		f.t.Fatalf("release %s failed: %s", ended.Name, ready.Message)
	}
	return ended
}

// awaitFailure waits for a release that must fail for a reason, and returns its message.
func (f *fixture) awaitFailure(submitted *v1.Release, reason string) string {
	f.t.Helper()
	ready := condition.Ready(f.await(submitted))
	if !ready.IsFalse() || ready.Reason != reason {
		f.t.Fatalf("release %s ended with %+v, want a failure with the reason %s", submitted.Name, ready, reason)
	}
	return ready.Message
}

// awaitPhase waits until a release reports a phase.
func (f *fixture) awaitPhase(submitted *v1.Release, phase string) {
	f.t.Helper()
	for range 1000 {
		if f.view.Releases.Get(store.KeyOf(submitted)).Status.Phase == phase {
			return
		}
		stoketest.Advance(10 * time.Millisecond)
	}
	f.t.Fatalf("release %s never reached the phase %s", submitted.Name, phase)
}

// reportCalls adds a hundred calls with an HTTP status to a version's metrics, as a router would.
func (f *fixture) reportCalls(function, version string, status int) {
	counts := meter.KeyedCounts{Key: meter.Key{Function: storetest.Key(function), Version: version}}
	counts.Classes[status/100] = 100
	for range 100 {
		counts.Latency.Observe(time.Millisecond)
	}
	f.aggregator.Add([]meter.KeyedCounts{counts})
}

func (f *fixture) codeOf(version *v1.FunctionVersion) string {
	return f.read(version.Namespace, blob.Sum(version.Spec.PackageDigest))
}

// read returns the content of a blob, or the reason why the blob cannot be read.
func (f *fixture) read(namespace, sum string) string {
	archive, _, err := f.blobs.Open(context.Background(), namespace, sum)
	if err != nil {
		return err.Error()
	}
	defer archive.Close()
	code, _ := io.ReadAll(archive)
	return string(code)
}

// serving describes what callers would get from the stored objects, with one line for each function and each route.
// It reads the store itself, so it also works while no server runs.
func (f *fixture) serving() []string {
	view := store.NewView(f.store)
	defer storetest.RunView(f.t, view)()
	var lines []string
	for fn := range view.Functions.All() {
		version := view.VersionOf(fn, fn.Status.Version)
		if version == nil {
			continue
		}
		values, err := secrets.Resolve(view, version)
		stoketest.Must(f.t, err)
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s runs %s %s", fn.Name, f.codeOf(version), values.Variables["DB"])))
	}
	for route := range view.Routes.All() {
		access := "public"
		if route.Spec.RequireToken {
			access = "private"
		}
		lines = append(lines, fmt.Sprintf("%s is %s", route.Spec.Prefix, access))
	}
	slices.Sort(lines)
	return lines
}

// expectServing compares the result of serving with some lines in any order.
func (f *fixture) expectServing(want ...string) {
	f.t.Helper()
	stoketest.Equal(f.t, "what serves", f.serving(), slices.Sorted(slices.Values(want)))
}

// names returns the names of the stored objects of some kinds. It fails the test if a release has left its mark on any object.
func (f *fixture) names(kinds ...*kind.Kind) string {
	f.t.Helper()
	var names []string
	for _, k := range kind.All {
		objects, _, err := f.store.List(f.t.Context(), k, "")
		stoketest.Must(f.t, err)
		for _, obj := range objects {
			if kind.MarkingRelease(obj) != "" {
				f.t.Errorf("%s is still staged or held", kind.Title(obj))
			}
			if slices.Contains(kinds, k) {
				names = append(names, obj.GetName())
			}
		}
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

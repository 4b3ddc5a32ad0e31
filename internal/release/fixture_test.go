package release_test

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/backend/local/sqlstore/sqlstoretest"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/compute/pool/pooltest"
	"github.com/stokefn/stoke/internal/observe/meter"
	"github.com/stokefn/stoke/internal/observe/metrics"
	"github.com/stokefn/stoke/internal/release"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/resource/store/storetest"
	"github.com/stokefn/stoke/internal/stoketest"
)

// A fixture runs the release controllers and a pool on a real store. The store has one Package, named p.
type fixture struct {
	t      *testing.T
	store  store.Store
	driver *pooltest.Driver

	// Each call of start replaces the fields below.
	view       *store.View
	controller *release.Controller
	aggregator *metrics.Aggregator
	stop       func()
}

// withControllers runs a test under testing/synctest.
func withControllers(t *testing.T, test func(*testing.T, *fixture)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, store: sqlstoretest.Open(t), driver: &pooltest.Driver{}}
		storetest.Create(t, f.store, &v1.Package{ObjectMeta: storetest.Named("p")})
		f.setCode("first")
		f.start()
		test(t, f)
	})
}

// start runs new controllers, as a server does when it starts.
func (f *fixture) start() {
	f.view = store.NewView(f.store)
	instances := pool.New(f.driver, f.view, pooltest.Options())
	f.aggregator = metrics.NewAggregator(metrics.Sources{View: f.view})
	f.controller = release.New(f.view, instances, f.aggregator, func(*v1.Function) error { return nil }, stoketest.DiscardLogger)
	aliases := release.NewAliases(f.view, instances.Sync, stoketest.DiscardLogger)
	canaries := release.NewCanaries(f.view, f.aggregator, stoketest.DiscardLogger)
	stopView := storetest.RunView(f.t, f.view)
	stopControllers := stoketest.Background(f.t, instances.Run, f.controller.Run, aliases.Run, canaries.Run)
	f.stop = func() {
		stopControllers()
		stopView()
	}
	synctest.Wait()
}

// setCode stands in for the builder. It marks package p as ready, with the digest of the given code.
func (f *fixture) setCode(code string) {
	storetest.EditStatus(f.t, f.store, "p", func(pkg *v1.Package) {
		pkg.Status.ContentHash = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(code)))
		condition.Set(&pkg.Status.Conditions, pkg, v1.ConditionReady, condition.True)
	})
}

// create stores a function, and returns when its first version serves.
func (f *fixture) create(name string, versioning *v1.Versioning) {
	spec := v1.FunctionSpec{Environment: v1.Reference{Name: "node"}, Versioning: versioning}
	spec.Package.PackageRef.Name = "p"
	storetest.Create(f.t, f.store, &v1.Function{ObjectMeta: storetest.Named(name), Spec: spec})
	stoketest.Advance(time.Second)
	stoketest.Equal(f.t, "the first version that serves", f.function(name).Status.Version, name+"-v1")
}

// change edits the function named f in a way that creates a new version.
func (f *fixture) change() {
	storetest.Edit(f.t, f.store, "f", func(fn *v1.Function) { fn.Spec.FunctionTimeout++ })
}

func (f *fixture) function(name string) *v1.Function {
	return storetest.Get[*v1.Function](f.t, f.store, name)
}

// versions returns the names of all versions, in order.
func (f *fixture) versions() string {
	var names []string
	for version := range f.view.Versions.All() {
		names = append(names, version.Name)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

// report adds calls with the given HTTP status to the metrics aggregator, as a router would.
func (f *fixture) report(key meter.Key, status, calls int) {
	counts := meter.KeyedCounts{Key: key}
	counts.Classes[status/100] = int64(calls)
	for range calls {
		counts.Latency.Observe(time.Millisecond)
	}
	f.aggregator.Add([]meter.KeyedCounts{counts})
}

package proxy_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/backend/local/sqlstore/sqlstoretest"
	"github.com/stokefn/stoke/internal/compute/fetcher"
	"github.com/stokefn/stoke/internal/compute/link"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/compute/pool/pooltest"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/observe/meter"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/resource/store/storetest"
	"github.com/stokefn/stoke/internal/serving/dispatch"
	"github.com/stokefn/stoke/internal/serving/proxy"
	"github.com/stokefn/stoke/internal/serving/spool"
	"github.com/stokefn/stoke/internal/stoketest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A fixture is a real store and a real pool, with one function named f. It lets a test run several dispatchers, and break their links.
// The fixture is also the pool's driver. Its runtimes are HTTP servers inside the test, so that the test sees each request arrive.
type fixture struct {
	t    *testing.T
	view *store.View
	pool *pool.Pool
	// handler is the function's code.
	handler http.HandlerFunc
	// adjustProxy, if set, changes the settings of each new proxy.
	adjustProxy func(*proxy.Proxy)
	// slots is the number of slots that each instance has.
	slots int32

	// started counts the runtimes that have been started.
	started atomic.Int32
	// overloaded is set once an instance has had more concurrent requests than slots.
	overloaded atomic.Bool
	// If cpuBound is set, each runtime reports that it uses a whole core.
	cpuBound atomic.Bool
	// If expiring is set, each loan is followed by a notice that the loan's instance has expired.
	expiring atomic.Bool
}

func newFixture(t *testing.T, concurrency, slots int, handler http.HandlerFunc) *fixture {
	f := &fixture{
		t:       t,
		view:    store.NewView(sqlstoretest.Open(t)),
		handler: handler,
		slots:   int32(slots),
	}
	options := pooltest.Options()
	options.MaxStarting = 4
	f.pool = pool.New(f, f.view, options)
	storetest.RunView(t, f.view)
	stoketest.Background(t, f.pool.Run)

	meta := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "default", Name: name} }
	spec := v1.FunctionSpec{Environment: v1.Reference{Name: "e"}, Concurrency: concurrency, RequestsPerPod: slots}
	create := func(obj v1.Object) v1.Object {
		created, err := store.Write(t.Context(), f.view, store.Store.Create, obj)
		stoketest.Must(t, err)
		return created
	}
	create(&v1.Environment{ObjectMeta: meta("e"), Spec: v1.EnvironmentSpec{Runtime: v1.Runtime{Image: "any"}, Poolsize: new(0)}})
	fn := create(&v1.Function{ObjectMeta: meta("f"), Spec: spec})
	versionSpec := v1.FunctionVersionSpec{FunctionName: "f", FunctionUID: fn.GetUID(), Snapshot: spec}
	create(&v1.FunctionVersion{ObjectMeta: meta("f-v1"), Spec: versionSpec})
	return f
}

func (*fixture) Check(*v1.Environment) error                       { return nil }
func (*fixture) CanLoad(*v1.Environment, *v1.FunctionVersion) bool { return true }
func (*fixture) StartTimeout() time.Duration                       { return time.Minute }
func (f *fixture) FreeCores() float64                              { return float64(2 - f.started.Load()) }

func (f *fixture) Start(context.Context, *v1.Environment, *pool.Workload, pool.StartHooks) (pool.Runtime, error) {
	var busy atomic.Int32
	serve := func(w http.ResponseWriter, req *http.Request) {
		concurrent := busy.Add(1)
		defer busy.Add(-1)
		if concurrent > f.slots {
			f.overloaded.Store(true)
		}
		f.handler(w, req)
	}
	return &runtime{
		fixture:   f,
		name:      fmt.Sprint("instance-", f.started.Add(1)),
		startedAt: time.Now(),
		done:      make(chan struct{}),
		server:    httptest.NewServer(http.HandlerFunc(serve)),
	}, nil
}

// A runtime is a [pool.Runtime] that serves the fixture's handler from an HTTP server inside the test.
type runtime struct {
	fixture   *fixture
	name      string
	startedAt time.Time
	server    *httptest.Server
	done      chan struct{}
}

func (r *runtime) Name() string { return r.name }
func (*runtime) PID() int       { return 0 }
func (*runtime) Memory() int64  { return 0 }
func (*runtime) Load(context.Context, pool.Workload) (fetcher.Report, error) {
	return fetcher.Report{}, nil
}
func (*runtime) AwaitBackgroundWork(context.Context) {}
func (r *runtime) Done() <-chan struct{}             { return r.done }
func (*runtime) ExitReason() string                  { return "ended" }

func (r *runtime) Address() link.Address {
	return link.Address{Network: "tcp", Addr: r.server.Listener.Addr().String()}
}

func (r *runtime) CPUTime() time.Duration {
	if r.fixture.cpuBound.Load() {
		return time.Since(r.startedAt)
	}
	return 0
}

func (r *runtime) Stop(context.Context) {
	r.server.Close()
	close(r.done)
}

// A testProxy is a proxy with its own dispatcher. A test can watch and cut the dispatcher's link to the pool.
type testProxy struct {
	*proxy.Proxy
	fixture *fixture
	// These count the demands sent to the pool, the calls to ConfirmAddress, and the failed attempts to connect to the pool.
	asks, confirmations, failedConnects atomic.Int32
	// While isCutOff is set, the dispatcher cannot connect to the pool.
	isCutOff atomic.Bool
	// While isAddressReused is set, ConfirmAddress fails as if another process had the instance's address.
	isAddressReused atomic.Bool
	link            atomic.Pointer[watchedLink]
}

// A watchedLink is a link to the pool that counts its owner's demands.
type watchedLink struct {
	link.Pool
	owner *testProxy
}

func (l *watchedLink) Ask(d link.Demand) {
	l.owner.asks.Add(1)
	l.Pool.Ask(d)
}

// newProxy starts a proxy and its dispatcher, and waits until the dispatcher is linked to the pool.
func (f *fixture) newProxy(keepAlive time.Duration, retries int) *testProxy {
	p := &testProxy{fixture: f}
	p.Proxy = &proxy.Proxy{
		Meter:            &meter.Meter{},
		DialTimeout:      time.Minute,
		ReuseConnections: keepAlive > 0,
		Retries:          retries,
		Limits:           limit.Defaults(),
		Disk:             &spool.Disk{Dir: f.t.TempDir(), Size: 64 << 20},
		ConfirmAddress: func(context.Context, string, link.Address) error {
			p.confirmations.Add(1)
			if p.isAddressReused.Load() {
				return errors.New("the address belongs to another process")
			}
			return nil
		},
	}
	if f.adjustProxy != nil {
		f.adjustProxy(p.Proxy)
	}
	p.Dispatcher = dispatch.New(f.view, dispatch.Options{
		KeepAlive: keepAlive,
		Limits:    p.Limits,
		Connect: func(_ context.Context, held []link.Loan) (link.Pool, error) {
			if p.isCutOff.Load() {
				p.failedConnects.Add(1)
				return nil, errors.New("cut off")
			}
			watched := &watchedLink{Pool: f.pool.Connect(held), owner: p}
			p.link.Store(watched)
			return watched, nil
		},
	})
	stoketest.Background(f.t, p.Dispatcher.Run)
	stoketest.Eventually(f.t, "the dispatcher is linked", func() bool { return p.link.Load() != nil })
	return p
}

// cutOff closes the link to the pool, and waits until the dispatcher has failed to reconnect.
func (p *testProxy) cutOff(t *testing.T) {
	p.isCutOff.Store(true)
	p.link.Swap(nil).Close()
	stoketest.Eventually(t, "the dispatcher has noticed", func() bool { return p.failedConnects.Load() > 0 })
}

// call sends a GET request through the proxy, and returns the response's status.
func (p *testProxy) call(path string) int {
	w := httptest.NewRecorder()
	call := proxy.NewCall("default", kind.ParseCallee("f:1"))
	call.Path = path
	p.Serve(w, httptest.NewRequest(http.MethodGet, path, nil), call)
	return w.Code
}

func (p *testProxy) mustCall(t *testing.T, path string) {
	if status := p.call(path); status != http.StatusOK {
		t.Errorf("%s answered %d", path, status)
	}
}

package dispatch_test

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
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/compute/pool/pooltest"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/resource/store/storetest"
	"github.com/stokefn/stoke/internal/serving/dispatch"
	"github.com/stokefn/stoke/internal/serving/spool"
	"github.com/stokefn/stoke/internal/stoketest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig is a real store and pool with one function, for what a single process
// cannot show: several dispatchers, and links that break. Its runtimes are HTTP
// servers in the test, so that it sees each request arrive.
type rig struct {
	t       *testing.T
	view    *store.View
	pool    *pool.Pool
	handler http.HandlerFunc
	// adjust, if set, changes the options of each dispatcher.
	adjust func(*dispatch.Options)

	started    atomic.Int32
	overloaded atomic.Bool // an instance had more requests than slots
	slots      int32
	cpuBound   atomic.Bool
	expiring   atomic.Bool
}

func newRig(t *testing.T, concurrency, slots int, handler http.HandlerFunc) *rig {
	r := &rig{t: t, view: store.NewView(sqlstoretest.Open(t)), handler: handler, slots: int32(slots)}
	options := pooltest.Options()
	options.MaxStarting = 4
	r.pool = pool.New(r, r.view, options)
	storetest.RunView(t, r.view)
	stoketest.Background(t, r.pool.Run)

	meta := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "default", Name: name} }
	spec := v1.FunctionSpec{Environment: v1.Reference{Name: "e"}, Concurrency: concurrency, RequestsPerPod: slots}
	create := func(obj v1.Object) v1.Object {
		created, err := store.Write(t.Context(), r.view, store.Store.Create, obj)
		stoketest.Must(t, err)
		return created
	}
	create(&v1.Environment{ObjectMeta: meta("e"), Spec: v1.EnvironmentSpec{Runtime: v1.Runtime{Image: "any"}, Poolsize: new(0)}})
	fn := create(&v1.Function{ObjectMeta: meta("f"), Spec: spec})
	create(&v1.FunctionVersion{ObjectMeta: meta("f-v1"), Spec: v1.FunctionVersionSpec{FunctionName: "f", FunctionUID: fn.GetUID(), Snapshot: spec}})
	return r
}

func (*rig) Check(*v1.Environment) error                    { return nil }
func (*rig) Fits(*v1.Environment, *v1.FunctionVersion) bool { return true }
func (*rig) StartTimeout() time.Duration                    { return time.Minute }
func (r *rig) FreeCores() float64                           { return float64(2 - r.started.Load()) }

func (r *rig) Start(context.Context, *v1.Environment, *pool.Workload, pool.Waiter) (pool.Runtime, error) {
	var busy atomic.Int32
	return &runtime{rig: r, name: fmt.Sprint("instance-", r.started.Add(1)), born: time.Now(), done: make(chan struct{}),
		server: httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			defer busy.Add(-1)
			r.overloaded.CompareAndSwap(false, busy.Add(1) > r.slots)
			r.handler(w, req)
		}))}, nil
}

type runtime struct {
	rig    *rig
	name   string
	born   time.Time
	server *httptest.Server
	done   chan struct{}
}

func (r *runtime) Name() string                            { return r.name }
func (*runtime) PID() int                                  { return 0 }
func (*runtime) Load(context.Context, pool.Workload) error { return nil }
func (r *runtime) Done() <-chan struct{}                   { return r.done }
func (*runtime) Ending() string                            { return "ended" }

func (r *runtime) Address() pool.Address {
	return pool.Address{Network: "tcp", Addr: r.server.Listener.Addr().String()}
}

func (r *runtime) CPUTime() time.Duration {
	if r.rig.cpuBound.Load() {
		return time.Since(r.born)
	}
	return 0
}

func (r *runtime) Stop(context.Context) {
	r.server.Close()
	close(r.done)
}

// A remote is a dispatcher whose link can be watched and cut.
type remote struct {
	*dispatch.Dispatcher
	rig                 *rig
	asks, confirmations atomic.Int32
	demand              atomic.Int32 // the slots last asked for
	refusals            atomic.Int32 // of attempts to connect
	cut, impostor       atomic.Bool
	link                atomic.Pointer[watchedLink]
}

type watchedLink struct {
	pool.Link
	remote *remote
}

func (l *watchedLink) Ask(d pool.Demand) {
	l.remote.asks.Add(1)
	l.remote.demand.Store(int32(d.Slots))
	l.Link.Ask(d)
}

func (r *rig) dispatcher(keepAlive time.Duration, retries int) *remote {
	d := &remote{rig: r}
	options := dispatch.Options{
		DialTimeout: time.Minute, KeepAlive: keepAlive, Retries: retries, Limits: limit.Defaults(), Disk: &spool.Disk{Dir: r.t.TempDir(), Size: 64 << 20},
		Connect: func(_ context.Context, held []pool.Loan) (pool.Link, error) {
			if d.cut.Load() {
				d.refusals.Add(1)
				return nil, errors.New("cut off")
			}
			link := &watchedLink{r.pool.Connect(held), d}
			d.link.Store(link)
			return link, nil
		},
		Confirm: func(context.Context, string, pool.Address) error {
			if d.confirmations.Add(1); d.impostor.Load() {
				return errors.New("someone else is there")
			}
			return nil
		},
	}
	if r.adjust != nil {
		r.adjust(&options)
	}
	d.Dispatcher = dispatch.New(r.view, options)
	stoketest.Background(r.t, d.Run)
	stoketest.Eventually(r.t, "the dispatcher is linked", func() bool { return d.link.Load() != nil })
	return d
}

func (d *remote) cutOff(t *testing.T) {
	d.cut.Store(true)
	d.link.Swap(nil).Close()
	stoketest.Eventually(t, "the dispatcher has noticed", func() bool { return d.refusals.Load() > 0 })
}

// call returns the status of a request.
func (d *remote) call(path string) int {
	w := httptest.NewRecorder()
	call := dispatch.Target("default", "f:1")
	call.Path = path
	d.Serve(w, httptest.NewRequest(http.MethodGet, path, nil), call)
	return w.Code
}

func (d *remote) mustCall(t *testing.T, path string) {
	if status := d.call(path); status != http.StatusOK {
		t.Errorf("%s answered %d", path, status)
	}
}

func (*runtime) Memory() int64 { return 0 }

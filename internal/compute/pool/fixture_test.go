package pool_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/backend/local/sqlstore/sqlstoretest"
	"github.com/stokefn/stoke/internal/compute/link"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/compute/pool/pooltest"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/resource/store/storetest"
	"github.com/stokefn/stoke/internal/stoketest"
)

// sweep is the pool's sweep interval. The pool may act on a timeout this much later than the timeout is due.
const sweep = 250 * time.Millisecond

// A fixture is a running pool with a real store and a fake driver.
type fixture struct {
	t        *testing.T
	store    store.Store
	driver   *pooltest.Driver
	pool     *pool.Pool
	stopPool func()
	// version is the first version of the function that was deployed last.
	version *v1.FunctionVersion
}

// withPool runs a test with a new fixture, under testing/synctest. The store is empty until the test deploys a function.
func withPool(t *testing.T, test func(*testing.T, *fixture)) {
	withOptions(t, pooltest.Options(), test)
}

func withOptions(t *testing.T, options pool.Options, test func(*testing.T, *fixture)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, store: sqlstoretest.Open(t), driver: &pooltest.Driver{}}
		view := store.NewView(f.store)
		f.pool = pool.New(f.driver, view, options)
		storetest.RunView(t, view)
		f.stopPool = stoketest.Background(t, f.pool.Run)
		test(t, f)
	})
}

// deploy creates an environment named e with a pool size, and a function named f with a spec. It releases version f-v1.
func (f *fixture) deploy(poolSize int, spec v1.FunctionSpec) {
	environment := v1.EnvironmentSpec{Runtime: v1.Runtime{Image: "any"}, Poolsize: &poolSize}
	storetest.Create(f.t, f.store, &v1.Environment{ObjectMeta: storetest.Named("e"), Spec: environment})
	spec.Environment.Name = "e"
	storetest.Create(f.t, f.store, &v1.Function{ObjectMeta: storetest.Named("f"), Spec: spec})
	f.version = storetest.Release(f.t, f.store, "f", "f-v1")
}

// runtimeNames returns the names of the runtimes that are in a state, oldest first.
func (f *fixture) runtimeNames(state string) (names []string) {
	for _, instance := range f.pool.Instances("") {
		if instance.State == state {
			names = append(names, instance.Name)
		}
	}
	return names
}

// expectCount checks how many runtimes are in a state.
func (f *fixture) expectCount(when string, want int, state string) {
	f.t.Helper()
	stoketest.Equal(f.t, when+", the number of "+state+" runtimes", len(f.runtimeNames(state)), want)
}

func (f *fixture) environmentState() condition.State {
	return condition.Ready(storetest.Get[*v1.Environment](f.t, f.store, "e"))
}

// A dispatcher is a fake dispatcher that is connected to the pool. All of its requests are for one version.
type dispatcher struct {
	*pool.Session
	version link.VersionRef

	mu sync.Mutex
	// requests counts the requests that are waiting or in flight. While it is above zero, the dispatcher returns no slot.
	requests int
	// If isFlooded is set, the dispatcher never withdraws its demand, however many slots it is lent.
	isFlooded bool
	// expired counts the recalls that had Expired set.
	expired  int
	slots    int
	recalls  []link.Recall
	refusals []link.Refusal
}

func (f *fixture) connect() *dispatcher { return f.connectAs(f.pool.Connect(nil)) }

func (f *fixture) connectAs(session *pool.Session) *dispatcher {
	d := &dispatcher{Session: session, version: link.RefOf(f.version)}
	stoketest.Background(f.t, d.receive)
	return d
}

func (d *dispatcher) receive(ctx context.Context) {
	for {
		notices, err := d.Receive(ctx)
		if err != nil {
			return
		}
		for _, notice := range notices {
			d.handle(notice)
		}
	}
}

func (d *dispatcher) handle(notice link.Notice) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch notice := notice.(type) {
	case link.Loan:
		d.slots += notice.Slots
		if d.slots >= d.requests && !d.isFlooded {
			d.Ask(link.Demand{Version: d.version}) // no request waits now
		}
	case link.Recall:
		if notice.Expired {
			d.expired++
		}
		d.recalls = append(d.recalls, notice)
		if d.requests == 0 {
			d.returnRecalledLocked()
		}
	case link.Refusal:
		d.refusals = append(d.refusals, notice)
	case link.Sync:
		d.Acknowledge(notice.ID)
	}
}

func (d *dispatcher) returnRecalledLocked() {
	for _, recall := range d.recalls {
		d.slots -= recall.Slots
		d.Return(recall.Instance, recall.Slots)
	}
	d.recalls = nil
}

// beginRequests starts a number of slow requests, which last until endRequests is called.
func (d *dispatcher) beginRequests(requests int) {
	d.mu.Lock()
	d.requests = requests
	d.mu.Unlock()
	d.Ask(link.Demand{Version: d.version, Slots: requests, Service: time.Minute})
	synctest.Wait()
}

// endRequests finishes the requests, and returns the slots that the pool has recalled meanwhile.
func (d *dispatcher) endRequests() {
	d.mu.Lock()
	d.requests = 0
	d.returnRecalledLocked()
	d.mu.Unlock()
	synctest.Wait()
}

// call makes a number of concurrent requests, which end as soon as they have slots.
func (d *dispatcher) call(requests int) {
	d.beginRequests(requests)
	d.endRequests()
}

func (d *dispatcher) heldSlots() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.slots
}

// takeRefusals returns the messages of the refusals that have arrived since the last call.
func (d *dispatcher) takeRefusals() (messages []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, refusal := range d.refusals {
		messages = append(messages, refusal.Failure.Error())
	}
	d.refusals = nil
	return messages
}

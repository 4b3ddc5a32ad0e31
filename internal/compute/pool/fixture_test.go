package pool_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/backend/local/sqlstore/sqlstoretest"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/compute/pool/pooltest"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/resource/store/storetest"
	"github.com/stokefn/stoke/internal/stoketest"
)

// sweep is how often the pool acts on the passing of time, and so how late it may act.
const sweep = 250 * time.Millisecond

// A fixture is a running pool on a real store. Its one function is named f, and its one environment e.
type fixture struct {
	t        *testing.T
	store    store.Store
	driver   *pooltest.Driver
	pool     *pool.Pool
	stopPool func()
	// version is f's first version.
	version *v1.FunctionVersion
}

// withPool runs a test under testing/synctest. The test must call deploy.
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

// deploy stores the environment with a pool size, and the function with a spec.
func (f *fixture) deploy(poolSize int, spec v1.FunctionSpec) {
	environment := v1.EnvironmentSpec{Runtime: v1.Runtime{Image: "any"}, Poolsize: &poolSize}
	storetest.Create(f.t, f.store, &v1.Environment{ObjectMeta: storetest.Named("e"), Spec: environment})
	spec.Environment.Name = "e"
	storetest.Create(f.t, f.store, &v1.Function{ObjectMeta: storetest.Named("f"), Spec: spec})
	f.version = storetest.Release(f.t, f.store, "f", "f-v1")
}

// names returns the names of the runtimes that are in a state, oldest first.
func (f *fixture) names(state string) (names []string) {
	for _, instance := range f.pool.Instances("") {
		if instance.State == state {
			names = append(names, instance.Name)
		}
	}
	return names
}

// expect checks how many runtimes are in a state.
func (f *fixture) expect(when string, want int, state string) {
	f.t.Helper()
	stoketest.Equal(f.t, when+", the number of "+state+" runtimes", len(f.names(state)), want)
}

func (f *fixture) environmentState() condition.State {
	return condition.Ready(storetest.Get[*v1.Environment](f.t, f.store, "e"))
}

// A dispatcher is the other end of a link to the pool. It has requests for f's first version only.
type dispatcher struct {
	*pool.Session
	version pool.VersionRef

	mu sync.Mutex
	// requests counts those that are waiting or in flight. While it has any, the dispatcher returns no slot.
	requests int
	// flooded keeps its demand up, whatever it is lent.
	flooded bool
	// expired counts the instances whose streams it has been told to end.
	expired  int
	slots    int
	recalls  []pool.Recall
	refusals []pool.Refusal
}

func (f *fixture) connect() *dispatcher { return f.connectAs(f.pool.Connect(nil)) }

func (f *fixture) connectAs(session *pool.Session) *dispatcher {
	d := &dispatcher{Session: session, version: pool.RefOf(f.version)}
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

func (d *dispatcher) handle(notice pool.Notice) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch notice := notice.(type) {
	case pool.Loan:
		d.slots += notice.Slots
		if d.slots >= d.requests && !d.flooded {
			d.Ask(pool.Demand{Version: d.version}) // no request waits now
		}
	case pool.Recall:
		if notice.Expired {
			d.expired++
		}
		d.recalls = append(d.recalls, notice)
		if d.requests == 0 {
			d.returnRecalledLocked()
		}
	case pool.Refusal:
		d.refusals = append(d.refusals, notice)
	case pool.Sync:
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

// begin starts some slow requests, which last until end is called.
func (d *dispatcher) begin(requests int) {
	d.mu.Lock()
	d.requests = requests
	d.mu.Unlock()
	d.Ask(pool.Demand{Version: d.version, Slots: requests, Service: time.Minute})
	synctest.Wait()
}

// end finishes the requests, and returns the slots that the pool has recalled meanwhile.
func (d *dispatcher) end() {
	d.mu.Lock()
	d.requests = 0
	d.returnRecalledLocked()
	d.mu.Unlock()
	synctest.Wait()
}

// call makes some requests at once, which end as soon as they have slots.
func (d *dispatcher) call(requests int) {
	d.begin(requests)
	d.end()
}

func (d *dispatcher) heldSlots() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.slots
}

// takeRefusals returns the refusals that have come since it was last called.
func (d *dispatcher) takeRefusals() (messages []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, refusal := range d.refusals {
		messages = append(messages, refusal.Failure.Error())
	}
	d.refusals = nil
	return messages
}

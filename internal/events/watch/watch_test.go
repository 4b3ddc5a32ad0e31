package watch_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/backend/local/sqlstore/sqlstoretest"
	"github.com/stokefn/stoke/internal/events/delivery/deliverytest"
	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/events/watch"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/store/storetest"
	"github.com/stokefn/stoke/internal/stoketest"
)

// A fixture is a controller that can watch the ConfigMaps of its own store. Its one trigger is named t.
type fixture struct {
	*deliverytest.Server
	t *testing.T

	mu         sync.Mutex
	outageEnds time.Time   // The source cannot be opened before this time.
	opened     []time.Time // The time of each attempt to open the source.
}

// withFixture runs a test under testing/synctest. The test must call start, and then createTrigger.
func withFixture(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		test(t, &fixture{Server: deliverytest.New(t, sqlstoretest.Open(t)), t: t})
	})
}

func (f *fixture) start() {
	f.Start(func() func(context.Context) { return watch.New(f.View, f.Deliverer, f.source).Run })
}

func (f *fixture) source(ctx context.Context, kind, namespace, selector string) (watch.Collection, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.opened = append(f.opened, time.Now())
	if time.Now().Before(f.outageEnds) {
		return nil, errors.New("the API server is unreachable")
	}
	return watch.StoreSource(f.Store, []string{"configmaps"})(ctx, kind, namespace, selector)
}

func (f *fixture) createTrigger(maxRetries int) *v1.KubernetesWatchTrigger {
	spec := v1.KubernetesWatchTriggerSpec{FunctionReference: v1.FunctionReference{Name: "f"}, Type: "configmap", MaxRetries: maxRetries}
	return storetest.Create(f.t, f.Store, &v1.KubernetesWatchTrigger{ObjectMeta: storetest.Named("t"), Spec: spec})
}

func (f *fixture) trigger() *v1.KubernetesWatchTrigger {
	return storetest.Get[*v1.KubernetesWatchTrigger](f.t, f.Store, "t")
}

func (f *fixture) createConfigMaps(names ...string) {
	for _, name := range names {
		storetest.Create(f.t, f.Store, &v1.ConfigMap{ObjectMeta: storetest.Named(name)})
	}
}

// delivered returns the name of the ConfigMap in each call.
func (f *fixture) delivered() (names []string) {
	for _, body := range f.Function.Bodies() {
		var configMap v1.ConfigMap
		stoketest.Must(f.t, json.Unmarshal([]byte(body), &configMap))
		names = append(names, configMap.Name)
	}
	return names
}

// bookmark returns a trigger's stored bookmark, as JSON.
func (f *fixture) bookmark(trigger *v1.KubernetesWatchTrigger) string {
	stored, err := f.Deliverer.Queue.Bookmark(f.t.Context(), event.OwnerOf(trigger))
	stoketest.Must(f.t, err)
	return string(stored)
}

func TestASourceThatFailsIsOpenedAgainWithBackOff(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.outageEnds = time.Now().Add(15 * time.Second)
		f.start()
		f.createTrigger(0)
		stoketest.Equal(t, "the reason during the outage", condition.Ready(f.trigger()).Reason, v1.ReasonSourceFailed)
		stoketest.Advance(time.Minute)
		stoketest.Equal(t, "the reason after the outage", condition.Ready(f.trigger()).Reason, v1.ReasonReady)
		f.Stop()
		stoketest.Equal(t, "the list of pauses", fmt.Sprint(stoketest.Intervals(f.opened)), "[100ms 200ms 400ms 800ms 1.6s 3.2s 5s 5s]")
	})
}

func TestChangesKeepTheirOrderPastARetry(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.Function.Answer(deliverytest.Answer{Status: http.StatusInternalServerError}, deliverytest.Answer{})
		f.start()
		f.createTrigger(1)
		f.createConfigMaps("a", "b")
		stoketest.Advance(time.Minute)
		stoketest.Equal(t, "the order of calls", f.delivered(), []string{"a", "a", "b"})
		stoketest.Equal(t, "the list of pauses", fmt.Sprint(f.Function.Pauses()), "[500ms 0s]")
	})
}

func TestAChangeWaitsWhileTheQueueIsFull(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.Limits.Queued.Max = 1
		f.Function.Answer(deliverytest.Answer{After: time.Minute + time.Second/2}, deliverytest.Answer{})
		f.start()
		f.createTrigger(0)
		f.createConfigMaps("a", "b")
		stoketest.Advance(time.Minute)
		stoketest.Contains(t, f.trigger().Status.LastError, "--max-queued")
		stoketest.Equal(t, "the list of calls while the queue is full", f.delivered(), []string{"a"})
		stoketest.Advance(time.Second)
		stoketest.Equal(t, "the list of calls within a second of there being room", f.delivered(), []string{"a", "b"})
	})
}

func TestTheBookmarkIsSavedAtMostFourTimesASecond(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.start()
		trigger := f.createTrigger(0)
		f.createConfigMaps("first")
		saved := f.bookmark(trigger)
		stoketest.Contains(t, saved, `"first"`)

		f.createConfigMaps("second")
		stoketest.Advance(249 * time.Millisecond)
		stoketest.Equal(t, "the bookmark within 250 ms", f.bookmark(trigger), saved)
		stoketest.Advance(time.Millisecond)
		stoketest.Contains(t, f.bookmark(trigger), `"second"`)
	})
}

func TestADeletedTriggersBookmarkGoesAfterAMinute(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.start()
		trigger := f.createTrigger(0)
		storetest.Delete[*v1.KubernetesWatchTrigger](t, f.Store, "t")
		stoketest.Advance(time.Minute - time.Second)
		stoketest.Contains(t, f.bookmark(trigger), string(trigger.UID))
		stoketest.Advance(time.Second)
		stoketest.Equal(t, "the bookmark after a minute", f.bookmark(trigger), "")
	})
}

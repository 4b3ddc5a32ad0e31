package watch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/events/trigger"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/sleep"
)

// savePause bounds how often a bookmark is written, and so which events a kill repeats.
const savePause = 250 * time.Millisecond

// A bookmark is what a trigger has told of. Its JSON is a stored format.
type bookmark struct {
	// Subject is the trigger and what it watches. Another's bookmark does not count.
	Subject         string           `json:"subject"`
	APIVersion      string           `json:"apiVersion"`
	Kind            string           `json:"kind"`
	ResourceVersion string           `json:"resourceVersion"`
	Objects         map[string]known `json:"objects"` // by name
}

type known struct {
	UID             types.UID `json:"uid"`
	ResourceVersion string    `json:"resourceVersion"`
}

// A follower turns one collection's changes into events.
type follower struct {
	*Controller
	trigger  *v1.KubernetesWatchTrigger
	reader   *trigger.Reader
	objects  Collection
	selector labels.Selector
	moved    chan struct{}

	mu   sync.Mutex // taken to change the bookmark, which only run's goroutine does, and to save it
	mark bookmark
}

func (f *follower) run(ctx context.Context) (err error) {
	if err := f.open(ctx); err != nil {
		return err
	}
	f.moved = make(chan struct{}, 1)
	var saving sync.WaitGroup
	following, stop := context.WithCancel(ctx)
	saving.Go(func() { f.keepSaved(following) })
	defer func() {
		stop()
		saving.Wait()
		err = errors.Join(err, f.save())
	}()

	f.reader.Reading()
	for ctx.Err() == nil && err == nil {
		if err = f.follow(ctx); apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
			err = f.catchUp(ctx)
		}
	}
	return err
}

// open takes up the trigger's bookmark. Without one, the objects that exist are old, and are only noted.
func (f *follower) open(ctx context.Context) error {
	subject := fmt.Sprint(f.trigger.UID, " ", f.trigger.Spec.Type, " ", f.selector)
	note, err := f.courier.Queue.Note(ctx, event.OwnerOf(f.trigger))
	if err != nil || (json.Unmarshal(note, &f.mark) == nil && f.mark.Subject == subject) {
		return err
	}
	f.mark = bookmark{Subject: subject, Objects: map[string]known{}}
	f.mark.ResourceVersion, err = f.objects.List(ctx, func(obj Object) error {
		if f.selector.Matches(labels.Set(obj.GetLabels())) {
			f.note(watch.Added, obj)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return f.save()
}

func (f *follower) follow(ctx context.Context) error {
	for change, err := range f.objects.Watch(ctx, f.mark.ResourceVersion) {
		if err == nil && change.Type != watch.Bookmark {
			err = f.observe(ctx, change.Object, change.Type == watch.Deleted)
		}
		if err != nil {
			return err
		}
		f.advance(change.Object.GetResourceVersion())
	}
	return nil
}

// catchUp tells what a list shows to have changed, when the changes themselves are no longer known.
func (f *follower) catchUp(ctx context.Context) error {
	missing := maps.Clone(f.mark.Objects)
	resourceVersion, err := f.objects.List(ctx, func(obj Object) error {
		delete(missing, obj.GetName())
		return f.observe(ctx, obj, false)
	})
	for _, name := range slices.Sorted(maps.Keys(missing)) {
		if err == nil {
			err = f.report(ctx, watch.Deleted, f.remains(name))
		}
	}
	if err == nil {
		f.advance(resourceVersion)
	}
	return err
}

// observe tells how an object differs from what was told of it. One that comes to match the
// selector is added, and one that stops matching is deleted, as in Kubernetes.
func (f *follower) observe(ctx context.Context, obj Object, gone bool) error {
	before, told := f.mark.Objects[obj.GetName()]
	if told && before.UID != obj.GetUID() {
		if err := f.report(ctx, watch.Deleted, f.remains(obj.GetName())); err != nil {
			return err
		}
		told = false
	}
	switch present := !gone && f.selector.Matches(labels.Set(obj.GetLabels())); {
	case present && !told:
		return f.report(ctx, watch.Added, obj)
	case present && before.ResourceVersion != obj.GetResourceVersion():
		return f.report(ctx, watch.Modified, obj)
	case !present && told:
		return f.report(ctx, watch.Deleted, obj)
	}
	return nil
}

// remains is all that is known of an object that was deleted unseen.
func (f *follower) remains(name string) Object {
	obj := &unstructured.Unstructured{}
	obj.SetAPIVersion(f.mark.APIVersion)
	obj.SetKind(f.mark.Kind)
	obj.SetNamespace(f.trigger.Namespace)
	obj.SetName(name)
	obj.SetUID(f.mark.Objects[name].UID)
	obj.SetResourceVersion(f.mark.Objects[name].ResourceVersion)
	return obj
}

func (f *follower) report(ctx context.Context, change watch.EventType, obj Object) error {
	err := f.tell(ctx, change, obj)
	if err == nil {
		f.note(change, obj)
	}
	return err
}

func (f *follower) note(change watch.EventType, obj Object) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.mark.APIVersion, f.mark.Kind = obj.GetAPIVersion(), obj.GetKind()
	if f.mark.Objects[obj.GetName()] = (known{obj.GetUID(), obj.GetResourceVersion()}); change == watch.Deleted {
		delete(f.mark.Objects, obj.GetName())
	}
}

func (f *follower) advance(resourceVersion string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.mark.ResourceVersion = resourceVersion
	select {
	case f.moved <- struct{}{}:
	default:
	}
}

func (f *follower) keepSaved(ctx context.Context) {
	for ; ; sleep.For(ctx, savePause) {
		select {
		case <-f.moved:
			if err := f.save(); err != nil {
				f.reader.Trouble(err.Error())
			}
		case <-ctx.Done():
			return
		}
	}
}

func (f *follower) save() error {
	if now := f.view.Watches.Get(store.KeyOf(f.trigger)); now == nil || now.UID != f.trigger.UID {
		return nil // the note may be a namesake's by now
	}
	f.mu.Lock()
	note, err := json.Marshal(f.mark)
	f.mu.Unlock()
	if err != nil {
		return err
	}
	return f.courier.Queue.SaveNote(f.courier.Finishing(), event.OwnerOf(f.trigger), note)
}

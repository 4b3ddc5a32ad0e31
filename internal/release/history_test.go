package release_test

import (
	"strings"
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/store/storetest"
	"github.com/stokefn/stoke/internal/stoketest"
)

func TestOldVersionsAreCollectedAfterFiveSeconds(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		f.create("f", &v1.Versioning{Retain: 2})
		stoketest.Advance(time.Minute)
		f.change()
		f.change()
		stoketest.Advance(5*time.Second - time.Millisecond)
		stoketest.Equal(t, "the list of versions, while a route may still come to point at one,", f.versions(), "f-v1 f-v2 f-v3")
		stoketest.Advance(time.Millisecond)
		stoketest.Equal(t, "the list of versions after five seconds", f.versions(), "f-v2 f-v3")
	})
}

func TestAVersionIsKeptWhileSomethingPointsAtItOrItIsPublished(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		f.create("f", &v1.Versioning{Retain: 2})
		storetest.Create(t, f.store, &v1.FunctionAlias{ObjectMeta: storetest.Named("old"), Spec: v1.FunctionAliasSpec{FunctionName: "f", Version: "f-v1"}})
		stoketest.Advance(time.Second) // Two controllers write the alias, and either may have to try again.
		f.change()
		f.change()
		pinned := v1.HTTPTriggerSpec{RelativeURL: "/pinned", FunctionReference: v1.FunctionReference{Name: "f", Version: "f-v3"}}
		storetest.Create(t, f.store, &v1.HTTPTrigger{ObjectMeta: storetest.Named("pinned"), Spec: pinned})
		_, err := f.controller.Publish(t.Context(), storetest.Key("f"), "")
		stoketest.Must(t, err)
		for range 3 {
			f.change()
		}
		stoketest.Advance(time.Minute)
		stoketest.Equal(t, "the list of versions", f.versions(), "f-v1 f-v3 f-v5 f-v6")

		storetest.Edit(t, f.store, "f", func(fn *v1.Function) { fn.Spec.Versioning.Mode = v1.VersioningManual })
		stoketest.Advance(time.Minute)
		storetest.Delete[*v1.HTTPTrigger](t, f.store, "pinned")
		storetest.Delete[*v1.FunctionAlias](t, f.store, "old")
		stoketest.Advance(5 * time.Second)
		// f-v3 is published, f-v6 is serving, and f-v5 is where a rollback would go.
		stoketest.Equal(t, "the list of versions that nothing points at", f.versions(), "f-v3 f-v5 f-v6")
	})
}

func TestAVersionIsKeptWhileItIsADestination(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		f.create("f", &v1.Versioning{Retain: 2})
		f.change()
		f.create("caller", nil)
		pinned := func(version string) *v1.Destination {
			return &v1.Destination{Function: &v1.FunctionReference{Name: "f", Version: version}}
		}
		setDestinations := func(onSuccess, onFailure *v1.Destination) {
			storetest.Edit(t, f.store, "caller", func(fn *v1.Function) {
				fn.Spec.Invocation = &v1.InvocationConfig{OnSuccess: onSuccess, OnFailure: onFailure}
			})
		}
		setDestinations(pinned("f-v1"), pinned("f-v2"))
		for range 3 {
			f.change()
		}
		stoketest.Advance(time.Minute)
		stoketest.Equal(t, "the list of versions", f.versions(), "caller-v1 f-v1 f-v2 f-v4 f-v5")

		setDestinations(nil, pinned("f-v2"))
		stoketest.Advance(time.Minute)
		stoketest.Equal(t, "the list of versions once f-v1 is no destination", f.versions(), "caller-v1 f-v2 f-v4 f-v5")
	})
}

func TestDeletingOldVersionsOnRequestKeepsTheRollbackTarget(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		f.create("f", nil)
		for range 3 {
			f.change()
		}
		deleted, err := f.controller.DeleteOldVersions(t.Context(), storetest.Key("f"), 1)
		stoketest.Must(t, err)
		stoketest.Equal(t, "the deleted versions", strings.Join(deleted, " "), "f-v1 f-v2")
		history, err := f.controller.History(t.Context(), storetest.Key("f"))
		stoketest.Must(t, err)
		stoketest.Equal(t, "the number of versions left", len(history.Items), 2)
		stoketest.Equal(t, "the rollback target", history.RollbackTarget, "f-v3")
	})
}

func TestTheRollbackTargetIsKeptWhenTheReplacedVersionIsGone(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		f.create("f", nil)
		for range 3 {
			f.change()
		}
		storetest.Delete[*v1.FunctionVersion](t, f.store, "f-v3")
		stoketest.Advance(time.Second)

		_, err := f.controller.DeleteOldVersions(t.Context(), storetest.Key("f"), 1)
		stoketest.Must(t, err)
		stoketest.Equal(t, "the list of versions", f.versions(), "f-v2 f-v4")
		history, err := f.controller.History(t.Context(), storetest.Key("f"))
		stoketest.Must(t, err)
		stoketest.Equal(t, "the rollback target", history.RollbackTarget, "f-v2")
	})
}

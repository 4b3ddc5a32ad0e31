package rollout_test

import (
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/compute/pool/pooltest"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/resource/store/storetest"
	"github.com/stokefn/stoke/internal/stoketest"
)

// This file tests what happens when others write during a release.

func TestAnEditDuringAReleaseIsKept(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		f.release(api("old"))
		submitted := f.submit(api("new"))
		f.awaitPhase(submitted, v1.ReleaseLoading)
		storetest.Edit(t, f.store, "api", func(route *v1.HTTPTrigger) { route.Spec.RequireToken = true })
		storetest.Edit(t, f.store, "api", func(fn *v1.Function) { fn.Spec.FunctionTimeout = 7 })

		f.awaitSuccess(submitted)
		f.expectServing("api runs new", "/api is private")
		fn := storetest.Get[*v1.Function](t, f.store, "api")
		stoketest.Equal(t, "the serving version's timeout", f.view.VersionOf(fn, fn.Status.Version).Spec.Snapshot.FunctionTimeout, 7)
	})
}

func TestAnEditOfTheSameFieldIsAConflict(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		f.release(project(function{name: "api", code: "old", db: "old"}))
		submitted := f.submit(project(function{name: "api", code: "new", db: "new"}))
		f.awaitPhase(submitted, v1.ReleaseLoading)
		storetest.Edit(t, f.store, "api-env", func(secret *v1.Secret) { secret.Data["DB"] = []byte("rotated") })

		stoketest.Contains(t, f.awaitFailure(submitted, v1.ReasonConflict), "DB", "secret api-env was changed by someone else")
		f.expectServing("api runs old rotated", "/api is public")
	})
}

func TestAReleaseDoesNotBringBackAFunctionThatIsDeletedMeanwhile(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		f.release(api("old"))
		submitted := f.submit(api("new"))
		f.awaitPhase(submitted, v1.ReleaseLoading)
		storetest.Delete[*v1.Function](t, f.store, "api")

		stoketest.Contains(t, f.awaitFailure(submitted, v1.ReasonConflict), "was deleted while the release ran")
		stoketest.Equal(t, "the objects", f.names(kind.Function, kind.FunctionVersion, kind.Package, kind.HTTPTrigger), "")
	})
}

// createUser stores a function outside the project, with the same code and Secret as the function api.
func (f *fixture) createUser(name string) {
	spec := storetest.Get[*v1.Function](f.t, f.store, "api").Spec
	storetest.Create(f.t, f.store, &v1.Function{ObjectMeta: storetest.Named(name), Spec: spec})
	stoketest.Advance(100 * time.Millisecond)
}

// passCanary reports successful calls to a version until a release has ended.
func (f *fixture) passCanary(submitted *v1.Release, function, version string) {
	for range 100 {
		if f.view.Releases.Get(store.KeyOf(submitted)).HasEnded() {
			return
		}
		f.reportCalls(function, version, 200)
		stoketest.Advance(time.Minute)
	}
}

func TestAnAffectedFunctionMayBeDeletedAfterItsTrial(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		f.release(project(function{name: "api", code: "old", db: "old"}))
		for _, name := range []string{"a", "b", "c", "d"} {
			f.createUser(name)
		}
		submitted := f.submit(project(function{name: "api", code: "old", db: "new"}))
		// Three trials run at once, so two of the four users have passed by now.
		stoketest.Advance(loadTime * 3 / 2)
		var passed []string
		for _, instance := range f.pool.Instances("default") {
			if instance.State == v1.InstanceReady && instance.Function != "api" && instance.Function != "" {
				passed = append(passed, instance.Function)
			}
		}
		storetest.Delete[*v1.Function](t, f.store, passed[0])
		f.awaitSuccess(submitted)
	})
}

func TestASecretThatGetsAUserDuringTheReleaseStaysUntilThatUserIsGone(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		f.release(project(function{name: "api", code: "old", db: "old"}))
		submitted := f.submit(project(function{name: "docs", code: "new"}))
		f.awaitPhase(submitted, v1.ReleaseLoading)
		f.createUser("other")
		f.awaitSuccess(submitted)
		f.expectServing("docs runs new", "/docs is public", "other runs old old")

		storetest.Delete[*v1.Function](t, f.store, "other")
		stoketest.Advance(time.Second)
		stoketest.Equal(t, "the packages and Secrets", f.names(kind.Package, kind.Secret), "docs-new")
	})
}

func TestAValueThatIsRotatedDuringACanaryIsKept(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		f.release(project(function{name: "api", code: "old", db: "old"}))
		submitted := f.submit(project(function{name: "api", code: "new", db: "new", hasCanary: true}))
		f.awaitPhase(submitted, v1.ReleaseCanary)
		storetest.Edit(t, f.store, "api-env", func(secret *v1.Secret) { secret.Data["DB"] = []byte("rotated") })
		f.passCanary(submitted, "api", "api-v2")
		f.awaitSuccess(submitted)
		f.expectServing("api runs new rotated", "/api is public")
	})
}

func TestARouteThatSomeoneCreatesDuringACanaryIsNeitherTakenNorDeleted(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		f.release(api("old"))
		submitted := f.submit(project(function{name: "api", code: "new", hasCanary: true}, function{name: "docs", code: "new"}))
		f.awaitPhase(submitted, v1.ReleaseCanary)
		theirs := v1.HTTPTriggerSpec{Prefix: "/theirs", FunctionReference: v1.FunctionReference{Name: "api"}}
		storetest.Create(t, f.store, &v1.HTTPTrigger{ObjectMeta: storetest.Named("docs"), Spec: theirs})
		f.passCanary(submitted, "api", "api-v2")
		stoketest.Contains(t, f.awaitFailure(submitted, v1.ReasonConflict), "route docs was created by someone else")
		f.expectServing("api runs old", "/api is public", "/theirs is public")
	})
}

func TestARouteStaysPrivateIfTheOldCodeCannotBeBroughtBack(t *testing.T) {
	withControllers(t, func(_ *testing.T, f *fixture) {
		f.release(project(function{name: "api", code: "old"}, function{name: "docs", code: "old"}))
		submitted := f.submit(project(function{name: "api", code: "new", isPrivate: true}, function{name: "docs", code: "new", hasCanary: true}))
		f.awaitPhase(submitted, v1.ReleaseCanary)
		f.driver.SetBehavior(pooltest.Behavior{LoadError: &pool.CodeError{Message: "the database is down"}})
		stoketest.Advance(time.Hour)
		f.failCanariesUntilEnd(submitted)
		f.expectServing("api runs new", "/api is private", "docs runs old", "/docs is public")
	})
}

func TestAFailedCanaryEndsTheReleaseWhileAnotherCanaryWaitsForCalls(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		f.release(project(function{name: "api", code: "old"}, function{name: "docs", code: "old"}))
		submitted := f.submit(project(function{name: "api", code: "new", hasCanary: true}, function{name: "docs", code: "new", hasCanary: true}))
		f.awaitPhase(submitted, v1.ReleaseCanary)
		stoketest.Advance(10 * time.Second)
		f.reportCalls("docs", "docs-v2", 500)
		stoketest.Contains(t, f.awaitFailure(submitted, v1.ReasonCanaryFailed), "docs-v2")
	})
}

func TestAnUndoLeavesWhatALimitedTokenWroteLimited(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		f.release(api("old"))
		env := storetest.Get[*v1.Environment](t, f.store, "node")
		env.Spec.Poolsize = new(1)
		spec := project(function{name: "api", code: "new", hasCanary: true})
		spec.Changes = append(spec.Changes, change(v1.ActionUpdate, env, "spec.poolsize"))
		submitted, err := f.releases.Submit(t.Context(), limitedToken, &v1.Release{ObjectMeta: storetest.Named(""), Spec: spec})
		stoketest.Must(t, err)
		f.awaitPhase(submitted, v1.ReleaseCanary)
		storetest.Edit(t, f.store, "node", func(env *v1.Environment) { env.Spec.Runtime.Image = "theirs" })

		stoketest.Must(t, f.releases.Cancel(limitedToken, store.KeyOf(submitted)))
		f.awaitFailure(submitted, v1.ReasonCancelled)
		stoketest.Equal(t, "whether the environment is limited", kind.IsLimited(storetest.Get[*v1.Environment](t, f.store, "node")), true)
	})
}

func TestARollbackDoesNotBringBackWhatSomeoneHasDeleted(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		f.release(project(function{name: "api", code: "old"}, function{name: "docs", code: "old"}))
		f.release(project(function{name: "api", code: "new", isPrivate: true}, function{name: "docs", code: "new"}))
		storetest.Delete[*v1.HTTPTrigger](t, f.store, "api")
		storetest.Delete[*v1.Function](t, f.store, "docs")
		stoketest.Advance(time.Second)
		f.release(rollback(""))
		f.expectServing("api runs old")
		stoketest.Equal(t, "the packages", f.names(kind.Package), "api-old")
	})
}

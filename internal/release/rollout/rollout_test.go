package rollout_test

import (
	"fmt"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/resource/store/storetest"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/internal/storage/blob"
)

// api returns a release of a project whose one function has the given code.
func api(code string) v1.ReleaseSpec { return project(function{name: "api", code: code}) }

func TestAnUnchangedProjectLoadsNothing(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		f.release(project(oldProject...))
		loads := len(f.driver.Loads())
		stoketest.Equal(t, "the phase", f.release(project(oldProject...)).Status.Phase, v1.ReleaseUnchanged)
		stoketest.Equal(t, "the number of loads", len(f.driver.Loads()), loads)

		f.release(project(oldProject[0], oldProject[1], function{name: "gone", code: "new"}))
		stoketest.Equal(t, "the number of loads after one change", len(f.driver.Loads()), loads+1)
	})
}

func TestNewValuesAreTriedBeforeTheyAreStored(t *testing.T) {
	for _, next := range []function{{name: "api", code: "broken", db: "new"}, {name: "api", code: "old", db: "broken"}} {
		withControllers(t, func(t *testing.T, f *fixture) {
			f.release(project(function{name: "api", code: "old", db: "old"}))
			before := storetest.Get[*v1.Secret](t, f.store, "api-env")
			message := f.awaitFailure(f.submit(project(next)), v1.ReasonLoadFailed)
			stoketest.Contains(t, message, "it is broken", "api-v1 is still serving")
			stoketest.Equal(t, "the Secret", storetest.Get[*v1.Secret](t, f.store, "api-env"), before)
			stoketest.Equal(t, "the packages and Secrets", f.names(kind.Package, kind.Secret), "api-env api-old")
			f.expectServing("api runs old old", "/api is public")
		})
	}
}

func TestAFailedFirstReleaseLeavesNothing(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		f.awaitFailure(f.submit(project(function{name: "api", code: "broken", db: "new"}, function{name: "docs", code: "new"})), v1.ReasonLoadFailed)
		stoketest.Equal(t, "the objects", f.names(kind.Function, kind.FunctionVersion, kind.Package, kind.Secret, kind.HTTPTrigger), "")
	})
}

func TestConcurrentReleasesRunInOrderAndLeakNothing(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		var submitted []*v1.Release
		for i := range 4 {
			submitted = append(submitted, f.submit(api(fmt.Sprint("code", i))))
		}
		f.awaitPhase(submitted[3], v1.ReleaseQueued)
		for _, release := range submitted {
			f.awaitSuccess(release)
		}
		f.expectServing("api runs code3", "/api is public")
		stoketest.Equal(t, "the packages", f.names(kind.Package), "api-code3")
	})
}

func TestWhatAReleaseMadeIsDeletedWithItsFunction(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		f.release(project(oldProject...))
		f.stop()
		storetest.Delete[*v1.Function](t, f.store, "api")
		// A private function takes the name before the server has seen the deletion.
		fn := &v1.Function{ObjectMeta: storetest.Named("api")}
		fn.Spec.Environment.Name = "node"
		fn.Spec.Package.PackageRef.Name = "docs-old"
		storetest.Create(t, f.store, fn)

		f.start()
		stoketest.Advance(time.Minute)
		stoketest.Equal(t, "the objects", f.names(kind.Package, kind.Secret, kind.HTTPTrigger), "docs docs-old gone gone-old")
	})
}

func TestACanaryStartsBehindTheNewRestrictionAndKeepsItWhenCancelled(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		f.release(api("old"))
		submitted := f.submit(project(function{name: "api", code: "new", isPrivate: true, hasCanary: true}))
		f.awaitPhase(submitted, v1.ReleaseCanary)
		f.expectServing("api runs old", "/api is private")

		stoketest.Must(t, f.releases.Cancel(admin, store.KeyOf(submitted)))
		f.awaitFailure(submitted, v1.ReasonCancelled)
		f.expectServing("api runs old", "/api is private")
		stoketest.Equal(t, "the packages", f.names(kind.Package), "api-old")
	})
}

func TestNewCodeTakesThePlaceOfACanary(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		f.release(api("old"))
		canary := f.submit(project(function{name: "api", code: "new", hasCanary: true}))
		f.awaitPhase(canary, v1.ReleaseCanary)
		f.release(api("newest"))
		stoketest.Contains(t, f.awaitFailure(canary, v1.ReasonCancelled), "release shop-3 took its place")
		f.expectServing("api runs newest", "/api is public")
	})
}

func TestEachRollbackGoesBackOneMoreRelease(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		f.release(api("first"))
		f.release(api("second"))
		f.awaitFailure(f.submit(api("broken")), v1.ReasonLoadFailed)
		f.release(api("third"))
		for _, code := range []string{"second", "first"} {
			f.release(rollback(""))
			f.expectServing("api runs "+code, "/api is public")
		}
		for to, want := range map[string]string{"": "no release from before release 1", "3": "has not taken effect", "9": "has no release 9"} {
			_, err := f.releases.Submit(t.Context(), admin, &v1.Release{ObjectMeta: storetest.Named(""), Spec: rollback(to)})
			stoketest.Contains(t, fmt.Sprint(err), want)
		}
		f.release(rollback("4"))
		f.expectServing("api runs third", "/api is public")
	})
}

func TestARollbackKeepsWhatOthersHaveChangedSince(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		f.release(project(function{name: "api", code: "old", db: "old"}))
		f.release(project(function{name: "api", code: "new", db: "new"}))
		storetest.Edit(t, f.store, "api-env", func(secret *v1.Secret) { secret.Data["DB"] = []byte("rotated") })
		storetest.Edit(t, f.store, "api", func(route *v1.HTTPTrigger) { route.Spec.RequireToken = true })
		stoketest.Advance(time.Minute)

		f.release(rollback(""))
		f.expectServing("api runs old rotated", "/api is private")
	})
}

func TestOldReleasesAndTheirRecordsAreDeleted(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		for i := range 23 {
			f.release(api(fmt.Sprint("code", i+1)))
		}
		stoketest.Advance(time.Minute)
		kept := f.view.ReleasesOf(storetest.Key("shop"))
		stoketest.Equal(t, "the oldest release", kept[0].Name, "shop-4")
		records, err := f.blobs.List(t.Context(), blob.ReleaseRecords)
		stoketest.Must(t, err)
		stoketest.Equal(t, "the number of records", len(records), len(kept))

		f.release(rollback("4"))
		f.expectServing("api runs code4", "/api is public")
	})
}

func TestAProjectCannotTakeAnotherProjectsFunction(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		f.release(api("old"))
		other := api("new")
		other.Subject = "other"
		stoketest.Contains(t, f.awaitFailure(f.submit(other), v1.ReasonConflict), "function api belongs to project shop")
		f.expectServing("api runs old", "/api is public")
	})
}

func TestAReleaseStaysWithinItsTokensNamespace(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		secret := &v1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "other", Name: "db"}}
		spec := v1.ReleaseSpec{Subject: "shop", Changes: []v1.Change{change(v1.ActionReplace, secret)}}
		_, err := f.releases.Submit(t.Context(), limitedToken, &v1.Release{ObjectMeta: storetest.Named(""), Spec: spec})
		stoketest.Equal(t, "whether the API forbids it", apierrors.IsForbidden(err), true)

		writtenWithKubectl := storetest.Create(t, f.store, &v1.Release{ObjectMeta: storetest.Named("by-hand"), Spec: spec})
		stoketest.Advance(time.Second)
		stoketest.Contains(t, f.awaitFailure(writtenWithKubectl, v1.ReasonRefused), "secret db is in namespace other")
		stoketest.Equal(t, "the Secrets", f.names(kind.Secret), "")
	})
}

func TestAPreviewDoesNotTellAReadOnlyTokenWhetherItHasGuessedAValue(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		f.release(project(function{name: "api", code: "old", db: "right"}))
		reader := v1.Token{Name: "reader", Namespace: "default", Access: v1.AccessRead}
		preview := func(guess string) string {
			spec := project(function{name: "api", code: "old", db: guess})
			result, err := f.releases.Preview(t.Context(), reader, &v1.Release{ObjectMeta: storetest.Named(""), Spec: spec})
			stoketest.Must(t, err)
			return result.Diff
		}
		stoketest.Equal(t, "the diff for the right guess", preview("right"), preview("wrong"))
	})
}

func TestARestrictionOfARouteEndsWithTheSwitch(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		f.release(project(function{name: "api", code: "old"}, function{name: "docs", code: "old"}))
		// The route api is pointed at docs, so its callers must not reach the new code of api during the canary.
		route := storetest.Get[*v1.HTTPTrigger](t, f.store, "api")
		route.Spec.FunctionReference.Name = "docs"
		spec := v1.ReleaseSpec{Subject: "shop", Changes: function{name: "api", code: "new", hasCanary: true}.changes()}
		spec.Changes[1] = change(v1.ActionUpdate, route, "spec.functionref")
		submitted := f.submit(spec)
		f.awaitPhase(submitted, v1.ReleaseCanary)
		f.expectServing("api runs old", "/api is private", "docs runs old", "/docs is public")

		f.passCanary(submitted, "api", "api-v2")
		f.expectServing("api runs new", "/api is public", "docs runs old", "/docs is public")
	})
}

func TestNewValuesAloneGoThroughACanary(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		withValue := func(db string) v1.ReleaseSpec {
			return project(function{name: "api", code: "old", db: db, hasCanary: true})
		}
		f.release(withValue("old"))
		submitted := f.submit(withValue("bad"))
		f.awaitPhase(submitted, v1.ReleaseCanary)
		f.expectServing("api runs old old", "/api is public")
		f.failCanariesUntilEnd(submitted)
		f.awaitFailure(submitted, v1.ReasonCanaryFailed)
		f.expectServing("api runs old old", "/api is public")

		submitted = f.submit(withValue("good"))
		f.awaitPhase(submitted, v1.ReleaseCanary)
		f.passCanary(submitted, "api", "api-v3")
		f.awaitSuccess(submitted)
		f.expectServing("api runs old good", "/api is public")
		stoketest.Equal(t, "the phase of the same release again", f.release(withValue("good")).Status.Phase, v1.ReleaseUnchanged)
		f.release(rollback(""))
		f.expectServing("api runs old old", "/api is public")
	})
}

func TestARestoreIgnoresAVersionWhoseFunctionItDoesNotCreate(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		f.release(api("old"))
		version := storetest.Get[*v1.FunctionVersion](t, f.store, "api-v1")
		spec := v1.ReleaseSpec{Subject: v1.RestoreSubject, Changes: []v1.Change{change(v1.ActionSet, version)}}
		stoketest.Equal(t, "the phase", f.release(spec).Status.Phase, v1.ReleaseUnchanged)
	})
}

package rollout_test

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/internal/storage/blob"
)

// From the old project to the new project, api gets new code and a new Secret, and becomes private. docs becomes public.
// The function gone is deleted, and the function added is created.
var (
	oldProject = []function{{name: "api", code: "old", db: "old"}, {name: "docs", code: "old", isPrivate: true}, {name: "gone", code: "old"}}
	newProject = []function{{name: "api", code: "new", db: "new", isPrivate: true}, {name: "docs", code: "new"}, {name: "added", code: "new"}}

	oldServing = []string{"api runs old old", "/api is public", "docs runs old", "/docs is private", "gone runs old", "/gone is public"}
	newServing = []string{"api runs new new", "/api is private", "docs runs new", "/docs is public", "added runs new", "/added is public"}
)

// expectSafe checks a state between the two projects. Code runs only with its own Secret, and private code is never public.
func expectSafe(t *testing.T, serving []string) {
	t.Helper()
	has := func(line string) bool { return slices.Contains(serving, line) }
	hasOwnSecret := has("api runs old old") || has("api runs new new")
	isExposed := (has("api runs new new") && has("/api is public")) || (has("docs runs old") && has("/docs is public"))
	hasRouteAlone := (has("/added is public") && !has("added runs new")) || (has("/gone is public") && !has("gone runs old"))
	if !hasOwnSecret || isExposed || hasRouteAlone {
		t.Errorf("this state is unsafe: %q", serving)
	}
}

func TestACrashAtAnyWriteLeavesTheOldReleaseOrTheNew(t *testing.T) {
	brokenProject := append(slices.Clone(newProject), function{name: "bad", code: "broken"})
	failingCanary := slices.Clone(newProject)
	failingCanary[0].hasCanary = true
	for name, test := range map[string]struct {
		earlier   [][]function
		release   v1.ReleaseSpec
		reason    string
		serving   []string
		remaining string
	}{
		"a deploy": {
			earlier: [][]function{oldProject}, release: project(newProject...), serving: newServing,
			remaining: "added added-new added-v1 api api-env api-new api-v1 api-v2 docs docs-new docs-v1 docs-v2",
		},
		"a rollback": {
			earlier: [][]function{oldProject, newProject}, release: rollback(""), serving: oldServing,
			remaining: "api api-env api-old api-v1 api-v2 api-v3 docs docs-old docs-v1 docs-v2 gone gone-old gone-v1",
		},
		"a failed trial": {
			earlier: [][]function{oldProject}, release: project(brokenProject...), reason: v1.ReasonLoadFailed, serving: oldServing,
			remaining: "api api-env api-old api-v1 docs docs-old docs-v1 gone gone-old gone-v1",
		},
		"a failed canary": {
			earlier: [][]function{oldProject}, release: project(failingCanary...), reason: v1.ReasonCanaryFailed, serving: oldServing,
			remaining: "api api-env api-old api-v1 api-v2 docs docs-old docs-v1 docs-v2 gone gone-old gone-v1",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			copiesDir := t.TempDir()
			var submitted *v1.Release
			var crashes []diskCopy
			withControllers(t, func(_ *testing.T, f *fixture) {
				for _, functions := range test.earlier {
					f.release(project(functions...))
				}
				stopCopying := f.disk.copyAfterEachWrite(copiesDir)
				submitted = f.submit(test.release)
				f.failCanariesUntilEnd(submitted)
				crashes = stopCopying()
			})
			t.Logf("restarting after each of %d writes", len(crashes))

			// The first write stores the release's request, and the second stores the release.
			for _, crash := range crashes[1:] {
				synctest.Test(t, func(t *testing.T) {
					time.Sleep(time.Until(crash.time))
					f := newFixture(t, crash.dir)
					expectSafe(t, f.serving())

					f.start()
					ready := condition.Ready(f.failCanariesUntilEnd(submitted))
					if ready.IsFalse() != (test.reason != "") || (ready.IsFalse() && ready.Reason != test.reason) {
						t.Errorf("the release ended with %+v", ready)
					}
					f.expectServing(test.serving...)
					stoketest.Equal(t, "the objects", f.names(kind.Function, kind.FunctionVersion, kind.Package, kind.Secret), test.remaining)
					f.expectOnlyJournals()
				})
			}
		})
	}
}

// expectOnlyJournals checks that the only stored records are the journals of the successful releases.
func (f *fixture) expectOnlyJournals() {
	successes := 0
	for release := range f.view.Releases.All() {
		if release.Status.Phase == v1.ReleaseSucceeded {
			successes++
		}
	}
	records, err := f.blobs.List(f.t.Context(), blob.ReleaseRecords)
	stoketest.Must(f.t, err)
	stoketest.Equal(f.t, "the number of records", len(records), successes)
}

// failCanariesUntilEnd returns a release once it has ended. Meanwhile every call to a canary fails.
func (f *fixture) failCanariesUntilEnd(submitted *v1.Release) *v1.Release {
	for range 600 {
		if f.view.Releases.Get(store.KeyOf(submitted)).HasEnded() {
			break
		}
		for fn := range f.view.Functions.All() {
			if canary := fn.Status.Canary; canary != nil && canary.Status == v1.CanaryPending {
				f.reportCalls(fn.Name, canary.Version, 500)
			}
		}
		stoketest.Advance(loadTime)
	}
	return f.await(submitted)
}

func TestAReleaseThatIsDeletedWhileNoServerRunsIsCleanedUp(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		f.release(project(oldProject...))
		submitted := f.submit(project(newProject...))
		f.awaitPhase(submitted, v1.ReleaseLoading)
		f.stop()
		submitted.ResourceVersion = ""
		_, err := f.store.Delete(t.Context(), submitted)
		stoketest.Must(t, err)

		f.start()
		stoketest.Advance(time.Minute)
		f.expectServing(oldServing...)
		stoketest.Equal(t, "the objects", f.names(kind.Function, kind.Package, kind.Secret), "api api-env api-old docs docs-old gone gone-old")
	})
}

func TestTheRecordOfAReleaseHidesItsSecrets(t *testing.T) {
	withControllers(t, func(t *testing.T, f *fixture) {
		ended := f.release(project(function{name: "api", code: "old", db: "hunter2"}))
		records, err := f.blobs.List(t.Context(), blob.ReleaseRecords)
		stoketest.Must(t, err)
		stoketest.Equal(t, "the number of records", len(records), 1)
		stoketest.Equal(t, "the record", records[0].Sum, ended.Status.Journal.Sum)
		stoketest.Equal(t, "the changes in the release", len(ended.Spec.Changes), 0)

		record := f.read(blob.ReleaseRecords, records[0].Sum)
		if strings.Contains(record, "api-env") || strings.Contains(record, base64.StdEncoding.EncodeToString([]byte("hunter2"))) {
			t.Errorf("the record can be read: %q", record)
		}
	})
}

package sqlstore

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/resource/store/storetest"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/internal/storage/sqlite"
)

// newDatabasePath returns a path with characters that must be escaped in a SQLite URI.
func newDatabasePath(t *testing.T) string { return filepath.Join(t.TempDir(), "a b?#%.db") }

func openStore(t *testing.T, path string) *Store {
	t.Helper()
	s, err := Open(t.Context(), path)
	stoketest.Must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func createPackage(t *testing.T, s *Store, name string) *v1.Package {
	t.Helper()
	pkg := &v1.Package{ObjectMeta: metav1.ObjectMeta{Namespace: "one", Name: name}}
	created, err := s.Create(t.Context(), pkg)
	stoketest.Must(t, err)
	return created.(*v1.Package)
}

// firstChangeAfter watches packages from a resource version. It returns the name of the first package that changed,
// or the watch's error.
func firstChangeAfter(t *testing.T, s *Store, after string) (string, error) {
	for event, err := range s.Watch(t.Context(), kind.Package, "", after) {
		if err != nil {
			return "", err
		}
		return event.Object.GetName(), nil
	}
	return "", nil
}

func TestMeetsTheContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store { return openStore(t, newDatabasePath(t)) })
}

func TestReopeningKeepsEverything(t *testing.T) {
	path := newDatabasePath(t)
	s := openStore(t, path)
	pkg := createPackage(t, s, "kept")
	pkg.Status.BuildStatus = v1.BuildNone
	kept, err := s.UpdateStatus(t.Context(), pkg)
	stoketest.Must(t, err)
	deleted, err := s.Delete(t.Context(), createPackage(t, s, "deleted"))
	stoketest.Must(t, err)
	stoketest.Must(t, s.Close())

	got, resourceVersion, err := openStore(t, path).List(t.Context(), kind.Package, "")
	stoketest.Must(t, err)
	if diff := cmp.Diff([]v1.Object{kept}, got); diff != "" {
		t.Error(diff)
	}
	if resourceVersion != deleted.GetResourceVersion() {
		t.Errorf("resumed at resource version %s, want %s", resourceVersion, deleted.GetResourceVersion())
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	path := newDatabasePath(t)
	db, err := sqlite.Open(t.Context(), path, sqlite.SurvivesPowerLoss, append(slices.Clone(migrations), "CREATE TABLE later (x)"))
	stoketest.Must(t, err)
	stoketest.Must(t, db.Close())

	_, err = Open(t.Context(), path)
	for _, want := range []string{path, "newer Stoke", "format " + strconv.Itoa(len(migrations)+1), "upgrade Stoke"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestAWatchExpiresOnceItsChangesAreDropped(t *testing.T) {
	// Each function drops the changes so far from the history, and returns the store to use afterwards.
	waysToDropChanges := map[string]func(*testing.T, *Store, string) *Store{
		"by a restart": func(t *testing.T, s *Store, path string) *Store {
			stoketest.Must(t, s.Close())
			return openStore(t, path)
		},
		"to make room": func(_ *testing.T, s *Store, _ string) *Store {
			s.histories[kind.Package].add(change{revision: s.revision, json: make([]byte, maxHistoryBytes)})
			return s
		},
	}
	for name, dropChanges := range waysToDropChanges {
		t.Run(name, func(t *testing.T) {
			path := newDatabasePath(t)
			s := openStore(t, path)
			old := createPackage(t, s, "old")
			recent := createPackage(t, s, "recent")
			s = dropChanges(t, s, path)
			createPackage(t, s, "new")
			if got, err := firstChangeAfter(t, s, old.ResourceVersion); !apierrors.IsResourceExpired(err) {
				t.Errorf("from before the gap: got %q, %v; want Expired", got, err)
			}
			if got, err := firstChangeAfter(t, s, recent.ResourceVersion); got != "new" {
				t.Errorf("from after the gap: got %q, %v; want new", got, err)
			}
		})
	}
}

func TestAWatchRefusesAResourceVersionThatIsNotANumber(t *testing.T) {
	if _, err := firstChangeAfter(t, openStore(t, newDatabasePath(t)), "latest"); !apierrors.IsBadRequest(err) {
		t.Errorf("got %v, want BadRequest", err)
	}
}

func TestAnUpdateThatChangesNothingIsNotCommitted(t *testing.T) {
	s := openStore(t, newDatabasePath(t))
	pkg := createPackage(t, s, "a")
	_, err := s.Update(t.Context(), pkg)
	stoketest.Must(t, err)
	_, err = s.UpdateStatus(t.Context(), pkg)
	stoketest.Must(t, err)
	createPackage(t, s, "b")
	if got, err := firstChangeAfter(t, s, pkg.ResourceVersion); got != "b" {
		t.Errorf("the next change is to %q (%v), want b", got, err)
	}
}

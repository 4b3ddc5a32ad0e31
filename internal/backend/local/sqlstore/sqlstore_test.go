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

func newPath(t *testing.T) string { return filepath.Join(t.TempDir(), "a b?#%.db") }

func open(t *testing.T, path string) *Store {
	t.Helper()
	s, err := Open(t.Context(), path)
	stoketest.Must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func create(t *testing.T, s *Store, name string) *v1.Package {
	t.Helper()
	pkg := &v1.Package{ObjectMeta: metav1.ObjectMeta{Namespace: "one", Name: name}}
	created, err := s.Create(t.Context(), pkg)
	stoketest.Must(t, err)
	return created.(*v1.Package)
}

// firstAfter returns the name in the first event of a watch, or its error.
func firstAfter(t *testing.T, s *Store, after string) (string, error) {
	for event, err := range s.Watch(t.Context(), kind.Package, "", after) {
		if err != nil {
			return "", err
		}
		return event.Object.GetName(), nil
	}
	return "", nil
}

func TestMeetsTheContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store { return open(t, newPath(t)) })
}

func TestReopeningKeepsEverything(t *testing.T) {
	path := newPath(t)
	s := open(t, path)
	pkg := create(t, s, "kept")
	pkg.Status.BuildStatus = v1.BuildNone
	kept, err := s.UpdateStatus(t.Context(), pkg)
	stoketest.Must(t, err)
	deleted, err := s.Delete(t.Context(), create(t, s, "deleted"))
	stoketest.Must(t, err)
	stoketest.Must(t, s.Close())

	got, resourceVersion, err := open(t, path).List(t.Context(), kind.Package, "")
	stoketest.Must(t, err)
	if diff := cmp.Diff([]v1.Object{kept}, got); diff != "" {
		t.Error(diff)
	}
	if resourceVersion != deleted.GetResourceVersion() {
		t.Errorf("resumed at resource version %s, want %s", resourceVersion, deleted.GetResourceVersion())
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	path := newPath(t)
	db, err := sqlite.Open(t.Context(), path, sqlite.PowerLoss, append(slices.Clone(migrations), "CREATE TABLE later (x)"))
	stoketest.Must(t, err)
	stoketest.Must(t, db.Close())

	_, err = Open(t.Context(), path)
	for _, want := range []string{path, "newer Stoke", "format " + strconv.Itoa(len(migrations)+1), "upgrade Stoke"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestAWatchExpiresOnceItsChangesAreForgotten(t *testing.T) {
	for name, forget := range map[string]func(*testing.T, *Store, string) *Store{
		"by a restart": func(t *testing.T, s *Store, path string) *Store {
			stoketest.Must(t, s.Close())
			return open(t, path)
		},
		"to make room": func(_ *testing.T, s *Store, _ string) *Store {
			s.histories[kind.Package].add(change{revision: s.revision, json: make([]byte, historyBytes)})
			return s
		},
	} {
		t.Run(name, func(t *testing.T) {
			path := newPath(t)
			s := open(t, path)
			old, recent := create(t, s, "old"), create(t, s, "recent")
			s = forget(t, s, path)
			create(t, s, "new")
			if got, err := firstAfter(t, s, old.ResourceVersion); !apierrors.IsResourceExpired(err) {
				t.Errorf("from before the gap: got %q, %v; want Expired", got, err)
			}
			if got, err := firstAfter(t, s, recent.ResourceVersion); got != "new" {
				t.Errorf("from after the gap: got %q, %v; want new", got, err)
			}
		})
	}
}

func TestAWatchRefusesAResourceVersionThatIsNoNumber(t *testing.T) {
	if _, err := firstAfter(t, open(t, newPath(t)), "latest"); !apierrors.IsBadRequest(err) {
		t.Errorf("got %v, want BadRequest", err)
	}
}

func TestAnUpdateThatChangesNothingIsNoWrite(t *testing.T) {
	s := open(t, newPath(t))
	pkg := create(t, s, "a")
	_, err := s.Update(t.Context(), pkg)
	stoketest.Must(t, err)
	_, err = s.UpdateStatus(t.Context(), pkg)
	stoketest.Must(t, err)
	create(t, s, "b")
	if got, err := firstAfter(t, s, pkg.ResourceVersion); got != "b" {
		t.Errorf("the next change is to %q (%v), want b", got, err)
	}
}

// Package blobtest is a conformance test suite that every implementation of [blob.Store] must pass.
package blobtest

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/internal/storage/blob"
)

// Run runs the suite against an implementation. Each call of open must return a new, empty store.
func Run(t *testing.T, open func(*testing.T) blob.Store) {
	for _, tc := range []struct {
		name string
		test func(fixture)
	}{
		{"ArchivesAreReadBackByDigest", archivesAreReadBackByDigest},
		{"TheSameBytesAreStoredOnce", theSameBytesAreStoredOnce},
		{"PutRenewsAnArchive", putRenewsAnArchive},
		{"ReadAndReadAtAreIndependent", readAndReadAtAreIndependent},
		{"AFailedPutStoresNothing", aFailedPutStoresNothing},
		{"ListIsInOrderOfDigest", listIsInOrderOfDigest},
		{"NamespacesAreKeptApart", namespacesAreKeptApart},
		{"NamespacesAreListedInOrder", namespacesAreListedInOrder},
		{"AnInvalidNamespaceIsRefused", anInvalidNamespaceIsRefused},
	} {
		t.Run(tc.name, func(t *testing.T) { tc.test(fixture{t, open(t)}) })
	}
}

// A fixture combines the store under test with the running test.
type fixture struct {
	*testing.T
	blob.Store
}

func sumOf(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func (f fixture) put(namespace, content string) string {
	f.Helper()
	info, err := f.Put(f.Context(), namespace, strings.NewReader(content))
	if err != nil || info.Sum != sumOf(content) || info.Size != int64(len(content)) {
		f.Errorf("Put of %.20q: got %+v, %v", content, info, err)
	}
	return info.Sum
}

func (f fixture) wantContent(namespace, content string) {
	f.Helper()
	r, info, err := f.Open(f.Context(), namespace, sumOf(content))
	if err != nil {
		f.Fatal(err)
	}
	defer r.Close()
	if info.Sum != sumOf(content) || info.Size != int64(len(content)) || info.Created.IsZero() {
		f.Errorf("Open of %.20q: got %+v", content, info)
	}
	half := info.Size / 2
	if got, err := io.ReadAll(io.NewSectionReader(r, half, info.Size-half)); err != nil || string(got) != content[half:] {
		f.Errorf("ReadAt: got %.20q, %v; want %.20q", got, err, content[half:])
	}
	if got, err := io.ReadAll(r); err != nil || string(got) != content {
		f.Errorf("Read: got %.20q, %v; want %.20q", got, err, content)
	}
}

func (f fixture) wantList(namespace string, want ...string) {
	f.Helper()
	infos, err := f.List(f.Context(), namespace)
	if err != nil || !slices.EqualFunc(infos, want, func(info blob.Info, sum string) bool { return info.Sum == sum }) {
		f.Errorf("List of %s: got %+v, %v; want %q", namespace, infos, err, want)
	}
}

func (f fixture) wantNamespaces(want ...string) {
	f.Helper()
	if got, err := f.Namespaces(f.Context()); err != nil || !slices.Equal(got, want) {
		f.Errorf("Namespaces: got %q, %v; want %q", got, err, want)
	}
}

func (f fixture) wantMissing(namespace, sum string) {
	f.Helper()
	if _, _, err := f.Open(f.Context(), namespace, sum); !errors.Is(err, blob.ErrNotFound) {
		f.Errorf("Open of %q in %q: got %v, want ErrNotFound", sum, namespace, err)
	}
	if err := f.Delete(f.Context(), namespace, sum); !errors.Is(err, blob.ErrNotFound) {
		f.Errorf("Delete of %q in %q: got %v, want ErrNotFound", sum, namespace, err)
	}
}

func archivesAreReadBackByDigest(f fixture) {
	for _, content := range []string{"", "\x00\xff\r\n", strings.Repeat("large..", 100_000)} {
		f.put("one", content)
		f.wantContent("one", content)
	}
}

func theSameBytesAreStoredOnce(f fixture) {
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() { f.put("one", "code") })
	}
	wg.Wait()
	f.wantList("one", sumOf("code"))
	f.wantContent("one", "code")
}

func putRenewsAnArchive(f fixture) {
	put := func() time.Time {
		info, err := f.Put(f.Context(), "one", strings.NewReader("code"))
		stoketest.Must(f, err)
		return info.Created
	}
	first := put()
	stoketest.Eventually(f, "Put renews the archive", func() bool { return put().After(first) })

	r, info, err := f.Open(f.Context(), "one", sumOf("code"))
	stoketest.Must(f, err)
	defer r.Close()
	if !info.Created.After(first) {
		f.Errorf("Open: got %v, want a time after %v", info.Created, first)
	}
	if infos, err := f.List(f.Context(), "one"); err != nil || len(infos) != 1 || !infos[0].Created.After(first) {
		f.Errorf("List: got %+v, %v; want a time after %v", infos, err, first)
	}
}

func readAndReadAtAreIndependent(f fixture) {
	const content = "0123456789"
	r, _, err := f.Open(f.Context(), "one", f.put("one", content))
	stoketest.Must(f, err)
	defer r.Close()
	for i := range content {
		p := make([]byte, 4)
		if n, err := r.ReadAt(p, 8); string(p[:n]) != "89" || !errors.Is(err, io.EOF) {
			f.Fatalf("ReadAt over the end: got %q, %v", p[:n], err)
		}
		if _, err := io.ReadFull(r, p[:1]); err != nil || p[0] != content[i] {
			f.Fatalf("Read of byte %d: got %q, %v", i, p[0], err)
		}
	}
	if rest, err := io.ReadAll(r); err != nil || len(rest) > 0 {
		f.Errorf("Read at the end: got %q, %v", rest, err)
	}
	stoketest.Must(f, iotest.TestReader(io.NewSectionReader(r, 0, int64(len(content))), []byte(content)))
	if _, err := r.ReadAt(make([]byte, 1), -1); err == nil || errors.Is(err, io.EOF) {
		f.Errorf("ReadAt before the start: got %v", err)
	}
}

func aFailedPutStoresNothing(f fixture) {
	cut := errors.New("cut short")
	if _, err := f.Put(f.Context(), "one", io.MultiReader(strings.NewReader("half"), iotest.ErrReader(cut))); !errors.Is(err, cut) {
		f.Errorf("got %v, want the reader's error", err)
	}
	f.wantList("one")
	f.wantMissing("one", sumOf("half"))
}

func listIsInOrderOfDigest(f fixture) {
	sums := []string{f.put("one", "a"), f.put("one", "b"), f.put("one", "c"), f.put("one", "d")}
	slices.Sort(sums)
	f.wantList("one", sums...)
}

func namespacesAreKeptApart(f fixture) {
	sum := f.put("one", "code")
	f.wantList("two")
	f.wantMissing("two", sum)
	f.wantMissing("two", "../one/"+sum)
	f.wantMissing("two/../one", sum)

	f.put("two", "code")
	if err := f.Delete(f.Context(), "two", sum); err != nil {
		f.Fatal(err)
	}
	f.wantMissing("two", sum)
	f.wantList("two")
	f.wantContent("one", "code")
}

func namespacesAreListedInOrder(f fixture) {
	f.wantNamespaces()
	// As S3 keys, "a-b/" sorts before "a/". Namespaces must still return "a" before "a-b".
	for _, namespace := range []string{"b", "a-b", "a"} {
		f.put(namespace, "code")
		f.put(namespace, "more code")
	}
	f.wantNamespaces("a", "a-b", "b")
}

func anInvalidNamespaceIsRefused(f fixture) {
	for _, namespace := range []string{"", "..", "a/b", ".incoming"} {
		if _, err := f.Put(f.Context(), namespace, strings.NewReader("code")); err == nil {
			f.Errorf("stored an archive in %q", namespace)
		}
		f.wantList(namespace)
	}
	f.wantNamespaces()
}

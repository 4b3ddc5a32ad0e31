// Package blobtest is the contract that every [blob.Store] meets.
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

// Run tests an implementation. Each call of open returns an empty store.
func Run(t *testing.T, open func(*testing.T) blob.Store) {
	for _, tc := range []struct {
		name string
		test func(subject)
	}{
		{"ArchivesAreReadBackByDigest", archivesAreReadBackByDigest},
		{"TheSameBytesAreStoredOnce", theSameBytesAreStoredOnce},
		{"PutRenewsAnArchive", putRenewsAnArchive},
		{"ReadAndReadAtAreIndependent", readAndReadAtAreIndependent},
		{"AFailedPutStoresNothing", aFailedPutStoresNothing},
		{"ListIsInOrderOfDigest", listIsInOrderOfDigest},
		{"NamespacesAreKeptApart", namespacesAreKeptApart},
		{"NamespacesAreListedInOrder", namespacesAreListedInOrder},
		{"WhatIsNoNamespaceIsRefused", whatIsNoNamespaceIsRefused},
	} {
		t.Run(tc.name, func(t *testing.T) { tc.test(subject{t, open(t)}) })
	}
}

// A subject is a store and the test that it is under.
type subject struct {
	*testing.T
	blob.Store
}

func sumOf(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func (s subject) put(namespace, content string) string {
	s.Helper()
	info, err := s.Put(s.Context(), namespace, strings.NewReader(content))
	if err != nil || info.Sum != sumOf(content) || info.Size != int64(len(content)) {
		s.Errorf("Put of %.20q: got %+v, %v", content, info, err)
	}
	return info.Sum
}

func (s subject) wantContent(namespace, content string) {
	s.Helper()
	r, info, err := s.Open(s.Context(), namespace, sumOf(content))
	if err != nil {
		s.Fatal(err)
	}
	defer r.Close()
	if info.Sum != sumOf(content) || info.Size != int64(len(content)) || info.Created.IsZero() {
		s.Errorf("Open of %.20q: got %+v", content, info)
	}
	half := info.Size / 2
	if got, err := io.ReadAll(io.NewSectionReader(r, half, info.Size-half)); err != nil || string(got) != content[half:] {
		s.Errorf("ReadAt: got %.20q, %v; want %.20q", got, err, content[half:])
	}
	if got, err := io.ReadAll(r); err != nil || string(got) != content {
		s.Errorf("Read: got %.20q, %v; want %.20q", got, err, content)
	}
}

func (s subject) wantList(namespace string, want ...string) {
	s.Helper()
	infos, err := s.List(s.Context(), namespace)
	if err != nil || !slices.EqualFunc(infos, want, func(info blob.Info, sum string) bool { return info.Sum == sum }) {
		s.Errorf("List of %s: got %+v, %v; want %q", namespace, infos, err, want)
	}
}

func (s subject) wantNamespaces(want ...string) {
	s.Helper()
	if got, err := s.Namespaces(s.Context()); err != nil || !slices.Equal(got, want) {
		s.Errorf("Namespaces: got %q, %v; want %q", got, err, want)
	}
}

func (s subject) wantMissing(namespace, sum string) {
	s.Helper()
	if _, _, err := s.Open(s.Context(), namespace, sum); !errors.Is(err, blob.ErrNotFound) {
		s.Errorf("Open of %q in %q: got %v, want ErrNotFound", sum, namespace, err)
	}
	if err := s.Delete(s.Context(), namespace, sum); !errors.Is(err, blob.ErrNotFound) {
		s.Errorf("Delete of %q in %q: got %v, want ErrNotFound", sum, namespace, err)
	}
}

func archivesAreReadBackByDigest(s subject) {
	for _, content := range []string{"", "\x00\xff\r\n", strings.Repeat("large..", 100_000)} {
		s.put("one", content)
		s.wantContent("one", content)
	}
}

func theSameBytesAreStoredOnce(s subject) {
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() { s.put("one", "code") })
	}
	wg.Wait()
	s.wantList("one", sumOf("code"))
	s.wantContent("one", "code")
}

func putRenewsAnArchive(s subject) {
	put := func() time.Time {
		info, err := s.Put(s.Context(), "one", strings.NewReader("code"))
		stoketest.Must(s, err)
		return info.Created
	}
	first := put()
	stoketest.Eventually(s, "Put renews the archive", func() bool { return put().After(first) })

	r, info, err := s.Open(s.Context(), "one", sumOf("code"))
	stoketest.Must(s, err)
	defer r.Close()
	if !info.Created.After(first) {
		s.Errorf("Open: got %v, want a time after %v", info.Created, first)
	}
	if infos, err := s.List(s.Context(), "one"); err != nil || len(infos) != 1 || !infos[0].Created.After(first) {
		s.Errorf("List: got %+v, %v; want a time after %v", infos, err, first)
	}
}

func readAndReadAtAreIndependent(s subject) {
	const content = "0123456789"
	r, _, err := s.Open(s.Context(), "one", s.put("one", content))
	stoketest.Must(s, err)
	defer r.Close()
	for i := range content {
		p := make([]byte, 4)
		if n, err := r.ReadAt(p, 8); string(p[:n]) != "89" || !errors.Is(err, io.EOF) {
			s.Fatalf("ReadAt over the end: got %q, %v", p[:n], err)
		}
		if _, err := io.ReadFull(r, p[:1]); err != nil || p[0] != content[i] {
			s.Fatalf("Read of byte %d: got %q, %v", i, p[0], err)
		}
	}
	if rest, err := io.ReadAll(r); err != nil || len(rest) > 0 {
		s.Errorf("Read at the end: got %q, %v", rest, err)
	}
	stoketest.Must(s, iotest.TestReader(io.NewSectionReader(r, 0, int64(len(content))), []byte(content)))
	if _, err := r.ReadAt(make([]byte, 1), -1); err == nil || errors.Is(err, io.EOF) {
		s.Errorf("ReadAt before the start: got %v", err)
	}
}

func aFailedPutStoresNothing(s subject) {
	cut := errors.New("cut short")
	if _, err := s.Put(s.Context(), "one", io.MultiReader(strings.NewReader("half"), iotest.ErrReader(cut))); !errors.Is(err, cut) {
		s.Errorf("got %v, want the reader's error", err)
	}
	s.wantList("one")
	s.wantMissing("one", sumOf("half"))
}

func listIsInOrderOfDigest(s subject) {
	sums := []string{s.put("one", "a"), s.put("one", "b"), s.put("one", "c"), s.put("one", "d")}
	slices.Sort(sums)
	s.wantList("one", sums...)
}

func namespacesAreKeptApart(s subject) {
	sum := s.put("one", "code")
	s.wantList("two")
	s.wantMissing("two", sum)
	s.wantMissing("two", "../one/"+sum)
	s.wantMissing("two/../one", sum)

	s.put("two", "code")
	if err := s.Delete(s.Context(), "two", sum); err != nil {
		s.Fatal(err)
	}
	s.wantMissing("two", sum)
	s.wantList("two")
	s.wantContent("one", "code")
}

func namespacesAreListedInOrder(s subject) {
	s.wantNamespaces()
	// As keys, "a-b/" comes before "a/".
	for _, namespace := range []string{"b", "a-b", "a"} {
		s.put(namespace, "code")
		s.put(namespace, "more code")
	}
	s.wantNamespaces("a", "a-b", "b")
}

func whatIsNoNamespaceIsRefused(s subject) {
	for _, namespace := range []string{"", "..", "a/b", ".incoming"} {
		if _, err := s.Put(s.Context(), namespace, strings.NewReader("code")); err == nil {
			s.Errorf("stored an archive in %q", namespace)
		}
		s.wantList(namespace)
	}
	s.wantNamespaces()
}

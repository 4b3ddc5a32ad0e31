package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// packRelease creates input files with a mode and a modification time in a new working directory.
// It packs them into two archives, and returns the content of SHA256SUMS.
func packRelease(t *testing.T, mode os.FileMode, modified time.Time, files ...string) string {
	t.Chdir(t.TempDir())
	for _, file := range []string{"in/one/stoke", "in/two/stoke", "LICENSE", "deploy/unit"} {
		check(t, os.MkdirAll(filepath.Dir(file), 0o700))
		check(t, os.WriteFile(file, []byte(file), mode))
		check(t, os.Chtimes(file, modified, modified))
	}
	check(t, run(append([]string{"-in", "in", "-out", "out"}, files...), io.Discard))
	sums, err := os.ReadFile("out/SHA256SUMS")
	check(t, err)
	return string(sums)
}

func TestEachArchiveHasItsProgramTheFilesAndAChecksum(t *testing.T) {
	sums := packRelease(t, 0o600, time.Now(), "deploy/unit", "LICENSE")
	var wantSums string
	for _, name := range []string{"one", "two"} {
		archive, err := os.ReadFile("out/" + name + ".tar.gz")
		check(t, err)
		wantSums += fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(archive), name)

		unzipped, err := gzip.NewReader(bytes.NewReader(archive))
		check(t, err)
		var got []string
		r := tar.NewReader(unzipped)
		for {
			header, err := r.Next()
			if errors.Is(err, io.EOF) {
				break
			}
			check(t, err)
			content, err := io.ReadAll(r)
			check(t, err)
			got = append(got, fmt.Sprintf("%o %s %s", header.Mode, header.Name, content))
		}
		want := []string{"644 " + name + "/LICENSE LICENSE", "644 " + name + "/deploy/unit deploy/unit", "755 " + name + "/stoke in/" + name + "/stoke"}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if sums != wantSums {
		t.Errorf("got %q, want %q", sums, wantSums)
	}
}

func TestTheSameInputGivesTheSameArchives(t *testing.T) {
	first := packRelease(t, 0o600, time.Now(), "deploy/unit", "LICENSE")
	second := packRelease(t, 0o755, time.Now().Add(time.Hour), "LICENSE", "deploy/unit")
	if second != first {
		t.Errorf("got %q, and then %q", first, second)
	}
}

func TestAMissingFileIsNamed(t *testing.T) {
	packRelease(t, 0o600, time.Now())
	err := run(strings.Fields("-in in -out out absent"), io.Discard)
	if err == nil || !strings.Contains(err.Error(), "absent") {
		t.Errorf("got %v", err)
	}
}

package blob_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/internal/storage/blob"
	"github.com/stokefn/stoke/internal/storage/blob/blobtest"
)

const sumOfABC = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"

func open(t *testing.T, root string) *blob.Dir {
	t.Helper()
	dir, err := blob.OpenDir(root)
	stoketest.Must(t, err)
	return dir
}

func TestDirMeetsTheContract(t *testing.T) {
	blobtest.Run(t, func(t *testing.T) blob.Store { return open(t, t.TempDir()) })
}

func TestDirKeepsArchivesAndNoPartialUploads(t *testing.T) {
	root := stoketest.Dir(t, map[string]string{"one/" + sumOfABC: "abc", ".incoming/123": "ab"})
	dir := open(t, root)
	if _, err := dir.Put(t.Context(), "one", iotest.TimeoutReader(strings.NewReader("ab"))); err == nil {
		t.Error("a failed upload was stored")
	}
	if left, err := os.ReadDir(filepath.Join(root, ".incoming")); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
	if infos, err := dir.List(t.Context(), "one"); err != nil || len(infos) != 1 || infos[0].Size != 3 {
		t.Errorf("got %+v, %v; want the archive from before", infos, err)
	}
}

func TestVerifyFailsOtherBytes(t *testing.T) {
	for _, tc := range []struct {
		content, sum string
		fails        bool
	}{{"abc", sumOfABC, false}, {"abd", "", false}, {"abd", sumOfABC, true}, {"ab", sumOfABC, true}, {"", sumOfABC, true}} {
		got, err := io.ReadAll(blob.Verify(iotest.DataErrReader(strings.NewReader(tc.content)), tc.sum))
		mismatch, failed := errors.AsType[*blob.ChecksumError](err)
		if string(got) != tc.content || failed != tc.fails || (failed && mismatch.Want != tc.sum) {
			t.Errorf("%+v: got %q, %v", tc, got, err)
		}
	}
}

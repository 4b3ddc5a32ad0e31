//go:build !cluster

package test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestATrialIsRepeatedWhenTheCodeWasNotAtFault(t *testing.T) {
	s := startServer(t)
	s.Create("f.js", answering("old"))
	code := answering("new")
	s.Run("pkg", "create", "next", "--code", stoketest.File(t, "f.js", code))
	archive := filepath.Join(s.DataDir, "archives", "default", fmt.Sprintf("%x", sha256.Sum256([]byte(code))))
	stoketest.Must(t, os.WriteFile(archive, []byte("damaged"), 0o600))
	stoketest.Contains(t, s.Fail("fn", "update", "f", "--pkg=next"), "checksum mismatch")
	stoketest.Must(t, os.WriteFile(archive, []byte(code), 0o600))
	s.Run("fn", "wait", "f")
	s.Get("/f").Expect(t, http.StatusOK, "new")
}

func TestArchivesThatNothingUsesAreCollected(t *testing.T) {
	s := startServer(t, "--archive-grace=5s")
	sum := func(code string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(code))) }
	s.Create("f.js", answering("old"))
	s.Run("fn", "update", "f", "--code", stoketest.File(t, "f.js", answering("new")))
	s.Run("pkg", "create", "spare", "--code", stoketest.File(t, "f.js", answering("spare")))
	unused := s.Run("archive", "upload", stoketest.File(t, "unused", "unused"))
	stoketest.Eventually(t, "the unused archive has gone", func() bool { return !strings.Contains(s.Run("archive", "list"), unused) })
	stoketest.Contains(t, s.Run("archive", "list"), sum(answering("old")), sum(answering("new")), sum(answering("spare")))
}

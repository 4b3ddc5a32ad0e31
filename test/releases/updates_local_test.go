//go:build !cluster

package releases

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestAFailedUpdateCanBeRepeatedWhenTheCodeWasNotAtFault(t *testing.T) {
	stoke := harness.StartServer(t)
	stoke.Create("f.js", harness.Answering("old"))
	code := harness.Answering("new")
	stoke.Run("pkg", "create", "next", "--code", stoketest.File(t, "f.js", code))
	archive := filepath.Join(stoke.DataDir, "archives", "default", fmt.Sprintf("%x", sha256.Sum256([]byte(code))))
	stoketest.Must(t, os.WriteFile(archive, []byte("damaged"), 0o600))
	stoketest.Contains(t, stoke.Fail("fn", "update", "f", "--pkg=next"), "checksum mismatch")
	stoketest.Must(t, os.WriteFile(archive, []byte(code), 0o600))
	stoke.Get("/f").Expect(t, http.StatusOK, "old")
	stoke.Run("fn", "update", "f", "--pkg=next")
	stoke.Get("/f").Expect(t, http.StatusOK, "new")
}

func TestArchivesThatNothingUsesAreCollected(t *testing.T) {
	stoke := harness.StartServer(t, "--archive-grace=5s")
	sum := func(code string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(code))) }
	stoke.Create("f.js", harness.Answering("old"))
	stoke.Run("fn", "update", "f", "--code", stoketest.File(t, "f.js", harness.Answering("new")))
	stoke.Run("pkg", "create", "spare", "--code", stoketest.File(t, "f.js", harness.Answering("spare")))
	unused := stoke.Run("archive", "upload", stoketest.File(t, "unused", "unused"))
	stoketest.Eventually(t, "the unused archive has gone", func() bool { return !strings.Contains(stoke.Run("archive", "list"), unused) })
	stoketest.Contains(t, stoke.Run("archive", "list"), sum(harness.Answering("old")), sum(harness.Answering("new")), sum(harness.Answering("spare")))
}

//go:build !cluster

package test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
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
	wantText(t, s.Fail("fn", "update", "f", "--pkg=next"), "checksum mismatch")
	stoketest.Must(t, os.WriteFile(archive, []byte(code), 0o600))
	s.Run("fn", "wait", "f")
	s.Get("/f").Expect(t, http.StatusOK, "new")
}

package test

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// copyExamples copies the examples, gives their routes the test's host, and returns their spec directory.
func copyExamples(t *testing.T, s *stoketest.Platform) string {
	dir := t.TempDir()
	stoketest.Must(t, os.CopyFS(dir, os.DirFS("../examples")))
	specs := filepath.Join(dir, "specs")
	entries, err := os.ReadDir(specs)
	stoketest.Must(t, err)
	routePath := regexp.MustCompile(`(?m)^  (prefix|relativeurl): `)
	for _, entry := range entries {
		yaml := readFile(t, filepath.Join(specs, entry.Name()))
		writeFile(t, specs, entry.Name(), routePath.ReplaceAllString(yaml, "  host: '"+s.Host+"'\n$0"))
	}
	return specs
}

// checkExamples is a part of TestGoFunctions, so that only one test compiles the standard library.
func checkExamples(t *testing.T, s *stoketest.Platform) {
	stoketest.Need(t, stoketest.Node, stoketest.Flask)
	s.Run("spec", "apply", "--specdir", copyExamples(t, s))
	s.Get("/hello?name=Ada").Expect(t, http.StatusOK, "Hello, Ada!")
	s.Post("/wordcount", "The cat, the hat; THE end of the cat.").Expect(t, http.StatusOK, "4 the\n2 cat\n1 end\n")

	note := s.Post("/notes/notes", "text=milk", "Content-Type: application/x-www-form-urlencoded").Expect(t, http.StatusCreated, "milk")
	s.Get(note.Header.Get("Location")).Expect(t, http.StatusOK, "milk")

	s.Run("fn", "update", "webhook", "-e", "WEBHOOK_SECRET=s3")
	mac := hmac.New(sha256.New, []byte("s3"))
	mac.Write([]byte(`{"a": 1}`))
	headers := []string{"Content-Type: application/json", "X-GitHub-Event: push", fmt.Sprintf("X-Hub-Signature-256: sha256=%x", mac.Sum(nil))}
	s.Post("/webhook", `{"a": 1}`, headers...).Expect(t, http.StatusAccepted, "push")
	s.Post("/webhook", `{"a": 2}`, headers...).Expect(t, http.StatusUnauthorized, "wrong signature")
}

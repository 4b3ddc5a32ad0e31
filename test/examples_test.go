package test

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestTheExamples(t *testing.T) {
	stoketest.Need(t, stoketest.Flask)
	s := startAlone(t)
	s.Run("spec", "apply", "--specdir=../examples/specs")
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

package test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/stoketest"
)

func TestEachLimitIsRefusedByName(t *testing.T) {
	s := startNode(t, "--max-request-body=1MiB", "--max-archive-size=300KiB", "--max-unpacked-size=2MiB",
		"--max-archive-files=3", "--max-resource-size=20KiB", "--max-log-line=100", "--max-waiting=2")
	s.Create("f.js", probe, "--concurrency=1")

	t.Run("request body", func(t *testing.T) {
		const octets = "Content-Type: application/octet-stream"
		pid := pidOf(t, s.Post("/f", strings.Repeat("x", 1<<20), octets))
		over := strings.Repeat("x", 1<<20+1)
		s.Post("/f", over, octets, "Expect: 100-continue").Expect(t, http.StatusRequestEntityTooLarge, "request body, 1MiB (the server's --max-request-body)")
		ofUnknownLength := io.MultiReader(strings.NewReader(over))
		s.Do(s.Request(http.MethodPost, "/f", ofUnknownLength, octets)).Expect(t, http.StatusRequestEntityTooLarge, "--max-request-body")
		if pidOf(t, s.Get("/f")) != pid {
			t.Error("a caller's mistake cost the function its instance")
		}
	})

	t.Run("archive", func(t *testing.T) {
		noise := make([]byte, 301<<10)
		rand.Read(noise)
		before := s.Run("archive", "list", "-o", "json")
		wantText(t, s.Fail("archive", "upload", stoketest.File(t, "big", string(noise))), "archive size, 300KiB", "--max-archive-size")
		if _, err := s.Client.UploadArchive(t.Context(), "default", bytes.NewReader(noise), -1); !apierrors.IsRequestEntityTooLargeError(err) {
			t.Errorf("an upload of unknown size gave %v", err)
		}
		if after := s.Run("archive", "list", "-o", "json"); after != before {
			t.Errorf("something was left behind: %s", after)
		}
	})

	t.Run("unpacked archive", func(t *testing.T) {
		bomb := stoketest.Dir(t, map[string]string{"index.js": probe, "zeros": strings.Repeat("0", 2<<20)})
		wantText(t, s.Fail("deploy", bomb, "--name=bomb"), "unpacked archive size, 2MiB", "--max-unpacked-size")
		many := stoketest.Dir(t, map[string]string{"index.js": probe, "a": "", "b": "", "c": ""})
		wantText(t, s.Fail("deploy", many, "--name=many"), "files per archive, 3", "--max-archive-files")
	})

	t.Run("resource", func(t *testing.T) {
		wantText(t, s.Fail("fn", "update", "f", "-e", "BIG="+strings.Repeat("x", 20<<10)), "resource size, 20KiB", "--max-resource-size")
	})

	t.Run("log line", func(t *testing.T) {
		pidOf(t, s.Get("/f?log="+strings.Repeat("y", 101)))
		awaitOutput(t, s, strings.Repeat("y", 100)+" [cut: over the limit on log line length", "fn", "log", "f")
	})

	t.Run("waiting requests", func(t *testing.T) {
		g := newGate(t)
		held := g.hold(t, s, "/f", 1)
		answers := make(chan stoketest.Response, 3)
		for range cap(answers) {
			go func() { answers <- s.Get("/f") }()
		}
		(<-answers).Expect(t, http.StatusTooManyRequests, "waiting requests per function, 2 (the server's --max-waiting)")
		g.open()
		distinct(t, append(held(), <-answers, <-answers))
	})
}

func TestTheDefaultLimitsAreTheDocumentedOnes(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", probe)
	req := s.Request(http.MethodPost, "/f", io.LimitReader(rand.Reader, 100<<20+1), "Expect: 100-continue")
	req.ContentLength = 100<<20 + 1
	s.Do(req).Expect(t, http.StatusRequestEntityTooLarge, "100MiB")

	_, err := s.Client.UploadArchive(t.Context(), "default", rand.Reader, 512<<20+1)
	wantText(t, fmt.Sprint(err), "512MiB")

	pkg := &v1.Package{Spec: v1.PackageSpec{Environment: v1.Reference{Name: "node"}, Deployment: v1.Archive{Literal: make([]byte, 800<<10)}}}
	pkg.Name = "big"
	_, err = s.Client.Packages("default").Create(t.Context(), pkg)
	wantText(t, fmt.Sprint(err), "resource size, 1MiB")
}

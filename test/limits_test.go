package test

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/stoketest"
)

func TestTheDefaultLimitsAreTheDocumentedOnes(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", probe)
	req := s.Request(http.MethodPost, "/f", io.LimitReader(rand.Reader, 100<<20+1), "Expect: 100-continue")
	req.ContentLength = 100<<20 + 1
	s.Do(req).Expect(t, http.StatusRequestEntityTooLarge, "100MiB")

	_, err := s.Client.UploadArchive(t.Context(), s.Namespace, rand.Reader, 512<<20+1)
	stoketest.Contains(t, fmt.Sprint(err), "512MiB")

	pkg := &v1.Package{Spec: v1.PackageSpec{Environment: v1.Reference{Name: "node"}, Deployment: v1.Archive{Literal: make([]byte, 800<<10)}}}
	pkg.Name = "big"
	_, err = s.Client.Packages(s.Namespace).Create(t.Context(), pkg)
	stoketest.Contains(t, fmt.Sprint(err), "resource size, 1MiB")
}

package serving

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestTheDefaultLimitsAreTheDocumentedOnes(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Create("f.js", harness.Probe)
	req := stoke.Request(http.MethodPost, "/f", io.LimitReader(rand.Reader, 100<<20+1), "Expect: 100-continue")
	req.ContentLength = 100<<20 + 1
	stoke.Do(req).Expect(t, http.StatusRequestEntityTooLarge, "100MiB")

	_, err := stoke.Client.UploadArchive(t.Context(), stoke.Namespace, rand.Reader, 512<<20+1)
	stoketest.Contains(t, fmt.Sprint(err), "512MiB")

	pkg := &v1.Package{Spec: v1.PackageSpec{Environment: v1.Reference{Name: "node"}, Deployment: v1.Archive{Literal: make([]byte, 800<<10)}}}
	pkg.Name = "big"
	_, err = stoke.Client.Packages(stoke.Namespace).Create(t.Context(), pkg)
	stoketest.Contains(t, fmt.Sprint(err), "resource size, 1MiB")
}

package dump_test

import (
	"archive/zip"
	"bytes"
	"io"
	"reflect"
	"strings"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/project/dump"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/stoketest"
)

func sample(tb testing.TB) (data []byte, sum string) {
	var file bytes.Buffer
	w := dump.NewWriter(&file, "v1")
	sum, err := w.AddArchive(strings.NewReader("code"), "")
	stoketest.Must(tb, err)
	pkg := &v1.Package{Spec: v1.PackageSpec{Environment: v1.Reference{Name: "node"}, Deployment: v1.Archive{URL: v1.UploadedArchivePrefix + sum}}}
	pkg.Namespace, pkg.Name = "default", "p"
	stoketest.Must(tb, w.Add(pkg))
	w.Keep([]byte(`{"kind": "FissionTenant", "metadata": {"namespace": "default", "name": "w"}}`))
	stoketest.Must(tb, w.Close())
	return file.Bytes(), sum
}

func open(data []byte) (*dump.Dump, error) { return dump.Open(bytes.NewReader(data), int64(len(data))) }

func TestDamageIsRefusedOrHarmless(t *testing.T) {
	whole, sum := sample(t)
	want, err := open(whole)
	if err != nil || len(want.Objects) != 1 || len(want.Skipped) != 1 {
		t.Fatal(want, err)
	}
	for i := range whole {
		if _, err := open(whole[:i]); err == nil {
			t.Fatalf("the first %d bytes were taken for a dump", i)
		}
		damaged := bytes.Clone(whole)
		damaged[i] ^= 0x10
		got, err := open(damaged)
		if err != nil {
			continue
		}
		content, size, err := got.Archive(sum)
		stoketest.Must(t, err)
		if code, _ := io.ReadAll(content); string(code) != "code" || size != 4 || !reflect.DeepEqual(got.Objects, want.Objects) {
			t.Fatalf("damage to byte %d went unnoticed", i)
		}
	}
}

func withManifest(tb testing.TB, manifest string) []byte {
	var file bytes.Buffer
	z := zip.NewWriter(&file)
	entry, err := z.Create("dump.json")
	stoketest.Must(tb, err)
	_, err = io.WriteString(entry, manifest)
	stoketest.Must(tb, err)
	stoketest.Must(tb, z.Close())
	return file.Bytes()
}

func TestANewerDumpIsRefusedAsSuch(t *testing.T) {
	for _, manifest := range []string{
		`{"resources": 7, "stoke": "v9", "format": 99}`,
		`{"format": 1, "stoke": "v9", "resources": [{"kind": "Function", "spec": {"novelty": 1}}]}`,
	} {
		if _, err := open(withManifest(t, manifest)); err == nil || !strings.Contains(err.Error(), "made by Stoke v9") || strings.Contains(err.Error(), "damaged") {
			t.Errorf("%s gave %v", manifest, err)
		}
	}
}

func TestARunOfFissionInAFormat1DumpKeepsItsStatus(t *testing.T) {
	opened, err := open(withManifest(t, `{"format": 1, "resources": [{"apiVersion": "fission.io/v1", "kind": "WorkflowRun",
		"metadata": {"namespace": "default", "name": "r", "uid": "u"}, "spec": {"workflowRef": "w"}, "status": {"phase": "Succeeded"}}]}`))
	stoketest.Must(t, err)
	stoketest.Equal(t, "the number of objects", len(opened.Objects), 1)
	// Without this annotation, restoring the object would run the workflow again.
	stoketest.Contains(t, opened.Objects[0].GetAnnotations()[kind.DumpedStatusAnnotation], `"phase":"Succeeded"`)
}

func FuzzOpen(f *testing.F) {
	f.Add(`{"format": 1, "archives": {"": "dump.json"}}`)
	f.Add(`{"format": 1, "resources": [null, {"kind": "configmap", "metadata": {"namespace": "a", "name": "b"}}]}`)
	f.Fuzz(func(t *testing.T, manifest string) {
		d, err := open(withManifest(t, manifest))
		if err != nil {
			return
		}
		for _, obj := range d.Objects {
			if problems := obj.Validate(); len(problems) > 0 {
				t.Errorf("an invalid object was let in: %v", problems)
			}
		}
	})
}

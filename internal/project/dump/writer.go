package dump

import (
	"archive/zip"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/project/spec"
	"github.com/stokefn/stoke/internal/storage/blob"
)

// A Writer makes a dump, which is whole once it is closed.
type Writer struct {
	zip      *zip.Writer
	manifest manifest
	entries  int
}

// NewWriter returns one that records a version of Stoke as its maker.
func NewWriter(w io.Writer, stoke string) *Writer {
	return &Writer{zip: zip.NewWriter(w), manifest: manifest{Format: format, Stoke: stoke, Created: time.Now().UTC(), Archives: map[string]string{}}}
}

// Has reports whether an archive has been added.
func (w *Writer) Has(sum string) bool { return w.manifest.Archives[sum] != "" }

// AddArchive copies one, checks it if its sum is known, and returns that.
func (w *Writer) AddArchive(content io.Reader, sum string) (string, error) {
	w.entries++
	name, hash := fmt.Sprint("archives/", w.entries), sha256.New()
	entry, err := w.zip.CreateHeader(&zip.FileHeader{Name: name, Modified: w.manifest.Created})
	if err == nil {
		_, err = io.Copy(io.MultiWriter(entry, hash), blob.Verify(content, sum))
	}
	if err != nil {
		return "", err
	}
	sum = hex.EncodeToString(hash.Sum(nil))
	w.manifest.Archives[sum] = name
	return sum, nil
}

// Add adds a resource.
func (w *Writer) Add(obj v1.Object) error {
	written := spec.Written(obj)
	if fn, ok := obj.(*v1.Function); ok {
		written.(*v1.Function).Status.Version = fn.Status.Version
	}
	data, err := json.Marshal(written)
	w.Keep(data)
	return err
}

// Keep adds a resource of a kind that Stoke does not know, as it is.
func (w *Writer) Keep(resource json.RawMessage) {
	w.manifest.Resources = append(w.manifest.Resources, resource)
}

// Close writes the manifest.
func (w *Writer) Close() error {
	entry, err := w.zip.CreateHeader(&zip.FileHeader{Name: manifestName, Method: zip.Deflate, Modified: w.manifest.Created})
	if err != nil {
		return err
	}
	encoder := json.NewEncoder(entry)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(w.manifest); err != nil {
		return err
	}
	return w.zip.Close()
}

package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/storage/blob"
)

// storedSum returns the sum under which the server keeps one of a package's archives, if it does.
func storedSum(pkg *v1.Package, which *v1.Archive) string {
	sum, uploaded := strings.CutPrefix(which.URL, v1.UploadedArchivePrefix)
	switch {
	case uploaded:
		return sum
	case which == &pkg.Spec.Deployment:
		return blob.Sum(pkg.Status.ContentHash)
	case kind.IsSource(pkg):
		return blob.Sum(pkg.Status.SourceHash)
	}
	return ""
}

// openCode returns the bytes of one of a package's archives. The deployment of a source is what its build made.
func (a *app) openCode(ctx context.Context, pkg *v1.Package, which *v1.Archive) (io.ReadCloser, error) {
	switch sum := storedSum(pkg, which); {
	case which.Type == v1.ArchiveLiteral:
		return io.NopCloser(bytes.NewReader(which.Literal)), nil
	case sum != "":
		return a.client.OpenArchive(ctx, pkg.Namespace, sum)
	case which.URL != "":
		return nil, fmt.Errorf("the server has no copy of that archive of %s; it is at %s", title(pkg), which.URL)
	case kind.IsSource(pkg):
		return nil, fmt.Errorf("%s has not been built; see 'stoke pkg info %s'", title(pkg), pkg.Name)
	}
	return nil, fmt.Errorf("%s has no such archive", title(pkg))
}

// save writes content to a file, or with no path to stdout.
func (a *app) save(content io.ReadCloser, path string) error {
	defer content.Close()
	if path != "" && path != "-" {
		return writeWhole(path, 0o644, func(w io.Writer) error {
			_, err := io.Copy(w, content)
			return err
		})
	}
	head := make([]byte, 64)
	n, _ := io.ReadFull(content, head) // io.Copy meets any error again
	if isTerminal(a.out) && bytes.ContainsRune(head[:n], 0) {
		return errors.New("the code is an archive or a program; redirect it to a file")
	}
	_, err := io.Copy(a.out, io.MultiReader(bytes.NewReader(head[:n]), content))
	return err
}

// writeWhole writes a file whole, or not at all.
func writeWhole(path string, mode os.FileMode, write func(io.Writer) error) error {
	partial := fmt.Sprintf("%s.%d.part", path, os.Getpid())
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		partial = path // a device or a pipe is not to be replaced
	} else {
		defer os.Remove(partial)
	}
	f, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	if err = write(f); err == nil && partial != path {
		err = f.Sync()
	}
	if err := errors.Join(err, f.Close()); err != nil || partial == path {
		return err
	}
	return os.Rename(partial, path)
}

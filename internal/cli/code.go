package cli

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/archive"
	"github.com/stokefn/stoke/internal/blob"
)

// literalBelow is the size under which code is kept inside its package.
const literalBelow = 256 << 10

// code is an archive, and the names of the files at its top.
type code struct {
	v1.Archive
	names []string
}

func isURL(location string) bool {
	return strings.HasPrefix(location, "http://") || strings.HasPrefix(location, "https://") || strings.HasPrefix(location, v1.UploadedArchivePrefix)
}

func codeAtURL(url string) code {
	c := code{Archive: v1.Archive{URL: url}}
	if location, _, _ := strings.Cut(url, "?"); path.Ext(location) != "" && path.Ext(location) != ".zip" {
		c.Filename = path.Base(location)
		c.names = []string{c.Filename}
	}
	return c
}

// pin gives code at a URL the checksum that it has now, so that new contents
// make a new version. If only the server can reach it, it goes without one.
func (a *app) pin(ctx context.Context, c *code) {
	if !strings.HasPrefix(c.URL, "http") {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, a.timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.URL, nil)
	if err != nil {
		return
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return
	}
	defer resp.Body.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, resp.Body); err == nil && resp.StatusCode == http.StatusOK {
		c.Checksum.Sum = hex.EncodeToString(hash.Sum(nil))
	}
}

// leftOut are the files in a function's directory that are not its code:
// history, secrets, caches, and what editors leave behind.
var leftOut = []string{".git", ".env", ".env.*", ".venv", "__pycache__", ".DS_Store", "*.sw[a-px]", "*~", ".#*"}

func isLeftOut(name string) bool {
	return slices.ContainsFunc(leftOut, func(pattern string) bool {
		matched, _ := path.Match(pattern, path.Base(name))
		return matched
	})
}

// codeAt sends a file as it is, or a directory's contents as a zip.
func (a *app) codeAt(ctx context.Context, location string) (code, error) {
	if isURL(location) {
		return codeAtURL(location), nil
	}
	info, err := os.Stat(location)
	if err != nil {
		return code{}, pathError(err)
	}
	if !info.IsDir() {
		return a.sendFile(ctx, location, filepath.Base(location))
	}
	files, err := archive.Collect(location, "", isLeftOut)
	if err != nil {
		return code{}, pathError(err)
	} else if len(files) == 0 {
		return code{}, fmt.Errorf("%s has no files", location)
	}
	return a.sendZip(ctx, files)
}

func pathError(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot read %s: %w", failed.Path, failed.Err)
	}
	return err
}

// codeMatching follows Fission's archive flags: a URL or a lone zip goes as it
// is, and otherwise each match goes at the top of a zip, under its own name.
func (a *app) codeMatching(ctx context.Context, patterns []string) (code, error) {
	if len(patterns) == 1 && isURL(patterns[0]) {
		return codeAtURL(patterns[0]), nil
	}
	var files []archive.File
	for _, pattern := range patterns {
		matches, err := filepath.Glob(pattern)
		if _, statErr := os.Stat(pattern); statErr == nil {
			matches = []string{pattern} // a name with brackets is not a pattern if it exists
		} else if err != nil || len(matches) == 0 {
			return code{}, fmt.Errorf("no file matches %s", pattern)
		}
		for _, match := range matches {
			name := filepath.Base(match)
			if name == "." || name == ".." {
				name = ""
			}
			found, err := archive.Collect(match, name, nil)
			if err != nil {
				return code{}, pathError(err)
			}
			files = append(files, found...)
		}
	}
	if len(files) == 1 && !strings.Contains(files[0].Name, "/") && isZipFile(files[0].Path) {
		return a.sendFile(ctx, files[0].Path, "")
	}
	return a.sendZip(ctx, files)
}

func isZipFile(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	return archive.IsZip(f)
}

func (a *app) sendZip(ctx context.Context, files []archive.File) (code, error) {
	f, err := os.CreateTemp("", "stoke-*.zip")
	if err != nil {
		return code{}, err
	}
	defer os.Remove(f.Name())
	if err := errors.Join(archive.Pack(f, files), f.Close()); err != nil {
		return code{}, pathError(err)
	}
	return a.sendFile(ctx, f.Name(), "")
}

// sendFile makes an archive of a file: a literal if it is small, or else an upload.
func (a *app) sendFile(ctx context.Context, path, name string) (code, error) {
	f, err := os.Open(path)
	if err != nil {
		return code{}, pathError(err)
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return code{}, err
	} else if info.Size() == 0 {
		return code{}, fmt.Errorf("%s is empty", path)
	}

	c := code{Archive: v1.Archive{Filename: name}, names: []string{name}}
	if archive.IsZip(f) {
		c.Filename, c.names = "", archive.TopNames(f, info.Size())
	}
	if info.Size() < literalBelow {
		c.Literal, err = io.ReadAll(f)
		c.Checksum.Sum = fmt.Sprintf("%x", sha256.Sum256(c.Literal))
		return c, err
	}
	stored, err := a.upload(ctx, f, info.Size())
	c.URL, c.Checksum.Sum = stored.URL, stored.ID
	return c, err
}

func (a *app) upload(ctx context.Context, content io.Reader, size int64) (v1.StoredArchive, error) {
	if isTerminal(a.errOut) && a.verbosity > 0 {
		bar := newProgress(a.errOut, content, size)
		defer bar.clear()
		content = bar
	}
	return a.client.UploadArchive(ctx, a.namespace, content, size)
}

// openCode returns the bytes of one of a package's archives.
func (a *app) openCode(ctx context.Context, pkg *v1.Package, which *v1.Archive) (io.ReadCloser, error) {
	sum, uploaded := strings.CutPrefix(which.URL, v1.UploadedArchivePrefix)
	switch {
	case which.Type == v1.ArchiveLiteral:
		return io.NopCloser(bytes.NewReader(which.Literal)), nil
	case uploaded:
		return a.client.OpenArchive(ctx, pkg.Namespace, sum)
	case which == &pkg.Spec.Deployment && pkg.Status.ContentHash != "":
		return a.client.OpenArchive(ctx, pkg.Namespace, blob.Sum(pkg.Status.ContentHash))
	case which.URL != "":
		return nil, fmt.Errorf("the server has no copy of that archive of %s; it is at %s", title(pkg), which.URL)
	}
	return nil, fmt.Errorf("%s has no such archive", title(pkg))
}

// save writes content to a file, whole or not at all, or with no path to stdout.
func (a *app) save(content io.ReadCloser, path string) error {
	defer content.Close()
	if path == "" || path == "-" {
		head := make([]byte, 4)
		n, _ := io.ReadFull(content, head) // io.Copy meets any error again
		if isTerminal(a.out) && archive.IsZip(bytes.NewReader(head[:n])) {
			return errors.New("the code is a zip archive; redirect it to a file")
		}
		_, err := io.Copy(a.out, io.MultiReader(bytes.NewReader(head[:n]), content))
		return err
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return archive.WriteFile(path, content, 0o644) // a device or a pipe is not to be replaced
	}
	partial := fmt.Sprintf("%s.%d.part", path, os.Getpid())
	defer os.Remove(partial)
	if err := archive.WriteFile(partial, content, 0o644); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return os.Rename(partial, path)
}

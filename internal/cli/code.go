package cli

import (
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
	"slices"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/project/spec"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/storage/archive"
)

// literalBelow is the size under which code is kept inside its package.
const literalBelow = 256 << 10

// code is an archive for a package. It must be delivered before that is written, and then discarded.
type code struct {
	v1.Archive
	// names are those of the files at its top.
	names []string
	// file has its bytes, unless it was given by URL.
	file      string
	temporary bool
	// withheld are the files that were left out because they may hold secrets.
	withheld []string
}

func isURL(location string) bool {
	return strings.HasPrefix(location, "http://") || strings.HasPrefix(location, "https://") || strings.HasPrefix(location, v1.UploadedArchivePrefix)
}

func codeAtURL(url string) code {
	c := code{Archive: v1.Archive{URL: url}}
	if location, _, _ := strings.Cut(url, "?"); !slices.Contains([]string{"", ".zip", ".gz", ".tgz"}, path.Ext(location)) {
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

func pathError(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot read %s: %w", failed.Path, failed.Err)
	}
	return err
}

// openSized opens a file that is to be read, and says how large it is.
func openSized(path string) (*os.File, int64, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, 0, pathError(err)
	}
	info, err := f.Stat()
	if err != nil {
		return nil, 0, errors.Join(err, f.Close())
	}
	return f, info.Size(), nil
}

// codeMatching follows Fission's archive flags: a URL or a lone archive goes as it
// is, and otherwise each match goes at the top of a zip, under its own name.
func codeMatching(patterns []string) (code, error) {
	if len(patterns) == 1 && isURL(patterns[0]) {
		return codeAtURL(patterns[0]), nil
	}
	contents, err := (&spec.Upload{Root: ".", Include: patterns}).Contents()
	if err != nil {
		return code{}, pathError(err)
	} else if contents.Lone && isArchiveFile(contents.Files[0].Path) {
		return codeOfFile(contents.Files[0].Path, "")
	}
	c, err := codeOfFiles(contents.Files)
	c.withheld = contents.Withheld
	return c, err
}

// These say how to upload a file that was withheld.
const (
	nameInIgnoreFile = "To upload such a file, add the line !/FILE to " + ignoreFile
	nameOutright     = "To upload such a file, name it without a wildcard"
)

// noteWithheld says which files were left out of some code.
func (a *app) noteWithheld(c code, howToUpload string) {
	const mostShown = 10
	if len(c.withheld) == 0 {
		return
	}
	names := strings.Join(c.withheld[:min(len(c.withheld), mostShown)], ", ")
	if len(c.withheld) > mostShown {
		names += fmt.Sprintf(" and %d more", len(c.withheld)-mostShown)
	}
	a.notef("left out %s, which may hold secrets. To give a function variables, use --env-file with deploy or fn update. %s", names, howToUpload)
}

func isArchiveFile(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	return archive.Is(f)
}

// codeOfFiles packs files as a zip.
func codeOfFiles(files []archive.File) (c code, err error) {
	f, err := os.CreateTemp("", "stoke-*.zip")
	if err != nil {
		return code{}, err
	}
	if err = errors.Join(archive.Pack(f, files), f.Close()); err == nil {
		c, err = codeOfFile(f.Name(), "")
	}
	if c.file, c.temporary = f.Name(), true; err != nil {
		c.discard()
	}
	return c, pathError(err)
}

// codeOfFile makes an archive of a file as it is: a literal if it is small, or else one to be uploaded.
func codeOfFile(path, name string) (code, error) {
	f, err := os.Open(path)
	if err != nil {
		return code{}, pathError(err)
	}
	defer f.Close()
	hash := sha256.New()
	size, err := io.Copy(hash, f)
	if err != nil {
		return code{}, pathError(err)
	} else if size == 0 {
		return code{}, fmt.Errorf("%s is empty", path)
	}

	c := code{Archive: v1.Archive{Filename: name}, names: []string{name}, file: path}
	if archive.Is(f) {
		a, err := archive.Open(f, size, anySize())
		if err != nil {
			return code{}, fmt.Errorf("%s: %w", path, err)
		}
		c.Filename, c.names = "", a.TopNames()
	}
	if c.Checksum.Sum = hex.EncodeToString(hash.Sum(nil)); size < literalBelow {
		c.Literal, err = io.ReadAll(io.NewSectionReader(f, 0, size))
	} else {
		c.URL = v1.UploadedArchivePrefix + c.Checksum.Sum
	}
	return c, err
}

// anySize leaves an archive's limits to the server, which knows them.
func anySize() limit.Set {
	limits := limit.Defaults()
	limits.Unpacked.Max, limits.Files.Max = 1<<50, 1<<24
	return limits
}

// discard removes what was packed.
func (c code) discard() {
	if c.temporary {
		_ = os.Remove(c.file) // it is in the system's temporary directory
	}
}

// deliver uploads code to a namespace, if its package is to refer to an upload.
func (a *app) deliver(ctx context.Context, namespace string, c code) error {
	if c.file == "" || c.URL == "" {
		return nil
	}
	f, size, err := openSized(c.file)
	if err != nil {
		return err
	}
	defer f.Close()
	stored, err := a.upload(ctx, namespace, f, size)
	if err == nil && stored.URL != c.URL {
		return fmt.Errorf("%s changed while it was read; try again", c.file)
	}
	return err
}

func (a *app) upload(ctx context.Context, namespace string, content io.Reader, size int64) (v1.StoredArchive, error) {
	if isTerminal(a.errOut) && a.verbosity > 0 {
		bar := newProgress(a.errOut, content, size)
		defer bar.clear()
		content = bar
	}
	return a.client.UploadArchive(ctx, namespace, content, size)
}

// holds reports whether the server has shown, by a package that may be nil, that it has some code.
func holds(pkg *v1.Package, c code) bool {
	return pkg != nil && condition.Ready(pkg).IsTrue() && kind.CodeOf(pkg).URL == c.URL
}

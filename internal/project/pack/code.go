// Package pack turns a user's files into the archive of a package. It also decides which files are left out,
// which runtime the code is for, and whether the code needs a build.
package pack

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/project"
	"github.com/stokefn/stoke/internal/storage/archive"
)

// maxLiteralSize is the size below which code is stored inside its package. Larger code is uploaded.
const maxLiteralSize = 256 << 10

// Code is an archive for a package. Upload it before writing the package, and discard it afterwards.
type Code struct {
	v1.Archive
	// Names lists the files at the top of the code.
	Names []string
	// File is the local file that holds the archive. It is empty for code that was given as a URL.
	File string

	isTemporary bool
	// withheld lists the files that were left out because they may hold secrets. howToInclude says how to upload such a file.
	withheld     []string
	howToInclude string
}

// IsURL reports whether a location is an HTTP URL or an uploaded archive, and so is not a local path.
func IsURL(location string) bool {
	return strings.HasPrefix(location, "http://") || strings.HasPrefix(location, "https://") ||
		strings.HasPrefix(location, v1.UploadedArchivePrefix)
}

// FromURL returns code that the server is to download.
func FromURL(url string) Code {
	code := Code{Archive: v1.Archive{URL: url}}
	withoutQuery, _, _ := strings.Cut(url, "?")
	isSingleFile := !slices.Contains([]string{"", ".zip", ".gz", ".tgz"}, path.Ext(withoutQuery))
	if isSingleFile {
		code.Filename = path.Base(withoutQuery)
		code.Names = []string{code.Filename}
	}
	return code
}

// FromFile returns a file as code, without packing it. name is the name that the runtime sees, unless the file is a zip or a tar.gz.
func FromFile(path, name string) (Code, error) {
	file, err := os.Open(path)
	if err != nil {
		return Code{}, project.ReadError(err)
	}
	defer file.Close()
	hash := sha256.New()
	size, err := io.Copy(hash, file)
	if err != nil {
		return Code{}, project.ReadError(err)
	}
	if size == 0 {
		return Code{}, fmt.Errorf("%s is empty", path)
	}

	code := Code{Archive: v1.Archive{Filename: name}, Names: []string{name}, File: path}
	if archive.IsArchive(file) {
		opened, err := archive.Open(file, size, noSizeLimits())
		if err != nil {
			return Code{}, fmt.Errorf("%s: %w", path, err)
		}
		code.Filename = ""
		code.Names = opened.TopNames()
	}
	code.Checksum.Sum = hex.EncodeToString(hash.Sum(nil))
	if size >= maxLiteralSize {
		code.URL = v1.UploadedArchivePrefix + code.Checksum.Sum
		return code, nil
	}
	code.Literal, err = io.ReadAll(io.NewSectionReader(file, 0, size))
	return code, err
}

// FromFiles packs files into a temporary zip.
func FromFiles(files []archive.File) (Code, error) {
	zip, err := os.CreateTemp("", "stoke-*.zip")
	if err != nil {
		return Code{}, err
	}
	packErr := archive.Pack(zip, files)
	err = errors.Join(packErr, zip.Close())
	var code Code
	if err == nil {
		code, err = FromFile(zip.Name(), "")
	}
	if err != nil {
		_ = os.Remove(zip.Name())
		return Code{}, project.ReadError(err)
	}
	code.isTemporary = true
	return code, nil
}

// NeedsUpload reports whether the code is a local file that is too large to be stored inside its package.
func (c Code) NeedsUpload() bool { return c.File != "" && c.URL != "" }

// Discard removes the code's file, if that is temporary.
func (c Code) Discard() {
	if c.isTemporary {
		_ = os.Remove(c.File) // it is in the system's temporary directory
	}
}

// RecordChecksum downloads code that has an HTTP URL, and records its current checksum. New content at the same URL
// then creates a new version. If the download fails, the code keeps no checksum, since the server may still reach the URL.
func (c *Code) RecordChecksum(ctx context.Context, timeout time.Duration) {
	if !strings.HasPrefix(c.URL, "http") {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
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

// IsArchiveFile reports whether a file is a zip or a tar.gz.
func IsArchiveFile(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return archive.IsArchive(file)
}

// Unpack extracts a zip or a tar.gz into a directory.
func Unpack(path, dir string) error {
	file, size, err := project.OpenSized(path)
	if err != nil {
		return err
	}
	defer file.Close()
	opened, err := archive.Open(file, size, noSizeLimits())
	if err != nil {
		return err
	}
	return opened.Unpack(dir)
}

// noSizeLimits returns limits that no archive reaches. Only the server knows the real limits, and it enforces them.
func noSizeLimits() limit.Set {
	limits := limit.Defaults()
	limits.UnpackedSize.Max = 1 << 50
	limits.ArchiveFiles.Max = 1 << 24
	return limits
}

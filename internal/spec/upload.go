package spec

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stokefn/stoke/internal/archive"
)

// UploadPrefix and the name of an [Upload] make the URL by which a package in a spec directory uses it.
const UploadPrefix = "archive://"

// An Upload is an ArchiveUploadSpec: files to be made into an archive.
type Upload struct {
	metav1.TypeMeta `json:",inline"`

	Name string `json:"name"`
	// Root is where the globs of Include, and the .gitignore patterns of Exclude, count from.
	Root    string   `json:"rootdir,omitempty"`
	Include []string `json:"include"`
	Exclude []string `json:"exclude,omitempty"`
}

// NewUpload returns one that is fit to be written.
func NewUpload(name string, include, exclude []string) *Upload {
	return &Upload{TypeMeta: metav1.TypeMeta{Kind: uploadKind}, Name: name, Include: include, Exclude: exclude}
}

// Files lists what the upload holds: each match at the top, under its own name.
// lone reports whether there was one match, and that a file.
func (u *Upload) Files() (files []archive.File, lone bool, err error) {
	exclude := ignoring(u.Exclude)
	excluded := func(f archive.File, isDir bool) bool {
		fromRoot, err := filepath.Rel(u.Root, f.Path)
		if err != nil {
			fromRoot = f.Name
		}
		return exclude.Matches(fromRoot, isDir)
	}
	for _, pattern := range u.Include {
		matches := u.glob(pattern)
		if len(matches) == 0 {
			return nil, false, fmt.Errorf("no file matches %s", u.resolve(pattern))
		}
		for _, match := range matches {
			top := archive.File{Name: filepath.Base(match), Path: match}
			if base := filepath.Base(pattern); base == "." || base == ".." {
				top.Name = ""
			}
			info, err := os.Stat(match)
			if top.Name != "" && excluded(top, err == nil && info.IsDir()) {
				continue
			}
			found, err := archive.Collect(match, top.Name, excluded)
			if err != nil {
				return nil, false, err
			}
			lone, files = len(files) == 0 && len(found) == 1 && found[0] == top, append(files, found...)
		}
	}
	if len(files) == 0 {
		return nil, false, fmt.Errorf("there are no files in %s", u.Include)
	}
	return files, lone, nil
}

func (u *Upload) resolve(pattern string) string {
	if filepath.IsAbs(pattern) {
		return pattern
	}
	return filepath.Join(u.Root, pattern)
}

func (u *Upload) glob(pattern string) []string {
	if _, err := os.Stat(u.resolve(pattern)); err == nil {
		return []string{u.resolve(pattern)} // a name with brackets is not a pattern if it exists
	}
	// Nor are those in the root's name.
	literal := Upload{Root: globSyntax.ReplaceAllString(u.Root, "[$0]")}
	matches, _ := filepath.Glob(literal.resolve(pattern)) // a malformed one matches nothing
	return matches
}

var globSyntax = regexp.MustCompile(`[*?[]`)

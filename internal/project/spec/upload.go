package spec

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stokefn/stoke/internal/storage/archive"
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

// Contents are what an upload holds.
type Contents struct {
	// Files has each match at the top, under its own name.
	Files []archive.File
	// Lone is set if there was one match, and that a file.
	Lone bool
	// Withheld are the paths that were left out because they may hold secrets.
	Withheld []string
}

// Contents lists the files of the upload.
func (u *Upload) Contents() (c Contents, err error) {
	exclude := ignoring(u.Exclude)
	fromRoot := func(f archive.File) string {
		if path, err := filepath.Rel(u.Root, f.Path); err == nil {
			return path
		}
		return f.Name
	}
	skip := func(f archive.File, isDir bool) bool {
		if exclude.Matches(fromRoot(f), isDir) {
			return true
		}
		withheld := MayHoldSecrets(f.Name, isDir) && !u.names(f.Path) && !exclude.Names(fromRoot(f), isDir)
		if withheld {
			c.Withheld = append(c.Withheld, f.Path)
		}
		return withheld
	}
	for _, pattern := range u.Include {
		matches := u.glob(pattern)
		if len(matches) == 0 {
			return c, fmt.Errorf("no file matches %s", u.resolve(pattern))
		}
		for _, match := range matches {
			top := archive.File{Name: filepath.Base(match), Path: match}
			if base := filepath.Base(pattern); base == "." || base == ".." {
				top.Name = ""
			}
			info, err := os.Stat(match)
			if top.Name != "" && skip(top, err == nil && info.IsDir()) {
				continue
			}
			found, err := archive.Collect(match, top.Name, skip)
			if err != nil {
				return c, err
			}
			c.Lone = len(c.Files) == 0 && len(found) == 1 && found[0] == top
			c.Files = append(c.Files, found...)
		}
	}
	if len(c.Files) == 0 {
		return c, fmt.Errorf("there are no files in %s", u.Include)
	}
	return c, nil
}

// names reports whether Include has a path itself, and not only a glob or a directory that leads to it.
func (u *Upload) names(path string) bool {
	return slices.ContainsFunc(u.Include, func(pattern string) bool { return filepath.Clean(u.resolve(pattern)) == filepath.Clean(path) })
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

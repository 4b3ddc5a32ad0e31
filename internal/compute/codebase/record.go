// Package codebase reads what a project's own files declare: its scripts, the interpreter that it asks for,
// and the directories beside it that it depends on. The CLI, the builder and the fetcher all read a project through this package.
package codebase

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/stokefn/stoke/internal/textfile"
)

// Stoke keeps its own files in one directory at the top of a function's code. These paths are relative to that top.
const (
	StokeDir = ".stoke"
	// RecordFile holds the [Record].
	RecordFile = StokeDir + "/record.json"
	// HomeDir holds the files that the build left in its HOME.
	HomeDir = StokeDir + "/home"
	// PythonDir is the virtual environment of a Python project, without its interpreter.
	PythonDir = StokeDir + "/python"
	// ProgramsDir holds the executables of a Go project.
	ProgramsDir = StokeDir + "/bin"
)

// A Record holds the facts about an archive that its other files do not show. It is stored with the code, so its fields must keep their meaning.
type Record struct {
	// Project is the directory that the user deployed, if the archive also has directories beside or above it.
	Project string `json:"project,omitempty"`
	// Interpreter is the version of the interpreter that built the code, if the project asks for a version.
	Interpreter string `json:"interpreter,omitempty"`
	// PrecompiledLayout is the [LayoutDigest] of the code for which the build wrote the [PrecompiledFile].
	PrecompiledLayout string `json:"precompiledLayout,omitempty"`
	// Programs are the executables that the build of a Go project made.
	Programs []Program `json:"programs,omitempty"`
}

// A Program is a compiled Go package in [ProgramsDir].
type Program struct {
	// Name is the executable's file name, and Package is the directory of its source, relative to the project.
	Name    string `json:"name"`
	Package string `json:"package"`
	// RunsMain is set if the package's func main starts the server. Otherwise the package exports a handler.
	RunsMain bool `json:"runsMain,omitempty"`
}

// ReadRecord reads the record of the code at root. Code without a record gets an empty one.
func ReadRecord(root string) (Record, error) {
	var record Record
	text, err := ReadText(root, RecordFile)
	if err != nil || text == "" {
		return record, err
	}
	if err := json.Unmarshal([]byte(text), &record); err != nil {
		return record, fmt.Errorf("%s: %w", RecordFile, err)
	}
	if record.Project != "" && !filepath.IsLocal(record.Project) {
		return record, fmt.Errorf("%s: the project's directory is outside the code", RecordFile)
	}
	return record, nil
}

// Write stores the record in the code at root.
func (r Record) Write(root string) error {
	encoded, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Join(root, StokeDir), 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(root, RecordFile), encoded, 0o644)
}

// maxTextBytes limits the files that ReadText reads, because the server itself reads them.
const maxTextBytes = 1 << 20

// ErrTooLarge is wrapped by the error for a file that is too large to be a project's settings.
var ErrTooLarge = errors.New("is over 1 MiB")

// ReadText returns the text of a small file in dir, without a byte order mark. It returns "" if there is no such file.
func ReadText(dir, name string) (string, error) {
	if !IsFile(dir, name) {
		return "", nil
	}
	file, err := os.Open(filepath.Join(dir, name))
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return "", fmt.Errorf("%s: %w", name, pathErr.Err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxTextBytes+1))
	if len(data) > maxTextBytes {
		return "", fmt.Errorf("%s %w", name, ErrTooLarge)
	}
	return string(textfile.Decode(data)), err
}

// IsFile reports whether dir has a regular file of that name.
func IsFile(dir, name string) bool {
	info, err := os.Stat(filepath.Join(dir, name))
	return err == nil && info.Mode().IsRegular()
}

// IsDir reports whether dir has a directory of that name.
func IsDir(dir, name string) bool {
	info, err := os.Stat(filepath.Join(dir, name))
	return err == nil && info.IsDir()
}

// Contains reports whether path is dir, or is below dir.
func Contains(dir, path string) bool {
	relative, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(relative)
}

// Relative returns the slash-separated path that leads from dir to path. Both must be absolute.
func Relative(dir, path string) string {
	relative, _ := filepath.Rel(dir, path) // This cannot fail for two absolute paths.
	return filepath.ToSlash(relative)
}

// Ancestors returns dir and then each directory above it, up to top. An empty top means the root of the file system.
func Ancestors(dir, top string) []string {
	parent := filepath.Dir(dir)
	if dir == top || parent == dir {
		return []string{dir}
	}
	return append([]string{dir}, Ancestors(parent, top)...)
}

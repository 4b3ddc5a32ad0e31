//go:build unix

package binary

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

var (
	bom    = []byte("\xef\xbb\xbf")
	shells = []string{"sh", "bash", "dash", "ash", "ksh", "zsh"}
)

// Command returns the arguments that run a file as its author meant, whatever its exec
// bit and line ends. The file may be read-only, so what needs mending is copied to scratch.
// Errors call the file by a name.
func Command(path, name, scratch string) ([]string, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	head := make([]byte, 256)
	n, _ := io.ReadFull(f, head) // a second read meets any error again
	if head = head[:n]; !bytes.HasPrefix(head, []byte("#!")) && bytes.ContainsRune(head, 0) {
		return executable(f, scratch)
	}

	args := []string{"/bin/sh"}
	first, _, _ := bytes.Cut(bytes.TrimPrefix(head, bom), []byte("\n"))
	if line, named := strings.CutPrefix(string(first), "#!"); named && strings.TrimSpace(line) != "" {
		args = strings.Fields(line)
	}
	if filepath.Base(args[0]) == "env" && len(args) > 1 {
		args = slices.DeleteFunc(args[1:], func(arg string) bool { return arg == "-S" && len(args) > 2 })
	}
	interpreter := filepath.Base(args[0])
	if args[0], err = exec.LookPath(args[0]); err != nil {
		if args[0], err = exec.LookPath(interpreter); err != nil {
			return nil, fmt.Errorf("%s:1: %s is not installed where functions run", name, interpreter)
		}
	}
	if !slices.Contains(shells, interpreter) { // the rest take CRLF themselves
		return append(args, path), nil
	}

	text, err := os.ReadFile(path)
	mended := bytes.ReplaceAll(bytes.TrimPrefix(text, bom), []byte("\r\n"), []byte("\n"))
	if err != nil || len(mended) == len(text) {
		return append(args, path), err
	}
	copied, err := copyTo(scratch, bytes.NewReader(mended))
	// The script goes on finding its neighbours by $0.
	return append(args, "-c", ". '"+strings.ReplaceAll(copied, "'", `'\''`)+"'", path), err
}

func executable(f *os.File, scratch string) ([]string, error) {
	info, err := f.Stat()
	if err != nil || info.Mode()&0o111 != 0 {
		return []string{f.Name()}, err
	}
	copied, err := copyTo(scratch, io.NewSectionReader(f, 0, info.Size()))
	return []string{copied}, err
}

func copyTo(scratch string, content io.Reader) (string, error) {
	dir, err := os.MkdirTemp(scratch, "program")
	if err != nil {
		return "", err
	}
	f, err := os.OpenFile(filepath.Join(dir, "main"), os.O_WRONLY|os.O_CREATE, 0o755)
	if err != nil {
		return "", err
	}
	defer f.Close()
	_, err = io.Copy(f, content)
	return f.Name(), err
}

// choose returns the file that an entry point names in a directory, or else the obvious one.
func choose(dir, entry string) (string, error) {
	if entry != "" {
		if info, err := os.Stat(filepath.Join(dir, entry)); err != nil || info.IsDir() || !filepath.IsLocal(entry) {
			return "", fmt.Errorf("the package has no file %s, which --entrypoint names", entry)
		}
		return entry, nil
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", err
	}
	var files, programs []string
	for _, e := range entries {
		info, err := os.Stat(filepath.Join(dir, e.Name()))
		if name := e.Name(); name == "main" || name == "main.sh" {
			return name, nil
		} else if err == nil && !info.IsDir() && name != "build.sh" && !strings.HasPrefix(name, ".") {
			if files = append(files, name); info.Mode()&0o111 != 0 || strings.HasSuffix(name, ".sh") {
				programs = append(programs, name)
			}
		}
	}
	for _, candidates := range [][]string{programs, files} {
		if len(candidates) == 1 {
			return candidates[0], nil
		}
	}
	return "", fmt.Errorf("cannot tell which file to run; name one with --entrypoint (the package has: %.500s)", strings.Join(files, ", "))
}

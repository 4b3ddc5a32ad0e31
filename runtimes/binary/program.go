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

	"github.com/stokefn/stoke/internal/textfile"
)

var shells = []string{"sh", "bash", "dash", "ash", "ksh", "zsh"}

// Command returns the command line that runs a script or an executable, even if the file lacks
// execute permission or has Windows line endings. The file may be read-only, so Command repairs
// a copy in scratchDir. Errors refer to the file by displayName.
func Command(path, displayName, scratchDir string) ([]string, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	head := make([]byte, 256)
	n, _ := io.ReadFull(file, head) // a short file is fine, and a real error recurs when the file is read again
	head = head[:n]
	isBinary := !bytes.HasPrefix(head, []byte("#!")) && bytes.ContainsRune(head, 0)
	if isBinary {
		return executableCommand(file, scratchDir)
	}

	args := parseShebang(head)
	interpreter := filepath.Base(args[0])
	interpreterPath, err := exec.LookPath(args[0])
	if err != nil {
		interpreterPath, err = exec.LookPath(interpreter)
	}
	if err != nil {
		return nil, fmt.Errorf("%s:1: %s is not installed where functions run", displayName, interpreter)
	}
	args[0] = interpreterPath
	if slices.Contains(shells, interpreter) {
		return shellCommand(args, path, scratchDir)
	}
	// Interpreters other than shells accept CRLF line endings, so the script needs no repair.
	return append(args, path), nil
}

// parseShebang returns the interpreter and arguments in a script's #! line, without a leading "env" or "env -S".
// It returns /bin/sh for a script that names no interpreter.
func parseShebang(head []byte) []string {
	firstLine, _, _ := bytes.Cut(textfile.Decode(head), []byte("\n"))
	command, hasShebang := strings.CutPrefix(string(firstLine), "#!")
	args := strings.Fields(command)
	if !hasShebang || len(args) == 0 {
		return []string{"/bin/sh"}
	}
	if filepath.Base(args[0]) != "env" || len(args) == 1 {
		return args
	}
	if args[1] == "-S" && len(args) > 2 {
		return args[2:]
	}
	return args[1:]
}

// shellCommand returns the command line that runs a shell script.
// If the script has CRLF line endings or a byte order mark, the command runs a repaired copy.
func shellCommand(shell []string, path, scratchDir string) ([]string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	repaired := bytes.ReplaceAll(textfile.Decode(text), []byte("\r\n"), []byte("\n"))
	if len(repaired) == len(text) {
		return append(shell, path), nil
	}
	copyPath, err := writeExecutable(scratchDir, bytes.NewReader(repaired))
	if err != nil {
		return nil, err
	}
	// The shell sources the copy with $0 set to the original path, so the script can still find the files beside it.
	quotedPath := "'" + strings.ReplaceAll(copyPath, "'", `'\''`) + "'"
	return append(shell, "-c", ". "+quotedPath, path), nil
}

// executableCommand returns the command line that runs a compiled program.
// If the file lacks execute permission, the command runs a copy.
func executableCommand(file *os.File, scratchDir string) ([]string, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if hasExecutePermission(info) {
		return []string{file.Name()}, nil
	}
	copyPath, err := writeExecutable(scratchDir, io.NewSectionReader(file, 0, info.Size()))
	return []string{copyPath}, err
}

func hasExecutePermission(info os.FileInfo) bool { return info.Mode()&0o111 != 0 }

// writeExecutable writes content to a new executable file below scratchDir, and returns the file's path.
func writeExecutable(scratchDir string, content io.Reader) (string, error) {
	dir, err := os.MkdirTemp(scratchDir, "program")
	if err != nil {
		return "", err
	}
	file, err := os.OpenFile(filepath.Join(dir, "main"), os.O_WRONLY|os.O_CREATE, 0o755)
	if err != nil {
		return "", err
	}
	defer file.Close()
	_, err = io.Copy(file, content)
	return file.Name(), err
}

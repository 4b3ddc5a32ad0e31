package agent

import (
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/stokefn/stoke/internal/storage/archive"
)

// Install copies the running executable into dir, under the agent's file name.
func Install(dir string) error {
	path, err := runningExecutable()
	if err != nil {
		return err
	}
	self, err := os.Open(path)
	if err != nil {
		return err
	}
	defer self.Close()
	// Block forks during the copy. A forked child would inherit the descriptor that is open for writing,
	// and the kernel refuses to execute a file while any process has it open for writing.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return archive.WriteFile(filepath.Join(dir, Name), self, 0o755)
}

func runningExecutable() (string, error) {
	if runtime.GOOS == "linux" {
		// This path leads to the running program even after an upgrade has replaced the file on disk.
		return "/proc/self/exe", nil
	}
	return os.Executable()
}

package agent

import (
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/stokefn/stoke/internal/storage/archive"
)

// Install copies this program into a directory, as the agent.
func Install(dir string) error {
	path, err := os.Executable()
	if runtime.GOOS == "linux" {
		path, err = "/proc/self/exe", nil // which an upgrade has not replaced
	}
	if err != nil {
		return err
	}
	self, err := os.Open(path)
	if err != nil {
		return err
	}
	defer self.Close()
	// A child that was forked meanwhile would hold the copy open, and then it could not be run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return archive.WriteFile(filepath.Join(dir, Name), self, 0o755)
}

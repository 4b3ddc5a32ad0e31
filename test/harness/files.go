package harness

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// ReadFile returns a file's content, and ends the test on an error.
func ReadFile(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	stoketest.Must(t, err)
	return string(data)
}

// WriteFile writes a file in an existing directory, and ends the test on an error.
func WriteFile(t *testing.T, dir, name, content string) {
	stoketest.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
}

package fetcher

import (
	"os"
	"path/filepath"
)

// WriteFiles writes a function's secrets and configuration below a directory. Their
// names are slash-separated, and cannot lead out of it.
func WriteFiles(dir string, files map[string][]byte) error {
	for name, content := range files {
		local, err := filepath.Localize(name)
		if err == nil {
			err = os.MkdirAll(filepath.Join(dir, filepath.Dir(local)), 0o755)
		}
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, local), content, 0o644)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

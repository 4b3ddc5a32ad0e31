package fetcher

import (
	"os"
	"path/filepath"
)

// WriteFiles writes the files of a function's Secrets and ConfigMaps below dir.
// The map's keys are slash-separated relative paths. A path that would lead outside dir is an error.
func WriteFiles(dir string, files map[string][]byte) error {
	for name, content := range files {
		localName, err := filepath.Localize(name)
		if err != nil {
			return err
		}
		if err := os.MkdirAll(filepath.Join(dir, filepath.Dir(localName)), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, localName), content, 0o644); err != nil {
			return err
		}
	}
	return nil
}

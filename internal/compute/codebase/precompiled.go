package codebase

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// PrecompiledFile holds the code cache and the resolved requests of a Node.js project's modules. See runtimes/node/precompiled.js.
const PrecompiledFile = StokeDir + "/precompiled"

// LayoutDigest returns a digest of all that decides which file a require() leads to:
// the paths of the files below root, the target of each link, and the content of each package.json.
func LayoutDigest(root string) (string, error) {
	digest := sha256.New()
	err := fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case path == StokeDir:
			return fs.SkipDir
		case entry.IsDir() || strings.HasPrefix(entry.Name(), "."):
			return nil // Empty directories and some hidden files do not survive packing and unpacking.
		}
		var text string
		if entry.Type() == fs.ModeSymlink {
			text, _ = os.Readlink(filepath.Join(root, path))
			text = filepath.Clean(text) // Packing cleans it too.
		} else if entry.Name() == "package.json" {
			text, _ = ReadText(root, path) // A file that is too large counts as empty.
		}
		_, err = fmt.Fprintf(digest, "%s\x00%d\x00%s", path, len(text), text)
		return err
	})
	return hex.EncodeToString(digest.Sum(nil)), err
}

// RemoveStalePrecompiled deletes the [PrecompiledFile] of the code at root, unless the code still has the layout that its build saw.
// A user can download built code, change its dependencies, and deploy the result without a build.
func RemoveStalePrecompiled(root string) error {
	if !IsFile(root, PrecompiledFile) {
		return nil
	}
	record, recordErr := ReadRecord(root)
	digest, digestErr := LayoutDigest(root)
	if recordErr == nil && digestErr == nil && digest == record.PrecompiledLayout {
		return nil
	}
	return os.Remove(filepath.Join(root, PrecompiledFile))
}

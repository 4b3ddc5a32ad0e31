package blob

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// incomingDir is the subdirectory that holds uploads until they are complete.
// Its name is not a valid namespace name, so it cannot collide with a namespace's directory.
const incomingDir = ".incoming"

// Dir is a [Store] in a directory, with one file at NAMESPACE/SUM for each archive.
type Dir struct{ root string }

// OpenDir opens or creates a store in the directory root. It deletes any incomplete uploads left by an earlier process.
func OpenDir(root string) (*Dir, error) {
	if err := os.RemoveAll(filepath.Join(root, incomingDir)); err != nil {
		return nil, err
	}
	return &Dir{root}, os.MkdirAll(filepath.Join(root, incomingDir), 0o700)
}

// Put implements [Store].
func (d *Dir) Put(_ context.Context, namespace string, r io.Reader) (Info, error) {
	if err := CheckNamespace(namespace); err != nil {
		return Info{}, err
	}
	file, err := os.CreateTemp(filepath.Join(d.root, incomingDir), "")
	if err != nil {
		return Info{}, err
	}
	defer os.Remove(file.Name())
	defer file.Close()

	hash := sha256.New()
	if _, err := io.Copy(io.MultiWriter(file, hash), r); err != nil {
		return Info{}, err
	}
	if err := file.Sync(); err != nil {
		return Info{}, err
	}
	stat, err := file.Stat()
	if err != nil {
		return Info{}, err
	}
	sum := hex.EncodeToString(hash.Sum(nil))
	dir := filepath.Join(d.root, namespace)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return Info{}, err
	}
	if err := os.Rename(file.Name(), filepath.Join(dir, sum)); err != nil {
		return Info{}, err
	}
	// Syncing dir makes the rename durable. Syncing the root does the same for dir, which may be new.
	dirErr := syncDir(dir)
	rootErr := syncDir(d.root)
	return infoOf(sum, stat), errors.Join(dirErr, rootErr)
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

// Open implements [Store].
func (d *Dir) Open(_ context.Context, namespace, sum string) (Reader, Info, error) {
	path, err := d.path(namespace, sum)
	if err != nil {
		return nil, Info{}, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, Info{}, mapNotFound(err)
	}
	stat, err := file.Stat()
	if err != nil {
		return nil, Info{}, errors.Join(err, file.Close())
	}
	return file, infoOf(sum, stat), nil
}

// List implements [Store].
func (d *Dir) List(_ context.Context, namespace string) ([]Info, error) {
	if !IsNamespace(namespace) {
		return nil, nil
	}
	entries, err := os.ReadDir(filepath.Join(d.root, namespace))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var infos []Info
	for _, entry := range entries {
		if !IsSum(entry.Name()) {
			continue
		}
		if stat, err := entry.Info(); err == nil {
			infos = append(infos, infoOf(entry.Name(), stat))
		}
	}
	return infos, nil
}

// Namespaces implements [Store].
func (d *Dir) Namespaces(context.Context) ([]string, error) {
	entries, err := os.ReadDir(d.root)
	if err != nil {
		return nil, err
	}
	var namespaces []string
	for _, entry := range entries {
		if entry.IsDir() && IsNamespace(entry.Name()) {
			namespaces = append(namespaces, entry.Name())
		}
	}
	return namespaces, nil
}

// Delete implements [Store].
func (d *Dir) Delete(_ context.Context, namespace, sum string) error {
	path, err := d.path(namespace, sum)
	if err != nil {
		return err
	}
	return mapNotFound(os.Remove(path))
}

func (d *Dir) path(namespace, sum string) (string, error) {
	if !IsNamespace(namespace) || !IsSum(sum) {
		return "", ErrNotFound
	}
	return filepath.Join(d.root, namespace, sum), nil
}

func mapNotFound(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return ErrNotFound
	}
	return err
}

func infoOf(sum string, stat fs.FileInfo) Info {
	return Info{Sum: sum, Size: stat.Size(), Created: stat.ModTime()}
}

package local

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/stokefn/stoke/internal/storage/datadir"
)

// TokenFile is the path of the file that stores the hashes of API tokens. It implements token.Keeper.
type TokenFile string

// Tokens returns the file in the data directory that stores the hashes of API tokens.
func (b *Backend) Tokens() TokenFile { return TokenFile(filepath.Join(b.dir, "tokens.json")) }

// Load returns the file's content, or nil if the file does not exist yet.
func (t TokenFile) Load(context.Context) ([]byte, error) {
	data, err := os.ReadFile(string(t))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

// Save replaces the file's content. Only the server's user can read the file.
func (t TokenFile) Save(_ context.Context, data []byte) error {
	return datadir.WritePrivate(string(t), data)
}

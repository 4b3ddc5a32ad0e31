package local

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/stokefn/stoke/internal/storage/datadir"
)

// Tokens is the file that keeps the hashes of tokens. It implements token.Keeper.
type Tokens string

// Tokens returns the backend's.
func (b *Backend) Tokens() Tokens { return Tokens(filepath.Join(b.dir, "tokens.json")) }

// Load returns what was saved, or nothing.
func (t Tokens) Load(context.Context) ([]byte, error) {
	data, err := os.ReadFile(string(t))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

// Save replaces it.
func (t Tokens) Save(_ context.Context, data []byte) error {
	return datadir.WritePrivate(string(t), data)
}

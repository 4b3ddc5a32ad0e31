package certificates

import (
	"bytes"
	"crypto/tls"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/stokefn/stoke/internal/textfile"
)

// rereadInterval is the least time between two reads of a certificate's files.
const rereadInterval = time.Second

// A File is a certificate that the operator keeps in two files. They are read again during TLS handshakes, to pick up a renewal.
// A renewal writes two files, so the old certificate stays in use until the two files match again.
type File struct {
	chainPath, keyPath string
	log                *slog.Logger

	mu      sync.Mutex
	current *tls.Certificate
	// content is what the two files held when they were last read, at readAt.
	content []byte
	readAt  time.Time
}

// LoadFile reads a certificate with its chain from one PEM file, and its private key from another.
func LoadFile(chainPath, keyPath string, log *slog.Logger) (*File, error) {
	f := &File{chainPath: chainPath, keyPath: keyPath, log: log}
	_, err := f.loadLocked()
	return f, err
}

func (f *File) certificate() *tls.Certificate {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.readAt) < rereadInterval {
		return f.current
	}
	changed, err := f.loadLocked()
	switch {
	case changed && err != nil:
		f.log.Warn("cannot load the renewed certificate; keeping the last", "file", f.chainPath, "error", err)
	case changed:
		f.log.Info("loaded the renewed certificate", "file", f.chainPath, "expires", f.current.Leaf.NotAfter)
	}
	return f.current
}

// loadLocked reads the files, and parses them if their content has changed since the last read.
func (f *File) loadLocked() (changed bool, err error) {
	chain, chainErr := textfile.Read(f.chainPath)
	key, keyErr := textfile.Read(f.keyPath)
	content := slices.Concat(chain, key)
	changed = f.current == nil || !bytes.Equal(content, f.content)
	f.content = content
	f.readAt = time.Now()
	if err := errors.Join(chainErr, keyErr); err != nil || !changed {
		return changed, err
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err == nil {
		f.current = &pair
	}
	return true, err
}

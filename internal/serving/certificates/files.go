package certificates

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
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
	current fileCertificate
	// content is what the two files held when they were last read, at readAt.
	content []byte
	readAt  time.Time
}

// LoadFile reads a certificate with its chain from one PEM file, and its private key from another.
func LoadFile(chainPath, keyPath string, log *slog.Logger) (*File, error) {
	f := &File{chainPath: chainPath, keyPath: keyPath, log: log}
	f.loadLocked()
	return f, f.current.rereadErr
}

// A fileCertificate is the certificate that was last loaded from a [File].
type fileCertificate struct {
	*tls.Certificate
	// rereadErr is why the files' present content cannot be loaded, or nil.
	rereadErr error
}

func (f *File) certificate() fileCertificate {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.readAt) < rereadInterval {
		return f.current
	}
	changed := f.loadLocked()
	switch {
	case changed && f.current.rereadErr != nil:
		f.log.Warn("cannot load the renewed certificate; keeping the last", "file", f.chainPath, "error", f.current.rereadErr)
	case changed:
		f.log.Info("loaded the renewed certificate", "file", f.chainPath, "expires", f.current.Leaf.NotAfter)
	}
	return f.current
}

// loadLocked reads the files, and parses them if their content has changed since the last read. It reports whether it has changed.
func (f *File) loadLocked() bool {
	chain, chainErr := textfile.Read(f.chainPath)
	key, keyErr := textfile.Read(f.keyPath)
	content := slices.Concat(chain, key)
	f.readAt = time.Now()
	if f.current.Certificate != nil && bytes.Equal(content, f.content) {
		return false
	}
	f.content = content
	f.current.rereadErr = errors.Join(chainErr, keyErr)
	if f.current.rereadErr != nil {
		return true
	}
	pair, err := parseKeyPair(chain, key)
	f.current.rereadErr = err
	if err == nil {
		f.current.Certificate = &pair
	}
	return true
}

// parseKeyPair is [tls.X509KeyPair], with clearer errors for common mistakes. It also refuses a chain that is cut short.
func parseKeyPair(chain, key []byte) (tls.Certificate, error) {
	if bytes.Count(chain, []byte("-----BEGIN ")) != bytes.Count(chain, []byte("-----END ")) {
		return tls.Certificate{}, errors.New("the certificate file is cut short: a BEGIN line has no END line")
	}
	pair, err := tls.X509KeyPair(chain, key)
	switch {
	case err == nil:
	case bytes.Contains(key, []byte("ENCRYPTED")):
		err = errors.New("the key is encrypted; remove its passphrase, for example with 'openssl pkey'")
	case bytes.Count(chain, []byte("-----BEGIN CERTIFICATE")) > 1:
		err = fmt.Errorf("%w; the key must be that of the first certificate in the file", err)
	}
	return pair, err
}

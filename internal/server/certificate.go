package server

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

// A KeyPair holds the paths of a certificate file and of its private key. Both are empty if there is no TLS.
type KeyPair struct{ Certificate, Key string }

// renewalCheckInterval is the least time between two reads of a certificate's files.
const renewalCheckInterval = time.Second

// A reloadingCertificate reads its files again during TLS handshakes, to pick up a renewal.
// A renewal writes two files, so the old certificate stays in use until the two files match again.
type reloadingCertificate struct {
	files KeyPair
	log   *slog.Logger

	mu      sync.Mutex
	current *tls.Certificate
	// content is what the two files held when they were last read, at readAt.
	content []byte
	readAt  time.Time
}

// tlsConfig loads the key pair. It returns nil if the pair is empty. flagPrefix is what the names of the pair's flags begin with.
func (k KeyPair) tlsConfig(flagPrefix string, log *slog.Logger) (*tls.Config, error) {
	if k == (KeyPair{}) {
		return nil, nil
	}
	if k.Certificate == "" || k.Key == "" {
		return nil, fmt.Errorf("give both --%stls-cert and --%[1]stls-key", flagPrefix)
	}
	certificate := &reloadingCertificate{files: k, log: log}
	if _, err := certificate.loadLocked(); err != nil {
		return nil, fmt.Errorf("--%stls-cert %s and --%[1]stls-key %[3]s: %[4]w", flagPrefix, k.Certificate, k.Key, err)
	}
	// The proxy speaks HTTP/1.1 to functions, and can pass a WebSocket upgrade on only from an HTTP/1.1 client.
	return &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"}, GetCertificate: certificate.get}, nil
}

func (c *reloadingCertificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.readAt) < renewalCheckInterval {
		return c.current, nil
	}
	changed, err := c.loadLocked()
	switch {
	case changed && err != nil:
		c.log.Warn("cannot load the renewed certificate; keeping the last", "file", c.files.Certificate, "error", err)
	case changed:
		c.log.Info("loaded the renewed certificate", "file", c.files.Certificate, "expires", c.current.Leaf.NotAfter)
	}
	return c.current, nil
}

// loadLocked reads the files, and parses them if their content has changed since the last read.
func (c *reloadingCertificate) loadLocked() (changed bool, err error) {
	chain, chainErr := textfile.Read(c.files.Certificate)
	key, keyErr := textfile.Read(c.files.Key)
	content := slices.Concat(chain, key)
	changed = c.current == nil || !bytes.Equal(content, c.content)
	c.content = content
	c.readAt = time.Now()
	if err := errors.Join(chainErr, keyErr); err != nil || !changed {
		return changed, err
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err == nil {
		c.current = &pair
	}
	return true, err
}

package server

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"
)

// A KeyPair is the files of a certificate, with its chain, and its key. Both may be empty.
type KeyPair struct{ Certificate, Key string }

// renewalCheck is how often, at most, handshakes look at the files.
const renewalCheck = time.Second

// A certificate follows its files. A renewal writes two, so until they make a
// pair again it keeps the one that it has.
type certificate struct {
	files KeyPair
	log   *slog.Logger

	mu      sync.Mutex
	current *tls.Certificate
	content []byte // of the files when they were last tried
	checked time.Time
}

// config loads the pair, whose flags begin with a prefix. Without one it returns nil.
func (k KeyPair) config(prefix string, log *slog.Logger) (*tls.Config, error) {
	if k == (KeyPair{}) {
		return nil, nil
	} else if k.Certificate == "" || k.Key == "" {
		return nil, fmt.Errorf("give both --%stls-cert and --%[1]stls-key", prefix)
	}
	c := &certificate{files: k, log: log}
	if _, err := c.loadLocked(); err != nil {
		return nil, fmt.Errorf("--%stls-cert %s and --%[1]stls-key %[3]s: %[4]w", prefix, k.Certificate, k.Key, err)
	}
	// Functions are spoken to in HTTP/1.1, and upgrades pass through only from the same.
	return &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"}, GetCertificate: c.get}, nil
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.checked) >= renewalCheck {
		if changed, err := c.loadLocked(); changed && err != nil {
			c.log.Warn("cannot load the renewed certificate; keeping the last", "file", c.files.Certificate, "error", err)
		} else if changed {
			c.log.Info("loaded the renewed certificate", "file", c.files.Certificate, "expires", c.current.Leaf.NotAfter)
		}
	}
	return c.current, nil
}

func (c *certificate) loadLocked() (changed bool, err error) {
	chain, chainErr := os.ReadFile(c.files.Certificate)
	key, keyErr := os.ReadFile(c.files.Key)
	content := slices.Concat(chain, key)
	changed, c.content, c.checked = c.current == nil || !bytes.Equal(content, c.content), content, time.Now()
	if err := errors.Join(chainErr, keyErr); err != nil || !changed {
		return changed, err
	}
	bom := []byte("\ufeff")
	pair, err := tls.X509KeyPair(bytes.TrimPrefix(chain, bom), bytes.TrimPrefix(key, bom))
	if err == nil {
		c.current = &pair
	}
	return true, err
}

// Package datadir is what a server and its clients agree on about the data
// directory: where it is, and the file there that says how to reach the server.
package datadir

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const contactFile = "server.json"

// A Contact is how to reach a running server.
type Contact struct {
	API    string `json:"api"`
	Router string `json:"router"`
	Token  string `json:"token"`
	// SecureAPI is where others reach the API, if it has TLS. API is then for this machine alone.
	SecureAPI string `json:"secureApi,omitempty"`
}

// Resolve returns dir or, if it is empty, the directory to use.
func Resolve(dir string) string {
	home, _ := os.UserHomeDir() // without one, the default is below the working directory
	dataHome := cmp.Or(os.Getenv("XDG_DATA_HOME"), filepath.Join(home, ".local", "share"))
	return cmp.Or(dir, os.Getenv("STOKE_DATA_DIR"), filepath.Join(dataHome, "stoke"))
}

// ReadContact returns what the server in dir has published.
func ReadContact(dir string) (Contact, error) {
	var c Contact
	path := filepath.Join(dir, contactFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return c, err
	}
	if err := json.Unmarshal(data, &c); err != nil {
		return c, fmt.Errorf("%s is damaged; restart the server to write it again: %w", path, err)
	}
	return c, nil
}

// Publish writes the contact for clients to find.
func Publish(dir string, c Contact) error {
	data, err := json.MarshalIndent(c, "", "  ")
	if err != nil {
		return err
	}
	return WritePrivate(filepath.Join(dir, contactFile), append(data, '\n'))
}

// Unpublish removes the contact, if there is one.
func Unpublish(dir string) error {
	if err := os.Remove(filepath.Join(dir, contactFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Token returns the server's token, which it makes the first time.
func Token(dir string) (string, error) {
	path := filepath.Join(dir, "token")
	data, err := os.ReadFile(path)
	if token := strings.TrimSpace(string(data)); token != "" || (err != nil && !errors.Is(err, fs.ErrNotExist)) {
		return token, err
	}
	token := rand.Text()
	return token, WritePrivate(path, []byte(token+"\n"))
}

// WritePrivate replaces a file with one that only its owner can read, such
// that a reader sees the whole of the old or of the new.
func WritePrivate(path string, data []byte) error {
	f, err := os.CreateTemp(filepath.Dir(path), ".new-")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.Write(data)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Rename(f.Name(), path); err != nil {
		return err
	}
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_, _ = dir.Sync(), dir.Close() // not every system can
	}
	return nil
}

// CheckRoom says why a directory cannot take a little more, if it cannot.
func CheckRoom(dir string) error {
	f, err := os.CreateTemp(dir, ".probe-")
	if err != nil {
		return err
	}
	defer f.Close()
	_ = os.Remove(f.Name()) // now, so that a kill leaves nothing
	if _, err := f.Write(make([]byte, 1<<20)); err != nil {
		return fmt.Errorf("%s cannot take another MiB: %w", dir, errors.Unwrap(err))
	}
	return nil
}

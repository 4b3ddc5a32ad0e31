// Package datadir locates a server's data directory, and reads and writes the files in it that the
// server shares with clients on the same machine: the server's addresses and its admin token.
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

const endpointsFile = "server.json"

// Endpoints holds the URLs of a running server, and the token that authenticates with it.
type Endpoints struct {
	API    string `json:"api"`
	Router string `json:"router"`
	Token  string `json:"token"`
	// SecureAPI is the URL at which other machines reach the API. It is set only if the API has TLS,
	// and in that case the API field is a URL that only this machine can use.
	SecureAPI string `json:"secureApi,omitempty"`
}

// Resolve returns the path of the data directory. It uses the first of these that is set:
// dir, $STOKE_DATA_DIR, $XDG_DATA_HOME/stoke and ~/.local/share/stoke.
func Resolve(dir string) string {
	home, _ := os.UserHomeDir() // with no home directory, the default path is relative to the working directory
	dataHome := cmp.Or(os.Getenv("XDG_DATA_HOME"), filepath.Join(home, ".local", "share"))
	return cmp.Or(dir, os.Getenv("STOKE_DATA_DIR"), filepath.Join(dataHome, "stoke"))
}

// ReadEndpoints returns the endpoints that a server has written to the data directory dir with [Publish].
func ReadEndpoints(dir string) (Endpoints, error) {
	var endpoints Endpoints
	path := filepath.Join(dir, endpointsFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return endpoints, err
	}
	if err := json.Unmarshal(data, &endpoints); err != nil {
		return endpoints, fmt.Errorf("%s is damaged; restart the server to write it again: %w", path, err)
	}
	return endpoints, nil
}

// Publish writes a server's endpoints to the data directory, where clients read them with [ReadEndpoints].
func Publish(dir string, endpoints Endpoints) error {
	data, err := json.MarshalIndent(endpoints, "", "  ")
	if err != nil {
		return err
	}
	return WritePrivate(filepath.Join(dir, endpointsFile), append(data, '\n'))
}

// Unpublish deletes the file that [Publish] wrote. It is not an error if the file does not exist.
func Unpublish(dir string) error {
	if err := os.Remove(filepath.Join(dir, endpointsFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Token returns the server's admin token from the data directory.
// If the token file is missing or blank, Token generates a random token and saves it.
func Token(dir string) (string, error) {
	path := filepath.Join(dir, "token")
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if token := strings.TrimSpace(string(data)); token != "" {
		return token, nil
	}
	token := rand.Text()
	return token, WritePrivate(path, []byte(token+"\n"))
}

// WritePrivate writes data to a file that only its owner can read. It replaces any existing file
// atomically, so a concurrent reader sees either the complete old contents or the complete new contents.
func WritePrivate(path string, data []byte) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".new-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, writeErr := file.Write(data)
	syncErr := file.Sync()
	closeErr := file.Close()
	if err := errors.Join(writeErr, syncErr, closeErr); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync() // some systems cannot sync a directory
		_ = dir.Close()
	}
	return nil
}

// CheckFreeSpace writes a temporary file of 1 MiB in dir, and returns an error if that fails.
func CheckFreeSpace(dir string) error {
	file, err := os.CreateTemp(dir, ".probe-")
	if err != nil {
		return err
	}
	defer file.Close()
	_ = os.Remove(file.Name()) // unlink the file at once, so that it is not left behind if the process is killed
	if _, err := file.Write(make([]byte, 1<<20)); err != nil {
		return fmt.Errorf("cannot write 1 MiB to %s: %w", dir, errors.Unwrap(err))
	}
	return nil
}

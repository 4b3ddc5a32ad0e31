// Package logins reads and writes servers.json, the file in which 'stoke login' saves servers and their tokens.
package logins

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"

	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/storage/datadir"
	"github.com/stokefn/stoke/internal/textfile"
)

const (
	// LocalName stands for the server in this machine's data directory. No saved server may have this name.
	LocalName = "local"
	// format is the version of the file's format. A release that changes the file's meaning raises it.
	format = 1
)

// A File is the content of servers.json.
type File struct {
	Format int `json:"format"`
	// Current names the server that commands use by default. If it is empty, they use the local server.
	Current string           `json:"current,omitempty"`
	Servers map[string]Login `json:"servers"`
}

// A Login is one saved server.
type Login struct {
	URL   string `json:"url"`
	Token string `json:"token"`
	// Namespace is the default namespace for commands on this server.
	Namespace string `json:"namespace,omitempty"`
	// Authority, if set, is the PEM of the only certificate authority to trust.
	Authority string `json:"authority,omitempty"`
}

// Path returns where the file is kept.
func Path() string {
	home, _ := os.UserHomeDir() // with no home directory, the path is relative to the working directory
	return filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "stoke", "servers.json")
}

// Read reads the file. If there is no file, it returns an empty list.
func Read() (File, error) {
	file := File{Format: format}
	text, err := textfile.Read(Path())
	if err == nil {
		err = json.Unmarshal(text, &file)
	}
	switch {
	case file.Format > format:
		return file, fmt.Errorf("%s was written by a newer Stoke (format %d; this one reads up to %d): upgrade Stoke", Path(), file.Format, format)
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return file, fmt.Errorf("cannot read the saved servers in %s: %w; fix or delete the file", Path(), err)
	case file.Servers == nil:
		file.Servers = map[string]Login{}
	}
	return file, nil
}

// Save writes the file, so that only its owner can read it.
func (f File) Save() error {
	data, err := json.MarshalIndent(f, "", "  ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(Path()), 0o700); err != nil {
		return err
	}
	return datadir.WritePrivate(Path(), append(data, '\n'))
}

// Get returns the server that is saved under a name.
func (f File) Get(name string) (Login, error) {
	login, found := f.Servers[name]
	if !found {
		return login, fmt.Errorf("no server is saved as %q; give a URL such as https://host:8889, or see 'stoke login'", name)
	}
	return login, nil
}

// ClientConfig returns the settings for a client of the server.
func (l Login) ClientConfig() (client.Config, error) {
	config := client.Config{Server: l.URL, Token: l.Token}
	if l.Authority == "" {
		return config, nil
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(l.Authority)) {
		return config, errors.New("the authority's file holds no certificate in PEM")
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	config.Transport = transport
	return config, nil
}

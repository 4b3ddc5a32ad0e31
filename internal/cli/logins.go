package cli

import (
	"bytes"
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
)

const (
	// localName stands for the server in this machine's data directory.
	localName = "local"
	// loginsFormat numbers what the file means. A release that changes that raises it.
	loginsFormat = 1
)

// logins are the servers that a user has saved.
type logins struct {
	Format  int              `json:"format"`
	Current string           `json:"current,omitempty"`
	Servers map[string]login `json:"servers"`
}

type login struct {
	URL   string `json:"url"`
	Token string `json:"token"`
	// Namespace is the one to work in unless another is named.
	Namespace string `json:"namespace,omitempty"`
	// Authority, if set, is the PEM of the only one to trust.
	Authority string `json:"authority,omitempty"`
}

func loginsPath() string {
	home, _ := os.UserHomeDir() // without one, the file is below the working directory
	return filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "stoke", "servers.json")
}

func readLogins() (logins, error) {
	l := logins{Format: loginsFormat}
	data, err := os.ReadFile(loginsPath())
	if err == nil {
		err = json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &l)
	}
	switch {
	case l.Format > loginsFormat:
		return l, fmt.Errorf("%s was written by a newer Stoke (format %d; this one reads up to %d): upgrade Stoke", loginsPath(), l.Format, loginsFormat)
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return l, fmt.Errorf("cannot read the saved servers in %s: %w; mend or delete the file", loginsPath(), err)
	case l.Servers == nil:
		l.Servers = map[string]login{}
	}
	return l, nil
}

func (l logins) save() error {
	data, err := json.MarshalIndent(l, "", "  ")
	if err == nil {
		err = os.MkdirAll(filepath.Dir(loginsPath()), 0o700)
	}
	if err != nil {
		return err
	}
	return datadir.WritePrivate(loginsPath(), append(data, '\n'))
}

func (l logins) named(name string) (login, error) {
	saved, ok := l.Servers[name]
	if !ok {
		return saved, fmt.Errorf("no server is saved as %q; give a URL such as https://host:8889, or see 'stoke login'", name)
	}
	return saved, nil
}

func (l login) config() (client.Config, error) {
	config := client.Config{Server: l.URL, Token: l.Token}
	if l.Authority != "" {
		transport, roots := http.DefaultTransport.(*http.Transport).Clone(), x509.NewCertPool()
		if !roots.AppendCertsFromPEM([]byte(l.Authority)) {
			return config, errors.New("the authority's file holds no certificate in PEM")
		}
		transport.TLSClientConfig, config.Transport = &tls.Config{RootCAs: roots}, transport
	}
	return config, nil
}

package client

import (
	"github.com/stokefn/stoke/internal/storage/datadir"
)

// LocalConfig returns the configuration for the server that runs on this
// machine with a data directory. An empty name means $STOKE_DATA_DIR, or else
// the default directory. If no server runs there, the error is fs.ErrNotExist.
func LocalConfig(dataDir string) (Config, error) {
	contact, err := datadir.ReadContact(datadir.Resolve(dataDir))
	return Config{Server: contact.API, Token: contact.Token}, err
}

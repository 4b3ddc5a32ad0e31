package client

import (
	"github.com/stokefn/stoke/internal/storage/datadir"
)

// LocalConfig returns the configuration for the server on this machine that uses dataDir as its data directory. If
// dataDir is empty, it uses $STOKE_DATA_DIR, or else the default directory. If no server is running with that
// directory, the error is fs.ErrNotExist.
func LocalConfig(dataDir string) (Config, error) {
	endpoints, err := datadir.ReadEndpoints(datadir.Resolve(dataDir))
	return Config{Server: endpoints.API, Token: endpoints.Token}, err
}

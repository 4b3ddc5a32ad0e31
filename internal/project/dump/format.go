// Package dump creates and restores Stoke's backups. It can also create a dump from a cluster that runs Fission.
//
// A dump is a zip file. One entry, the index, holds the resources. Each archive that they refer to has an entry of its own.
package dump

import (
	"encoding/json"
	"time"
)

const (
	// format is the version of the dump format. Raise it for a change that an earlier release would misread.
	format    = 1
	indexName = "dump.json"
)

type index struct {
	Format int `json:"format"`
	// Stoke is the version of Stoke that wrote the dump.
	Stoke   string    `json:"stoke"`
	Created time.Time `json:"created"`
	// Archives maps the SHA-256 of each archive to the name of its entry.
	Archives map[string]string `json:"archives"`
	// Resources have no status, except that a function's status names the version that was serving.
	// Routes are in the order in which to create them.
	Resources []json.RawMessage `json:"resources"`
}

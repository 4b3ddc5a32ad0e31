// Package dump is the format of Stoke's backups. A dump is a zip: a manifest, which
// holds the resources, and an entry for each archive that they refer to.
package dump

import (
	"encoding/json"
	"time"
)

const (
	// format is raised for a change that an earlier reader would get wrong.
	format       = 1
	manifestName = "dump.json"
)

type manifest struct {
	Format  int       `json:"format"`
	Stoke   string    `json:"stoke"`
	Created time.Time `json:"created"`
	// Archives maps each one's SHA-256 to its entry.
	Archives map[string]string `json:"archives"`
	// Resources have no status, but for the version of a function that served.
	Resources []json.RawMessage `json:"resources"`
}

// Package dump creates and restores Stoke's backups. It can also create a dump from a cluster that runs Fission.
//
// A dump is a zip file. One entry, the index, holds the resources. Each archive that they refer to has an entry of its own,
// and so has each part of its data.
package dump

import (
	"encoding/json"
	"maps"
	"slices"
	"time"
)

const (
	// format is the version of the dump format. Raise it for a change that an earlier release would misread.
	format = 3
	// formatWithoutData is the version of a dump that has no data, which is still the same as it was in format 1.
	formatWithoutData = 1
	indexName         = "dump.json"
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
	// Data is nil unless the dump was taken with --data.
	Data *dataIndex `json:"data,omitempty"`
}

// A dataIndex lists the entries that hold a dump's data.
type dataIndex struct {
	// Namespaces are the namespaces that have data.
	Namespaces []string `json:"namespaces"`
	BackupID   string   `json:"backupId"`
	// Parts maps the name of each part of the server's backup to the name of its entry.
	Parts   map[string]string `json:"parts"`
	Volumes []volumeEntry     `json:"volumes,omitempty"`
}

// A volumeEntry names the entry that holds a volume's files, as a tar archive.
type volumeEntry struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Entry     string `json:"entry"`
}

// entries returns the names of all the entries that hold data.
func (d *dataIndex) entries() []string {
	names := slices.Collect(maps.Values(d.Parts))
	for _, volume := range d.Volumes {
		names = append(names, volume.Entry)
	}
	return names
}

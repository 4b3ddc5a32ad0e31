// Package logs keeps what functions print. Output is never allowed to slow a
// request: what arrives faster than it can be kept is dropped, and counted.
package logs

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/stokefn/stoke/api/v1"
)

// A Store holds log records. Functions are known by UID, so one that is deleted
// and made again starts with an empty log.
type Store interface {
	// Append adds records, in order, and may discard a function's oldest.
	Append(ctx context.Context, records []Record) error
	// Read returns records, oldest first.
	Read(ctx context.Context, q Query) ([]Record, error)
	// Functions lists the functions that have records.
	Functions(ctx context.Context) ([]types.UID, error)
	// Delete removes a function's records.
	Delete(ctx context.Context, function types.UID) error
}

// A Record is a log entry and whose it is.
type Record struct {
	v1.LogEntry
	Function types.UID
	// Position is set by the store, and grows within a function's log.
	Position int64
}

// A Query selects from one function's records.
type Query struct {
	Function types.UID
	// Instance and Stream, if set, select the records that have them.
	Instance, Stream string
	// After selects the records beyond a position.
	After int64
	// Limit is the most records to return: the oldest, or the newest with Last.
	Limit int
	Last  bool
}

// cost is what a line counts for against the limits: its text and its upkeep.
func cost(message int) int { return message + 64 }

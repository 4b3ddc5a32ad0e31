// Package logs keeps what functions print. Output is never allowed to slow a
// request: what arrives faster than it can be kept is dropped, and counted.
package logs

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/stokefn/stoke/api/v1"
)

// A Store holds log records. Functions are known by UID, so one that is deleted
// and made again starts with an empty log.
type Store interface {
	// Append adds records, in order, and may discard a function's oldest. Calls do not overlap.
	Append(ctx context.Context, records []Record) error
	// Read returns records, oldest first.
	Read(ctx context.Context, q Query) ([]Record, error)
	// End returns a position that all of a function's records have reached, and later ones will pass.
	End(ctx context.Context, function types.UID) (int64, error)
	// Trim removes the records from before a time, and those beyond a function's room.
	Trim(ctx context.Context, before time.Time) error
	// Functions lists the functions that have records, and may list some that had.
	Functions(ctx context.Context) ([]types.UID, error)
	// Delete removes a function's records.
	Delete(ctx context.Context, function types.UID) error
	Close() error
}

// ErrRefused is why Append failed, if to try the same records again would not help.
var ErrRefused = errors.New("some lines were refused")

// A Record is a log entry and whose it is.
type Record struct {
	v1.LogEntry
	Function types.UID
	// Position is set by the store, and grows within a function's log.
	Position int64
}

// Size is what the record counts for against the limits.
func (r *Record) Size() int { return cost(len(r.Message)) }

// A Query selects from one function's records.
type Query struct {
	Function types.UID
	// Each of these, if set, selects the records that have it.
	Version, Instance, Stream, RequestID string
	// Text selects the records that hold it, in any letter case.
	Text string
	// Since selects the records from a time on, and Until those before one.
	Since, Until time.Time
	// After selects the records beyond a position.
	After int64
	// Limit is the most records to return: the oldest, or the newest with Last.
	Limit int
	Last  bool
}

// latest is later than any record, and within what a store can count in nanoseconds.
var latest = time.Unix(0, 1<<63-1<<32)

// Span returns Since and Until in Unix nanoseconds, with extremes for those that are not set.
func (q *Query) Span() (since, until int64) {
	if q.Until.IsZero() {
		return Nanos(q.Since), Nanos(latest)
	}
	return Nanos(q.Since), Nanos(q.Until)
}

// Nanos is UnixNano, but never negative and without its overflow.
func Nanos(t time.Time) int64 {
	if t.Unix() < 0 {
		return 0
	} else if t.After(latest) {
		t = latest
	}
	return t.UnixNano()
}

// cost is what a line counts for against the limits: its text and its upkeep.
func cost(message int) int { return message + 64 }

// Package logs captures, stores and serves the output of functions. Logging never slows a
// request: lines that arrive faster than they can be stored are dropped, and the log reports how many.
package logs

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/stokefn/stoke/api/v1"
)

// A Store holds log records. It identifies a function by UID, so a function that is deleted
// and created again starts with an empty log.
type Store interface {
	// Append adds records in order. It may discard a function's oldest records to stay within the size limit.
	// Append is never called concurrently with itself.
	Append(ctx context.Context, records []Record) error
	// Read returns the records that match a query, oldest first.
	Read(ctx context.Context, query Query) ([]Record, error)
	// End returns the position at which a function's log ends. No stored record has a greater position,
	// and every record that is appended later will have a greater position.
	End(ctx context.Context, function types.UID) (int64, error)
	// Trim deletes the records that are older than before. It also deletes the oldest records of any function
	// whose log is over the size limit, unless Append already does that.
	Trim(ctx context.Context, before time.Time) error
	// Functions lists the functions that have records. It may also list functions whose records have all been trimmed.
	Functions(ctx context.Context) ([]types.UID, error)
	// Delete deletes all of a function's records.
	Delete(ctx context.Context, function types.UID) error
	Close() error
}

// ErrRefused marks a permanent error from Append: retrying with the same records would fail again.
var ErrRefused = errors.New("some lines were refused")

// A Record is a log entry together with the function that it belongs to.
type Record struct {
	v1.LogEntry
	Function types.UID
	// Position is set by the store. It increases with each record in a function's log.
	Position int64
}

// Size returns the number of bytes that the record counts toward the limits on log rate and log size.
func (r *Record) Size() int { return accountedSize(len(r.Message)) }

// A Query selects records from one function's log.
type Query struct {
	Function types.UID
	// Each of these four filters, unless it is empty, must equal the record's field of the same name.
	// RequestID also selects the parts of a request, whose ids add a slash and more, as the steps of a workflow run do.
	Version, Instance, Stream, RequestID string
	// Text selects the records whose message contains this text, ignoring letter case.
	Text string
	// Since and Until select the records with Since <= Time < Until. A zero time sets no bound.
	Since, Until time.Time
	// After selects the records whose position is greater than After.
	After int64
	// Limit is the maximum number of records to return.
	Limit int
	// Last makes the query return the newest matching records. By default it returns the oldest.
	Last bool
}

// maxTime is later than the time of any record, but still fits in an int64 of Unix nanoseconds.
var maxTime = time.Unix(0, 1<<63-1<<32)

// Span returns Since and Until in Unix nanoseconds. An unset Since gives 0, and an unset Until gives a time in the far future.
func (q *Query) Span() (since, until int64) {
	if q.Until.IsZero() {
		return ClampedUnixNano(q.Since), ClampedUnixNano(maxTime)
	}
	return ClampedUnixNano(q.Since), ClampedUnixNano(q.Until)
}

// ClampedUnixNano returns t in Unix nanoseconds. Unlike t.UnixNano, it clamps the result, which is never negative and never overflows.
func ClampedUnixNano(t time.Time) int64 {
	if t.Unix() < 0 {
		return 0
	}
	if t.After(maxTime) {
		return maxTime.UnixNano()
	}
	return t.UnixNano()
}

// accountedSize returns the number of bytes that a line counts toward the limits:
// the length of its message, plus a fixed overhead for its metadata.
func accountedSize(messageLength int) int { return messageLength + 64 }

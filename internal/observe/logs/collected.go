package logs

import (
	"context"
	"maps"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
)

// maxCursors bounds the cursors that are remembered. The store has them all.
const maxCursors = 20_000

// A source is one stream of one instance. Its cursor is the time of its last record.
type source struct{ instance, stream string }

// Collected stores output that was read elsewhere, and returns once it has. The
// times of an instance's stream must strictly increase. Entries that are no later
// than what is stored are skipped, so a collector may always send again.
func (r *Recorder) Collected(ctx context.Context, version *v1.FunctionVersion, instance string, entries []v1.LogEntry) error {
	r.flushing.Lock()
	defer r.flushing.Unlock()
	if err := ctx.Err(); err != nil {
		return err // or those who gave up on a slow store would still queue for it
	}
	var records []Record
	oldest := r.oldest()
	advanced := map[source]time.Time{}
	for _, entry := range entries {
		from := source{instance, entry.Stream}
		last, known := advanced[from]
		if !known {
			var err error
			if last, err = r.cursor(ctx, version, from, entry.Time); err != nil {
				return err
			}
		}
		if entry.Time.After(last) && entry.Time.After(oldest) {
			entry.Version, entry.Instance, last = version.Name, instance, entry.Time
			records = append(records, Record{LogEntry: entry, Function: version.Spec.FunctionUID})
		}
		advanced[from] = last
	}
	if err := r.append(ctx, records); err != nil {
		r.undelivered.Store(&err)
		return err
	}
	r.undelivered.Store(nil)
	if len(r.cursors) > maxCursors {
		clear(r.cursors)
	}
	maps.Copy(r.cursors, advanced)
	if r.OnLine != nil {
		for _, record := range records {
			r.OnLine(version, record.LogEntry)
		}
	}
	return nil
}

// cursor returns the time of a source's last record, or perhaps zero if that is before a time.
func (r *Recorder) cursor(ctx context.Context, version *v1.FunctionVersion, from source, since time.Time) (time.Time, error) {
	if last, known := r.cursors[from]; known {
		return last, nil
	}
	found, err := r.store.Read(ctx, Query{Function: version.Spec.FunctionUID, Instance: from.instance, Stream: from.stream, Since: since, Limit: 1, Last: true})
	if len(found) == 0 {
		return time.Time{}, err
	}
	return found[0].Time, err
}

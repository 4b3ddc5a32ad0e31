package logs

import (
	"context"
	"maps"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
)

// maxCursors limits the number of cursors that are cached in memory.
// A cursor that is not in the cache is read from the store.
const maxCursors = 20_000

// A streamKey identifies one output stream of one instance.
// The cursor of a stream is the time of the stream's last stored record.
type streamKey struct{ instance, stream string }

// StoreCollected stores entries that a log collector has read from an instance, and returns after they are stored.
// Within each stream of the instance, the times of the entries must strictly increase. An entry is skipped if it
// is not later than the last stored record of its stream, so a collector can safely send the same entries again.
func (r *Recorder) StoreCollected(ctx context.Context, version *v1.FunctionVersion, instance string, entries []v1.LogEntry) error {
	r.storeMu.Lock()
	defer r.storeMu.Unlock()
	// The caller may have timed out while it waited for the lock. Its entries must not add to the load on a slow store.
	if err := ctx.Err(); err != nil {
		return err
	}
	batch, err := r.newBatch(ctx, version, instance, entries)
	if err != nil {
		return err
	}
	if err := r.storeRecords(ctx, batch.records); err != nil {
		r.collectErr.Store(&err)
		return err
	}
	r.collectErr.Store(nil)
	if len(r.cursors) > maxCursors {
		clear(r.cursors)
	}
	maps.Copy(r.cursors, batch.cursors)
	if r.OnLine != nil {
		for _, record := range batch.records {
			r.OnLine(version, record.LogEntry)
		}
	}
	return nil
}

// A collectedBatch holds the collected records that are ready to be stored.
type collectedBatch struct {
	records []Record
	// cursors holds the cursor that each stream will have once the records are stored.
	cursors map[streamKey]time.Time
}

// newBatch converts entries to records. It skips entries that are already stored, or older than the retention period.
func (r *Recorder) newBatch(ctx context.Context, version *v1.FunctionVersion, instance string, entries []v1.LogEntry) (collectedBatch, error) {
	var records []Record
	cutoff := r.retentionCutoff()
	cursors := map[streamKey]time.Time{}
	for _, entry := range entries {
		key := streamKey{instance: instance, stream: entry.Stream}
		if _, known := cursors[key]; !known {
			cursor, err := r.loadCursor(ctx, version, key, entry.Time)
			if err != nil {
				return collectedBatch{}, err
			}
			cursors[key] = cursor
		}
		if entry.Time.After(cursors[key]) && entry.Time.After(cutoff) {
			entry.Version = version.Name
			entry.Instance = instance
			records = append(records, Record{LogEntry: entry, Function: version.Spec.FunctionUID})
			cursors[key] = entry.Time
		}
	}
	return collectedBatch{records: records, cursors: cursors}, nil
}

// loadCursor returns the time of a stream's last stored record, from the cache or from the store.
// The store is searched only from since onward, so an earlier record may give the zero time.
func (r *Recorder) loadCursor(ctx context.Context, version *v1.FunctionVersion, key streamKey, since time.Time) (time.Time, error) {
	if cursor, known := r.cursors[key]; known {
		return cursor, nil
	}
	found, err := r.store.Read(ctx, Query{
		Function: version.Spec.FunctionUID,
		Instance: key.instance,
		Stream:   key.stream,
		Since:    since,
		Limit:    1,
		Last:     true,
	})
	if len(found) == 0 {
		return time.Time{}, err
	}
	return found[0].Time, err
}

package collector

import (
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/observe/logs"
)

const (
	// maxBatchBytes is the approximate size at which a batch of log entries is full.
	maxBatchBytes = 256 << 10
	// entryOverheadBytes is the estimated size of an entry's other fields, beyond its message and request ID.
	entryOverheadBytes = 64
)

// An assembler joins a container's log records into lines, applies the log limits, and collects the resulting entries.
// It uses the records' timestamps instead of the clock, so reading the same files again produces the same entries.
type assembler struct {
	limits      limit.Set
	rateLimiter logs.RateLimiter

	// partialLines maps each stream to the beginning of a line whose last record has not arrived yet.
	partialLines map[string][]byte
	// lastEntryTimes maps each stream to the time of its latest entry.
	lastEntryTimes map[string]time.Time
	// dropped is the number of lines that the rate limiter has refused since droppedSince.
	dropped      int
	droppedSince time.Time

	entries    []v1.LogEntry
	batchBytes int
}

func newAssembler(limits limit.Set) *assembler {
	return &assembler{
		limits:         limits,
		rateLimiter:    logs.NewRateLimiter(limits),
		partialLines:   map[string][]byte{},
		lastEntryTimes: map[string]time.Time{},
	}
}

// add appends a record to its stream's current line. If the record ends the line, add turns the line into log entries.
func (a *assembler) add(next record) {
	line := a.partialLines[next.stream]
	if int64(len(line)) < logs.MaxRawLine(a.limits.LogLine) {
		line = append(line, next.text...)
	}
	if next.isPartial {
		a.partialLines[next.stream] = line
		return
	}
	delete(a.partialLines, next.stream)

	a.reportDropped(next.time)
	for requestID, text := range logs.ParseLine(line, a.limits.LogLine) {
		if a.rateLimiter.Admit(next.time, text) {
			a.appendEntry(v1.LogEntry{Time: next.time, Stream: next.stream, RequestID: requestID, Message: text})
			continue
		}
		if a.dropped == 0 {
			a.droppedSince = next.time
		}
		a.dropped++
	}
}

// reportDropped adds an entry that states how many lines were dropped.
// It does so only if the first of those lines was dropped more than a second before now.
func (a *assembler) reportDropped(now time.Time) {
	due := a.droppedSince.Add(time.Second)
	if a.dropped > 0 && now.After(due) {
		a.appendEntry(v1.LogEntry{Time: due, Stream: v1.StreamPlatform, Message: logs.DroppedMessage(a.dropped, a.limits)})
		a.dropped = 0
	}
}

// flush is called when a container's output has ended. It turns unfinished lines into entries, and reports any dropped lines.
func (a *assembler) flush(now time.Time) {
	for stream := range a.partialLines {
		a.add(record{time: now, stream: stream})
	}
	a.reportDropped(now.Add(time.Hour))
}

// appendEntry adds an entry to the batch. It adjusts the entry's time so that times strictly
// increase within a stream, because the control process recognizes a duplicate line by its time.
func (a *assembler) appendEntry(entry v1.LogEntry) {
	if last := a.lastEntryTimes[entry.Stream]; !entry.Time.After(last) {
		entry.Time = last.Add(time.Nanosecond)
	}
	a.lastEntryTimes[entry.Stream] = entry.Time
	a.entries = append(a.entries, entry)
	a.batchBytes += len(entry.Message) + len(entry.RequestID) + entryOverheadBytes
}

func (a *assembler) isFull() bool { return a.batchBytes >= maxBatchBytes }

// take returns the entries that have been collected, and starts a new batch.
func (a *assembler) take() []v1.LogEntry {
	entries := a.entries
	a.entries = nil
	a.batchBytes = 0
	return entries
}

package collector

import (
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/observe/logs"
)

// batchBytes is roughly the most text that is sent at once.
const batchBytes = 256 << 10

// An assembler makes log entries of a container's pieces. It goes by their times
// and not by the clock, so reading the same files again gives the same entries.
type assembler struct {
	limits    limit.Set
	allowance logs.Allowance

	partial map[string][]byte    // by stream
	last    map[string]time.Time // by stream
	// dropped counts the lines that were not admitted since a time.
	dropped      int
	droppedSince time.Time

	entries []v1.LogEntry
	size    int
}

func newAssembler(limits limit.Set) *assembler {
	return &assembler{limits: limits, allowance: logs.NewAllowance(limits), partial: map[string][]byte{}, last: map[string]time.Time{}}
}

func (a *assembler) add(p piece) {
	line := a.partial[p.stream]
	if int64(len(line)) < logs.Room(a.limits.LogLine) {
		line = append(line, p.text...)
	}
	if a.partial[p.stream] = line; p.partial {
		return
	}
	delete(a.partial, p.stream)

	a.reportDropped(p.time)
	for requestID, text := range logs.Lines(line, a.limits.LogLine) {
		if a.allowance.Admit(p.time, text) {
			a.emit(v1.LogEntry{Time: p.time, Stream: p.stream, RequestID: requestID, Message: text})
		} else if a.dropped++; a.dropped == 1 {
			a.droppedSince = p.time
		}
	}
}

// reportDropped notes the lines that were dropped up to a second before now.
func (a *assembler) reportDropped(now time.Time) {
	if due := a.droppedSince.Add(time.Second); a.dropped > 0 && now.After(due) {
		a.emit(v1.LogEntry{Time: due, Stream: v1.StreamPlatform, Message: logs.Dropped(a.dropped, a.limits)})
		a.dropped = 0
	}
}

// finish adds what was left without a line ending.
func (a *assembler) finish(now time.Time) {
	for stream := range a.partial {
		a.add(piece{time: now, stream: stream})
	}
	a.reportDropped(now.Add(time.Hour))
}

// emit makes the times of a stream strictly increase, since they identify its lines.
func (a *assembler) emit(entry v1.LogEntry) {
	if last := a.last[entry.Stream]; !entry.Time.After(last) {
		entry.Time = last.Add(time.Nanosecond)
	}
	a.last[entry.Stream] = entry.Time
	a.entries, a.size = append(a.entries, entry), a.size+len(entry.Message)+len(entry.RequestID)+64
}

func (a *assembler) full() bool { return a.size >= batchBytes }

func (a *assembler) take() []v1.LogEntry {
	entries := a.entries
	a.entries, a.size = nil, 0
	return entries
}

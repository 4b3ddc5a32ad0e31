// Package limit holds the limits that an operator can set. Each knows its
// name and its flag, so a refusal says which limit was met and how to raise it.
package limit

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

const unbounded = 1 << 60

// A Limit is the most of something that is allowed. It is a flag.Value.
type Limit struct {
	Max int64
	// Flag is the server flag that sets it, and Name what messages call it.
	Flag, Name string
	bytes      bool
}

// Set is all the limits.
type Set struct {
	RequestBody, Waiting                     Limit
	Connections, BufferedBodies              Limit
	Archive, Unpacked, Files                 Limit
	Resource                                 Limit
	LogLine, LogRate, LogStore, CodeCache    Limit
	Builds, BuildMemory, BuildCache          Limit
	AsyncBody, Queued, QueueShare, QueueSize Limit
	// These are for one machine. Memory bounds all runtimes together.
	Memory, InstanceMemory, InstanceProcesses, InstanceTemp Limit
}

// Defaults returns the limits that apply unless they are changed.
func Defaults() Set {
	return Set{
		RequestBody:    Limit{100 << 20, "max-request-body", "request body", true},
		Waiting:        Limit{10_000, "max-waiting", "waiting requests per function", false},
		Connections:    Limit{20_000, "max-connections", "connections to the router", false},
		BufferedBodies: Limit{4 << 30, "max-buffered-bodies", "slow clients' bodies kept on disk", true},
		Archive:        Limit{512 << 20, "max-archive-size", "archive size", true},
		Unpacked:       Limit{2 << 30, "max-unpacked-size", "unpacked archive size", true},
		Files:          Limit{200_000, "max-archive-files", "files per archive", false},
		Resource:       Limit{1 << 20, "max-resource-size", "resource size", true},
		LogLine:        Limit{64 << 10, "max-log-line", "log line length", true},
		LogRate:        Limit{256 << 10, "max-log-rate", "log output per second per function", true},
		LogStore:       Limit{64 << 20, "max-log-size", "stored logs per function", true},
		CodeCache:      Limit{4 << 30, "max-code-cache", "unused code kept unpacked", true},
		Builds:         Limit{2, "max-builds", "builds at once", false},
		BuildMemory:    Limit{2 << 30, "max-build-memory", "the memory of a build", true},
		BuildCache:     Limit{4 << 30, "max-build-cache", "what builds keep for later ones, on one machine", true},
		AsyncBody:      Limit{1 << 20, "max-async-body", "the body of an asynchronous call or a published message", true},
		Queued:         Limit{200_000, "max-queued", "queued events per function or trigger", false},
		QueueShare:     Limit{256 << 20, "max-queue-share", "one function's queued events and dead letters", true},
		QueueSize:      Limit{2 << 30, "max-queue-size", "all queued events and dead letters", true},

		Memory:            Limit{unbounded, "max-memory", "the memory of all instances", true},
		InstanceMemory:    Limit{512 << 20, "max-instance-memory", "the memory of an instance that sets none", true},
		InstanceProcesses: Limit{512, "max-instance-processes", "processes and threads per instance", false},
		InstanceTemp:      Limit{512 << 20, "max-instance-tmp", "an instance's /tmp", true},
	}
}

// All returns every limit of the set.
func (s *Set) All() []*Limit {
	return []*Limit{
		&s.RequestBody, &s.Waiting, &s.Connections, &s.BufferedBodies, &s.Archive, &s.Unpacked, &s.Files,
		&s.Resource, &s.LogLine, &s.LogRate, &s.LogStore, &s.CodeCache,
		&s.Builds, &s.BuildMemory, &s.BuildCache, &s.AsyncBody, &s.Queued, &s.QueueShare, &s.QueueSize,
		&s.Memory, &s.InstanceMemory, &s.InstanceProcesses, &s.InstanceTemp,
	}
}

// String returns the limit as one would type it, never rounded.
func (l *Limit) String() string {
	if !l.bytes {
		return strconv.FormatInt(l.Max, 10)
	}
	size := uint64(l.Max)
	for _, text := range []string{humanize.IBytes(size), humanize.Bytes(size)} {
		if n, _ := humanize.ParseBytes(text); n == size {
			return strings.NewReplacer(".0 ", "", " ", "").Replace(text)
		}
	}
	return strconv.FormatUint(size, 10) + "B"
}

// Set parses a count, or a size such as 100MiB.
func (l *Limit) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n == 0 || n > unbounded {
		return fmt.Errorf("want a positive %s, such as %s", l.Type(), l)
	}
	l.Max = int64(n)
	return nil
}

// Type names the flag's value in help.
func (l *Limit) Type() string {
	if l.bytes {
		return "size"
	}
	return "number"
}

// Check returns an [*Exceeded] if n is over the limit.
func (l Limit) Check(n int64) error {
	if n > l.Max {
		return &Exceeded{l}
	}
	return nil
}

// Exceeded is the error for something that is over a limit.
type Exceeded struct{ Limit Limit }

func (e *Exceeded) Error() string {
	return fmt.Sprintf("over the limit on %s, %s (the server's --%s)", e.Limit.Name, &e.Limit, e.Limit.Flag)
}

// Reader returns a reader that fails with [*Exceeded] once r passes the limit.
func (l Limit) Reader(r io.Reader) io.Reader { return &reader{r: r, limit: l} }

type reader struct {
	r     io.Reader
	limit Limit
	read  int64
}

func (r *reader) Read(p []byte) (int, error) {
	n, err := r.r.Read(p)
	r.read += int64(n)
	if over := r.limit.Check(r.read); over != nil {
		return 0, over
	}
	return n, err
}

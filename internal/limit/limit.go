// Package limit defines the limits that an operator can set with server flags. Each limit has a
// description and a flag name, so that an error can state which limit was exceeded and how to raise it.
// The package that a limit protects enforces it. A limit that users set on a route is not here, but in serving/router.
package limit

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// unbounded is the largest value that a limit can have. In practice it means no limit.
const unbounded = 1 << 60

// A Limit is a maximum count, or a maximum size in bytes. It implements flag.Value.
type Limit struct {
	Max int64
	// Flag is the name of the server flag that sets the limit.
	Flag string
	// Name describes what is limited. In help and in errors it follows the words "the limit on".
	Name string
	// Default describes the default of a limit that follows another limit. Its Max is 0 until [Set.WithDerived] sets it.
	Default string
	isSize  bool // whether Max is a number of bytes
}

// A Set holds every limit of a server. [Defaults] gives the flag and the description of each field.
type Set struct {
	RequestBody, WaitingRequests                         Limit
	Connections, BufferedBodies                          Limit
	Archive, UnpackedSize, ArchiveFiles                  Limit
	Resource, Release                                    Limit
	LogLine, LogRate, LogStore, CodeCache                Limit
	Builds, BuildMemory, BuildCache                      Limit
	AsyncBody, Queued, DedupKeys                         Limit
	QueueShare, QueueNamespace, QueueSize                Limit
	DeadLetterShare, DeadLetterNamespace, DeadLetterSize Limit
	StateNamespace, StateSize                            Limit
	RunSteps, RunValue, RunSize, ActiveRuns              Limit
	RunsNamespace, RunsSize                              Limit
	// These four limits apply only to the one-machine backend. Memory limits the total memory of all runtimes.
	Memory, InstanceMemory, InstanceProcesses, InstanceTemp Limit
}

func sizeLimit(bytes int64, flag, name string) Limit {
	return Limit{Max: bytes, Flag: flag, Name: name, isSize: true}
}

func countLimit(count int64, flag, name string) Limit {
	return Limit{Max: count, Flag: flag, Name: name}
}

func derivedSizeLimit(defaultText, flag, name string) Limit {
	return Limit{Default: defaultText, Flag: flag, Name: name, isSize: true}
}

// Defaults returns every limit with its default value.
func Defaults() Set {
	return Set{
		RequestBody:     sizeLimit(100<<20, "max-request-body", "request body"),
		WaitingRequests: countLimit(10_000, "max-waiting", "waiting requests per function"),
		Connections:     countLimit(20_000, "max-connections", "connections to the router"),
		BufferedBodies:  sizeLimit(4<<30, "max-buffered-bodies", "slow clients' bodies kept on disk"),
		Archive:         sizeLimit(512<<20, "max-archive-size", "archive size"),
		UnpackedSize:    sizeLimit(2<<30, "max-unpacked-size", "unpacked archive size"),
		ArchiveFiles:    countLimit(200_000, "max-archive-files", "files per archive"),
		Resource:        sizeLimit(1<<20, "max-resource-size", "resource size"),
		Release:         sizeLimit(128<<20, "max-release-size", "the size of a release's resources"),
		LogLine:         sizeLimit(64<<10, "max-log-line", "log line length"),
		LogRate:         sizeLimit(256<<10, "max-log-rate", "log output per second per function"),
		LogStore:        sizeLimit(64<<20, "max-log-size", "stored logs per function"),
		CodeCache:       sizeLimit(4<<30, "max-code-cache", "the cache of unpacked code"),
		Builds:          countLimit(2, "max-builds", "builds at once"),
		BuildMemory:     sizeLimit(2<<30, "max-build-memory", "the memory of a build"),
		BuildCache:      sizeLimit(4<<30, "max-build-cache", "the build cache, on one machine"),
		AsyncBody:       sizeLimit(1<<20, "max-async-body", "the body of an asynchronous call or a published message"),

		Queued:              countLimit(2_000_000, "max-queued", "queued events per function or trigger"),
		DedupKeys:           countLimit(5_000_000, "max-dedup-keys", "remembered ids of one function's calls"),
		QueueShare:          sizeLimit(256<<20, "max-queue-share", "one function's queued events"),
		QueueNamespace:      derivedSizeLimit("half of --max-queue-size", "max-namespace-queue", "one namespace's queued events"),
		QueueSize:           sizeLimit(2<<30, "max-queue-size", "all queued events"),
		DeadLetterShare:     derivedSizeLimit("the same as --max-queue-share", "max-dead-letter-share", "one function's dead letters"),
		DeadLetterNamespace: derivedSizeLimit("half of --max-dead-letter-size", "max-namespace-dead-letters", "one namespace's dead letters"),
		DeadLetterSize:      derivedSizeLimit("half of --max-queue-size", "max-dead-letter-size", "all dead letters"),
		StateNamespace:      derivedSizeLimit("half of --max-state-size", "max-namespace-state", "one namespace's state"),
		StateSize:           sizeLimit(2<<30, "max-state-size", "all state"),

		RunSteps:      countLimit(50_000, "max-run-steps", "the steps of one workflow run"),
		RunValue:      sizeLimit(4<<20, "max-run-value", "one input, output or event of a workflow run"),
		RunSize:       sizeLimit(64<<20, "max-run-size", "the history of one workflow run"),
		ActiveRuns:    countLimit(500, "max-active-runs", "the runs of one workflow that execute at once"),
		RunsNamespace: derivedSizeLimit("half of --max-runs-size", "max-namespace-runs", "one namespace's workflow runs"),
		RunsSize:      sizeLimit(4<<30, "max-runs-size", "all workflow runs"),

		Memory:            sizeLimit(unbounded, "max-memory", "the memory of all instances"),
		InstanceMemory:    sizeLimit(512<<20, "max-instance-memory", "an instance's memory, if its function sets no limit"),
		InstanceProcesses: countLimit(512, "max-instance-processes", "processes and threads per instance"),
		InstanceTemp:      sizeLimit(512<<20, "max-instance-tmp", "an instance's /tmp"),
	}
}

// WithDerived returns a copy of the set in which each limit that follows another limit has its value, unless it has been set.
func (s *Set) WithDerived() Set {
	derived := *s
	derived.QueueNamespace.Max = cmp.Or(s.QueueNamespace.Max, s.QueueSize.Max/2)
	derived.DeadLetterShare.Max = cmp.Or(s.DeadLetterShare.Max, s.QueueShare.Max)
	derived.DeadLetterSize.Max = cmp.Or(s.DeadLetterSize.Max, s.QueueSize.Max/2)
	derived.DeadLetterNamespace.Max = cmp.Or(s.DeadLetterNamespace.Max, derived.DeadLetterSize.Max/2)
	derived.StateNamespace.Max = cmp.Or(s.StateNamespace.Max, s.StateSize.Max/2)
	derived.RunsNamespace.Max = cmp.Or(s.RunsNamespace.Max, s.RunsSize.Max/2)
	return derived
}

// All returns a pointer to every limit in the set.
func (s *Set) All() []*Limit {
	return []*Limit{
		&s.RequestBody, &s.WaitingRequests, &s.Connections, &s.BufferedBodies, &s.Archive, &s.UnpackedSize, &s.ArchiveFiles,
		&s.Resource, &s.Release, &s.LogLine, &s.LogRate, &s.LogStore, &s.CodeCache,
		&s.Builds, &s.BuildMemory, &s.BuildCache, &s.AsyncBody,
		&s.Queued, &s.DedupKeys, &s.QueueShare, &s.QueueNamespace, &s.QueueSize,
		&s.DeadLetterShare, &s.DeadLetterNamespace, &s.DeadLetterSize, &s.StateNamespace, &s.StateSize,
		&s.RunSteps, &s.RunValue, &s.RunSize, &s.ActiveRuns, &s.RunsNamespace, &s.RunsSize,
		&s.Memory, &s.InstanceMemory, &s.InstanceProcesses, &s.InstanceTemp,
	}
}

// String formats the limit as a flag value, such as 100MiB. A size that no unit expresses exactly is given in bytes.
func (l *Limit) String() string {
	if !l.isSize {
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

// Set sets the limit from a flag value: a count, or a size such as 100MiB.
func (l *Limit) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n == 0 || n > unbounded {
		example := Limit{Max: cmp.Or(l.Max, 1<<30), isSize: l.isSize}
		return fmt.Errorf("want a positive %s, such as %s", l.Type(), &example)
	}
	l.Max = int64(n)
	return nil
}

// Type returns the placeholder that help text shows for the flag's value.
func (l *Limit) Type() string {
	if l.isSize {
		return "size"
	}
	return "number"
}

// Check returns an [*Exceeded] error if n is over the limit.
func (l Limit) Check(n int64) error {
	if n > l.Max {
		return &ExceededError{l}
	}
	return nil
}

// ExceededError is the error for a count or a size that is over a limit. Its message names the flag that raises the limit.
type ExceededError struct{ Limit Limit }

func (e *ExceededError) Error() string {
	return fmt.Sprintf("over the limit on %s, %s (the server's --%s)", e.Limit.Name, &e.Limit, e.Limit.Flag)
}

// Reader wraps r in a reader that fails with [*Exceeded] once more than l.Max bytes have been read.
func (l Limit) Reader(r io.Reader) io.Reader { return &limitedReader{source: r, limit: l} }

type limitedReader struct {
	source    io.Reader
	limit     Limit
	bytesRead int64
}

func (r *limitedReader) Read(p []byte) (int, error) {
	n, err := r.source.Read(p)
	r.bytesRead += int64(n)
	if exceeded := r.limit.Check(r.bytesRead); exceeded != nil {
		return 0, exceeded
	}
	return n, err
}

// Package agent is the part of Stoke that runs among users' code, in a sandbox or a pod:
// it carries out builds, and is the Go and the binary runtime. On one machine it is a
// copy of the server's program, and in images it is stoke-agent.
package agent

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/stokefn/stoke/internal/auth/peer"
)

const (
	// Name is the file name by which a program knows to be the agent.
	Name = "stoke-agent"
	// Variable holds a [Config], as JSON.
	Variable = "STOKE_AGENT"
)

// Config is where an agent builds, and for whom.
type Config struct {
	// Work is where builds take place, and Cache is kept between them.
	Work, Cache string
	// Temp, if set, is a build's $TMPDIR. A path below Work can be too long for the sockets that tools make there.
	Temp string `json:",omitempty"`
	// With an address, the agent has a key, and takes jobs from the client with a
	// public key. Without, it takes one job on descriptor 3 and answers on 4.
	Listen string   `json:",omitempty"`
	Key    peer.Key `json:",omitempty"`
	Client string   `json:",omitempty"`
	// NoSystemPackages, if set, says why a build cannot install those, and what to do.
	NoSystemPackages string `json:",omitempty"`
}

// A Job is one build. On the wire it is a line of JSON, and then its source.
type Job struct {
	// Recipe names the built-in runtime whose builder this is, if it is one.
	Recipe string
	// Command is empty for the builder's own.
	Command   string
	Variables map[string]string
	// Filename is that of a source that is one file.
	Filename string
	Size     int64
	// Packed leaves a result that is one file as it is.
	Packed bool
	// Unpacked and Files are the limits on the source.
	Unpacked, Files int64
}

// A report is a line of JSON from the agent. The last has an error, or the size of the archive that follows it.
type report struct {
	Output []byte `json:",omitempty"`
	Error  string `json:",omitempty"`
	Size   *int64 `json:",omitempty"`
}

// A Failure is a build that ran to its end, and made nothing.
type Failure struct{ Message string }

func (f *Failure) Error() string { return f.Message }

// ErrLost says that the agent stopped answering.
var ErrLost = errors.New("the builder stopped answering")

// Build has the agent at conn do a job, and passes on its output and its result. The
// build can speak for the agent, so nothing that it says is trusted to be small.
func Build(conn io.ReadWriter, job Job, source io.Reader, log io.Writer, keep func(archive io.Reader, size int64) error) error {
	err := json.NewEncoder(conn).Encode(job)
	if err == nil {
		_, err = io.CopyN(conn, source, job.Size)
	}
	for in := bufio.NewReaderSize(conn, 4*longestOutput); err == nil; {
		var r report
		var line []byte
		if line, err = in.ReadSlice('\n'); err == nil {
			err = json.Unmarshal(line, &r)
		}
		if _, _ = log.Write(r.Output); r.Error != "" {
			return &Failure{r.Error}
		} else if r.Size != nil {
			return keep(&exactly{in, *r.Size}, *r.Size)
		}
	}
	return fmt.Errorf("%w: %w", ErrLost, err)
}

// longestOutput is the most output in one report.
const longestOutput = 16 << 10

// exactly yields so many bytes, or fails.
type exactly struct {
	from io.Reader
	left int64
}

func (e *exactly) Read(p []byte) (int, error) {
	if e.left <= 0 {
		return 0, io.EOF
	}
	n, err := e.from.Read(p[:min(int64(len(p)), e.left)])
	if e.left -= int64(n); err != nil && e.left > 0 {
		return n, ErrLost
	}
	return n, nil
}

// Package agent is the part of Stoke that runs beside users' code, in a sandbox or a pod.
// The agent runs builds, serves as the Go runtime and the binary runtime, and runs commands and static sites for every runtime.
// On one machine the agent is a copy of the server's executable. In container images it is the stoke-agent command.
package agent

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/stokefn/stoke/internal/auth/peer"
	"github.com/stokefn/stoke/internal/compute/codebase"
)

const (
	// Name is the agent's file name. Stoke's executable acts as the agent when it is started under this name.
	Name = "stoke-agent"
	// ConfigVariable is the environment variable that holds the agent's [Config], as JSON.
	ConfigVariable = "STOKE_AGENT"
)

// Config holds the settings of an agent that runs builds.
type Config struct {
	// Work is the directory in which each build gets a temporary subdirectory.
	Work string
	// Cache is the directory for the build tools' caches. It is kept between builds.
	Cache string
	// Temp, if set, is a build's $TMPDIR. The default is below Work, and that path can be too long for the Unix sockets that tools create in it.
	Temp string `json:",omitempty"`
	// Listen is the address on which the agent accepts jobs over TLS.
	// If it is empty, the agent reads one job from file descriptor 3 and writes its reports to file descriptor 4.
	Listen string `json:",omitempty"`
	// Key is the agent's private key for TLS. It is used only with Listen.
	Key peer.Key `json:",omitempty"`
	// Client is the public key of the only client that may send jobs. It is used only with Listen.
	Client string `json:",omitempty"`
	// NoSystemPackages, if set, is the error message for a build that runs a system package manager such as apt.
	// The message says why system packages cannot be installed, and what to do instead.
	NoSystemPackages string `json:",omitempty"`
}

// A Job describes one build. It is sent to the agent as a line of JSON, followed by the bytes of the source.
type Job struct {
	// Recipe is the name of the built-in runtime whose build steps apply. It is empty for a custom builder image.
	Recipe string
	// Command is the build command. If it is empty, the builder's default applies.
	Command string
	// Variables are added to the environment of the build's commands.
	Variables map[string]string
	// Target describes the runtime that will run the result.
	Target TargetRuntime
	// InstallsAfresh is set if dependencies must be installed again, even if the cache has them.
	InstallsAfresh bool
	// Filename is the original name of a source that is a single file.
	Filename string
	// Size is the length of the source in bytes.
	Size int64
	// Packed is set if a result that is a single file must be returned unchanged, and not wrapped in an archive.
	Packed bool
	// Unpacked is the maximum size of the source after unpacking, in bytes.
	Unpacked int64
	// Files is the maximum number of files in the source.
	Files int64
}

// A TargetRuntime is what a build must know about the runtime that will run its result.
type TargetRuntime struct {
	// IsBuiltIn is false for a runtime that does not read the files in [codebase.StokeDir], such as Fission's.
	IsBuiltIn bool
	// OtherInterpreters are the interpreters that the project may choose from, besides the default.
	OtherInterpreters []codebase.Interpreter
}

// A report is a line of JSON that the agent sends to its client during a build.
// The last report holds either an error, or the size of the result whose bytes follow the report.
type report struct {
	Output []byte `json:",omitempty"`
	Error  string `json:",omitempty"`
	Size   *int64 `json:",omitempty"`
}

// maxReportOutput is the maximum number of bytes of build output in one report.
const maxReportOutput = 16 << 10

// A Failure is the error for a build that the agent reported as failed, as opposed to a build whose agent was lost.
type Failure struct{ Message string }

func (f *Failure) Error() string { return f.Message }

// ErrLost means that the connection to the agent failed before the build's result arrived in full.
var ErrLost = errors.New("the builder stopped answering")

// Build sends a job and its source to the agent on conn. It copies the build's output to log, and passes the result to saveResult.
// The user's build commands can impersonate the agent, so Build limits the size of each report that it reads.
func Build(conn io.ReadWriter, job Job, source io.Reader, log io.Writer, saveResult func(archive io.Reader, size int64) error) error {
	if err := sendJob(conn, job, source); err != nil {
		return fmt.Errorf("%w: %w", ErrLost, err)
	}
	reader := bufio.NewReaderSize(conn, 4*maxReportOutput)
	for {
		next, err := readReport(reader)
		_, _ = log.Write(next.Output)
		switch {
		case next.Error != "":
			return &Failure{next.Error}
		case next.Size != nil:
			return saveResult(&exactReader{reader: reader, remaining: *next.Size}, *next.Size)
		case err != nil:
			return fmt.Errorf("%w: %w", ErrLost, err)
		}
	}
}

func sendJob(conn io.Writer, job Job, source io.Reader) error {
	if err := json.NewEncoder(conn).Encode(job); err != nil {
		return err
	}
	_, err := io.CopyN(conn, source, job.Size)
	return err
}

// readReport reads the next report. It fails if the report is longer than the reader's buffer.
func readReport(reader *bufio.Reader) (report, error) {
	line, err := reader.ReadSlice('\n')
	if err != nil {
		return report{}, err
	}
	var decoded report
	err = json.Unmarshal(line, &decoded)
	return decoded, err
}

// An exactReader reads a fixed number of bytes. It returns [ErrLost] if the underlying reader ends or fails before the last byte.
type exactReader struct {
	reader    io.Reader
	remaining int64
}

func (r *exactReader) Read(p []byte) (int, error) {
	if r.remaining <= 0 {
		return 0, io.EOF
	}
	n, err := r.reader.Read(p[:min(int64(len(p)), r.remaining)])
	r.remaining -= int64(n)
	if err != nil && r.remaining > 0 {
		return n, ErrLost
	}
	return n, nil
}

//go:build unix

package command

import (
	"bytes"
	"os"
)

// An outputRecorder passes a program's stdout on, and keeps the end of it.
// The error for a failed load shows only stderr, and many programs print their fatal error on stdout.
type outputRecorder struct{ end []byte }

func (r *outputRecorder) Write(data []byte) (int, error) {
	const maxKept = 300
	r.end = append(r.end, data[max(0, len(data)-maxKept):]...)
	r.end = r.end[max(0, len(r.end)-maxKept):]
	return os.Stdout.Write(data)
}

// lastLines returns the end of the output, on one line. Call it only after the program has ended.
func (r *outputRecorder) lastLines() []byte { return bytes.Join(bytes.Fields(r.end), []byte(" ")) }

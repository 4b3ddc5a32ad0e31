package logs

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
)

// lastLines is how much output is kept to explain a runtime's death.
const lastLines, lastLineBytes = 5, 300

// An allowance is shared by all of a function's instances.
type allowance struct {
	Allowance
	users int
}

// A Capture turns one runtime's output into records. Until the runtime is given
// a version, its output belongs to no function and is not stored.
type Capture struct {
	recorder *Recorder
	instance string

	mu        sync.Mutex
	version   *v1.FunctionVersion
	allowance *allowance
	last      []string
	watched   string
	saw       bool
	dropped   int
	report    *time.Timer
}

// Capture starts to record a runtime's output. The capture must be closed.
func (r *Recorder) Capture(instance string) *Capture {
	return &Capture{recorder: r, instance: instance}
}

// Assign says, once, whose output follows.
func (c *Capture) Assign(version *v1.FunctionVersion) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.recorder
	r.mu.Lock()
	defer r.mu.Unlock()
	a := r.allowances[version.Spec.FunctionUID]
	if a == nil {
		a = &allowance{Allowance: NewAllowance(r.limits)}
		r.allowances[version.Spec.FunctionUID] = a
	}
	a.users++
	c.version, c.allowance = version, a
}

// Consume records a stream until it ends.
func (c *Capture) Consume(stream string, from io.Reader) {
	in := bufio.NewReaderSize(from, 8<<10)
	for {
		line, err := c.readLine(in)
		if (err == nil || len(line) > 0) && !c.record(stream, line) {
			// A flood is skipped by the buffer, which costs far less than by the line.
			buffered, _ := in.Peek(in.Buffered())
			c.drop(1 + bytes.Count(buffered, []byte{'\n'}))
			_, _ = in.Discard(bytes.LastIndexByte(buffered, '\n') + 1)
		}
		if err != nil {
			return
		}
	}
}

// readLine returns the next line without its ending, or as much as can be kept.
func (c *Capture) readLine(in *bufio.Reader) ([]byte, error) {
	var line []byte
	for {
		part, err := in.ReadSlice('\n')
		if int64(len(line)) < Room(c.recorder.limits.LogLine) {
			line = append(line, part...)
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		return bytes.TrimSuffix(line, []byte{'\n'}), err
	}
}

// record keeps a line, unless the function has printed too much.
func (c *Capture) record(stream string, output []byte) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for requestID, line := range Lines(output, c.recorder.limits.LogLine) {
		if !c.recordLocked(stream, requestID, line) {
			return false
		}
	}
	return true
}

func (c *Capture) recordLocked(stream, requestID, line string) bool {
	if stream == v1.StreamStderr && strings.TrimSpace(line) != "" {
		c.last = append(c.last[max(0, len(c.last)-lastLines+1):], strings.ToValidUTF8(line[:min(len(line), lastLineBytes)], ""))
	}
	if stream == v1.StreamStderr && c.watched != "" && strings.Contains(line, c.watched) {
		c.saw = true
	}
	if c.version == nil {
		return true
	}
	return c.allowance.Admit(time.Now(), line) && c.recorder.add(c.version, v1.LogEntry{Instance: c.instance, Stream: stream, RequestID: requestID, Message: line})
}

func (c *Capture) drop(lines int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dropped == 0 {
		c.report = time.AfterFunc(time.Second, c.reportDropped)
	}
	c.dropped += lines
}

func (c *Capture) reportDropped() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dropped == 0 {
		return
	}
	c.report.Stop()
	note := Dropped(c.dropped, c.recorder.limits)
	if c.recorder.failure() != nil {
		note = fmt.Sprintf("dropped %d lines while the store of logs was failing", c.dropped)
	}
	c.recorder.Note(c.version, c.instance, note)
	c.dropped = 0
}

// WatchFor sets the text that [Capture.Saw] is about.
func (c *Capture) WatchFor(text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.watched = text
}

// Saw reports whether the runtime has written the watched text to stderr.
func (c *Capture) Saw() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.saw
}

// LastErrors returns the last few lines that the runtime wrote to stderr.
func (c *Capture) LastErrors() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return strings.Join(c.last, "\n")
}

// Close ends the capture, once its streams have ended.
func (c *Capture) Close() {
	c.reportDropped()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.version == nil {
		return
	}
	r := c.recorder
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.allowance.users--; c.allowance.users == 0 {
		delete(r.allowances, c.version.Spec.FunctionUID)
	}
	c.version = nil
}

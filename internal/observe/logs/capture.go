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

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/stokefn/stoke/api/v1"
)

// A capture remembers the last few lines of stderr, so that an error message can show why a runtime exited.
const (
	maxLastErrors     = 15  // the number of lines
	maxLastErrorBytes = 300 // the length of each line
)

// A sharedLimiter is the rate limiter that all instances of one function share.
type sharedLimiter struct {
	RateLimiter
	users int // the number of open captures that use the limiter
}

// A Capture turns one runtime's output into log records. Until [Capture.Assign] is
// called, the output belongs to no function and is not stored.
type Capture struct {
	recorder *Recorder
	instance string

	mu             sync.Mutex
	version        *v1.FunctionVersion // nil before Assign and after Close
	limiter        *sharedLimiter
	lastStderr     []string
	watchedText    string
	sawWatchedText bool
	dropped        int // the number of dropped lines that have not yet been reported
	reportTimer    *time.Timer
}

// Capture returns a new capture for the output of the named runtime. The caller must close the capture.
func (r *Recorder) Capture(instance string) *Capture {
	return &Capture{recorder: r, instance: instance}
}

// Assign sets the function version that all later output belongs to. It must be called at most once.
func (c *Capture) Assign(version *v1.FunctionVersion) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.version = version
	c.limiter = c.recorder.acquireLimiter(version.Spec.FunctionUID)
}

// acquireLimiter returns a function's shared rate limiter, and creates it if no other capture is using it.
func (r *Recorder) acquireLimiter(function types.UID) *sharedLimiter {
	r.mu.Lock()
	defer r.mu.Unlock()
	limiter := r.limiters[function]
	if limiter == nil {
		limiter = &sharedLimiter{RateLimiter: NewRateLimiter(r.limits)}
		r.limiters[function] = limiter
	}
	limiter.users++
	return limiter
}

// releaseLimiter undoes acquireLimiter. It deletes the function's limiter when the last capture releases it.
func (r *Recorder) releaseLimiter(function types.UID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	limiter := r.limiters[function]
	limiter.users--
	if limiter.users == 0 {
		delete(r.limiters, function)
	}
}

// Consume reads one of the runtime's output streams and records each line. It returns when the stream ends.
func (c *Capture) Consume(stream string, from io.Reader) {
	in := bufio.NewReaderSize(from, 8<<10)
	for {
		line, err := c.readLine(in)
		if err == nil || len(line) > 0 {
			recorded := c.recordOutput(stream, line)
			if !recorded {
				// The runtime is printing too much. Dropping a whole buffer costs far less than dropping line by line.
				c.countDropped(1 + c.discardBufferedLines(stream, in))
			}
		}
		if err != nil {
			return
		}
	}
}

// discardBufferedLines discards every complete line that is already in the reader's buffer, and returns how many there were.
func (c *Capture) discardBufferedLines(stream string, in *bufio.Reader) int {
	buffered, _ := in.Peek(in.Buffered())
	lines := buffered[:bytes.LastIndexByte(buffered, '\n')+1]
	if stream == v1.StreamStderr {
		c.observeDroppedStderr(lines)
	}
	count := bytes.Count(lines, []byte{'\n'})
	_, _ = in.Discard(len(lines))
	return count
}

// observeDroppedStderr looks at lines that are not stored, because they may say why the runtime is about to exit.
// To keep a flood cheap, it searches all of the lines for the watched text, but parses only the last few.
func (c *Capture) observeDroppedStderr(lines []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.watchedText != "" && bytes.Contains(lines, []byte(c.watchedText)) {
		c.sawWatchedText = true
	}
	for rawLine := range bytes.Lines(lastLines(lines, maxLastErrors)) {
		for _, line := range ParseLine(bytes.TrimSuffix(rawLine, []byte{'\n'}), c.recorder.limits.LogLine) {
			c.observeStderrLocked(line)
		}
	}
}

// lastLines returns up to count lines from the end of a text that ends with a newline.
func lastLines(text []byte, count int) []byte {
	start := len(text)
	for ; count > 0 && start > 0; count-- {
		start = bytes.LastIndexByte(text[:start-1], '\n') + 1
	}
	return text[start:]
}

// readLine returns the next line, without its newline. Once it has [MaxRawLine] bytes of a line, it discards the remainder.
func (c *Capture) readLine(in *bufio.Reader) ([]byte, error) {
	var line []byte
	for {
		part, err := in.ReadSlice('\n')
		if int64(len(line)) < MaxRawLine(c.recorder.limits.LogLine) {
			line = append(line, part...)
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		return bytes.TrimSuffix(line, []byte{'\n'}), err
	}
}

// recordOutput records one raw line of output, which may contain several request marks.
// It returns false if output was dropped, because of the rate limit or because the recorder's queue is full.
func (c *Capture) recordOutput(stream string, output []byte) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for requestID, line := range ParseLine(output, c.recorder.limits.LogLine) {
		if !c.recordLineLocked(stream, requestID, line) {
			return false
		}
	}
	return true
}

func (c *Capture) recordLineLocked(stream, requestID, line string) bool {
	if stream == v1.StreamStderr {
		c.observeStderrLocked(line)
	}
	if c.version == nil {
		return true
	}
	if !c.limiter.Admit(time.Now(), line) {
		return false
	}
	return c.recorder.enqueue(c.version, v1.LogEntry{
		Instance:  c.instance,
		Stream:    stream,
		RequestID: requestID,
		Message:   line,
	})
}

// observeStderrLocked updates the results of [Capture.LastErrors] and [Capture.SawWatchedText] with a line of stderr.
func (c *Capture) observeStderrLocked(line string) {
	if strings.TrimSpace(line) != "" {
		shortened := strings.ToValidUTF8(line[:min(len(line), maxLastErrorBytes)], "")
		if len(c.lastStderr) == maxLastErrors {
			c.lastStderr = c.lastStderr[1:]
		}
		c.lastStderr = append(c.lastStderr, shortened)
	}
	if c.watchedText != "" && strings.Contains(line, c.watchedText) {
		c.sawWatchedText = true
	}
}

// countDropped adds to the count of dropped lines. The count is written to the log one second after the first drop.
func (c *Capture) countDropped(lines int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dropped == 0 {
		c.reportTimer = time.AfterFunc(time.Second, c.reportDropped)
	}
	c.dropped += lines
}

// reportDropped writes the number of dropped lines to the function's log, and resets the count.
func (c *Capture) reportDropped() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dropped == 0 {
		return
	}
	c.reportTimer.Stop()
	message := DroppedMessage(c.dropped, c.recorder.limits)
	if c.recorder.lastFlushError() != nil {
		message = fmt.Sprintf("dropped %d lines while the store of logs was failing", c.dropped)
	}
	c.recorder.LogPlatform(c.version, c.instance, message)
	c.dropped = 0
}

// WatchFor makes the capture look for a text in later lines of stderr. [Capture.SawWatchedText] reports whether the text was found.
func (c *Capture) WatchFor(text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.watchedText = text
}

// SawWatchedText reports whether the runtime has written the text given to [Capture.WatchFor] to stderr.
func (c *Capture) SawWatchedText() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.sawWatchedText
}

// LastErrors returns the last few non-blank lines that the runtime wrote to stderr.
func (c *Capture) LastErrors() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return strings.Join(c.lastStderr, "\n")
}

// Close reports any dropped lines and releases the capture. Call it only after every call of Consume has returned.
func (c *Capture) Close() {
	c.reportDropped()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.version == nil {
		return
	}
	c.recorder.releaseLimiter(c.version.Spec.FunctionUID)
	c.version = nil
}

package collector

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// liveFileName is the log file that a container is writing to. The number counts restarts, and Stoke's
// containers never restart. The kubelet rotates the file to 0.log.TIME, and later compresses that to 0.log.TIME.gz.
const liveFileName = "0.log"

// A record is one line of a container's log file. It holds a line of the container's output, or a part of a long line.
type record struct {
	time   time.Time
	stream string
	// isPartial is true if the line of output continues in the stream's next record.
	isPartial bool
	text      []byte
}

// parseRecord parses a line in the CRI log format, TIME STREAM TAGS TEXT. It reports whether the line is valid.
func parseRecord(line []byte) (record, bool) {
	fields := bytes.SplitN(bytes.TrimSuffix(line, []byte{'\n'}), []byte{' '}, 4)
	if len(fields) < 3 {
		return record{}, false
	}
	var parsed record
	if err := parsed.time.UnmarshalText(fields[0]); err != nil {
		return record{}, false
	}
	parsed.stream = string(fields[1])
	parsed.isPartial = bytes.HasPrefix(fields[2], []byte{'P'})
	if len(fields) == 4 {
		parsed.text = fields[3]
	}
	return parsed, true
}

// A logFile is one of a container's log files, open for reading.
type logFile struct {
	file   *os.File
	reader *bufio.Reader
	// startTime is the time of the file's first record, or zero while the file is empty. It identifies
	// and orders the files, because it stays the same when the kubelet renames or compresses a file.
	startTime time.Time
	// incompleteLine is the beginning of a line whose end has not been written yet.
	incompleteLine []byte
	// peeked is the first record, which openLogFile reads to learn startTime. It is nil once next has returned it.
	peeked *record
}

// openLogFile opens a plain or gzipped log file, and reads the time of its first record.
func openLogFile(path string) (*logFile, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	content := io.Reader(file)
	if strings.HasSuffix(path, ".gz") {
		content, err = gzip.NewReader(file)
		if err != nil {
			return nil, errors.Join(err, file.Close())
		}
	}
	f := &logFile{file: file, reader: bufio.NewReader(content)}
	if first, ok := f.next(); ok {
		f.peeked = &first
	}
	return f, nil
}

// next returns the file's next record, or false if no complete record has been written yet. It skips invalid lines.
func (f *logFile) next() (record, bool) {
	if peeked := f.peeked; peeked != nil {
		f.peeked = nil
		return *peeked, true
	}
	for {
		data, err := f.reader.ReadBytes('\n')
		f.incompleteLine = append(f.incompleteLine, data...)
		if err != nil {
			return record{}, false
		}
		parsed, ok := parseRecord(f.incompleteLine)
		f.incompleteLine = nil
		if !ok {
			continue
		}
		if f.isEmpty() {
			f.startTime = parsed.time
		}
		return parsed, true
	}
}

// isEmpty reports whether no record has been read from the file so far.
func (f *logFile) isEmpty() bool { return f.startTime.IsZero() }

// isAt reports whether path still names this open file.
func (f *logFile) isAt(path string) bool {
	opened, err := f.file.Stat()
	if err != nil {
		return false
	}
	named, err := os.Stat(path)
	return err == nil && os.SameFile(opened, named)
}

// close closes the file. It does nothing if f is nil.
func (f *logFile) close() {
	if f != nil {
		_ = f.file.Close()
	}
}

// A tailer reads a container's log files in order, from the oldest rotated file to the live file.
// It keeps the current file open, so that it can finish reading that file even after the kubelet has deleted it.
type tailer struct {
	dir     string
	current *logFile
	// successor is the file that follows current. Once a successor has been found, nothing more
	// is written to current, so the tailer reads current to its end one last time and then moves on.
	successor *logFile
}

// open opens the container's oldest log file, if no file is open yet and a file exists.
func (t *tailer) open() {
	if t.current == nil {
		t.current = t.openSuccessor()
	}
}

// newRecords yields the complete records that the tailer has not yielded before.
func (t *tailer) newRecords() iter.Seq[record] {
	return func(yield func(record) bool) {
		for {
			next, ok := t.next()
			if !ok || !yield(next) {
				return
			}
		}
	}
}

// next returns the container's next record, or false if there is none yet.
func (t *tailer) next() (record, bool) {
	for {
		if t.current != nil {
			if next, ok := t.current.next(); ok {
				return next, true
			}
		}
		if t.successor != nil {
			t.current.close()
			t.current = t.successor
			t.successor = nil
			continue
		}
		t.successor = t.openSuccessor()
		if t.successor == nil {
			return record{}, false
		}
	}
}

// openSuccessor opens the log file that follows the current file, or returns nil if there is none.
// An empty file does not count as a successor, because the container may still be writing to the current file.
func (t *tailer) openSuccessor() *logFile {
	livePath := filepath.Join(t.dir, liveFileName)
	if t.current != nil && (t.current.isEmpty() || t.current.isAt(livePath)) {
		return nil
	}
	// The live file is opened before the rotated files are listed. If it is rotated in between, the list includes it.
	oldest, _ := openLogFile(livePath)
	rotatedPaths, _ := filepath.Glob(livePath + ".*")
	for _, path := range rotatedPaths {
		candidate := openRotatedFile(path)
		if candidate == nil {
			continue
		}
		isOldest := oldest == nil || oldest.isEmpty() || candidate.startTime.Before(oldest.startTime)
		if isOldest && t.isAfterCurrent(candidate) {
			oldest.close()
			oldest = candidate
		} else {
			candidate.close()
		}
	}
	if oldest != nil && t.current != nil && !t.isAfterCurrent(oldest) {
		oldest.close()
		return nil
	}
	return oldest
}

// openRotatedFile opens a rotated log file. It returns nil if the file is unreadable, or is one of the kubelet's temporary files.
func openRotatedFile(path string) *logFile {
	if strings.HasSuffix(path, ".tmp") {
		return nil
	}
	f, err := openLogFile(path)
	if err != nil {
		f, _ = openLogFile(path + ".gz") // The kubelet may have compressed the file since it was listed.
	}
	return f
}

// isAfterCurrent reports whether a file has any records, and starts later than the current file.
func (t *tailer) isAfterCurrent(f *logFile) bool {
	return !f.isEmpty() && (t.current == nil || f.startTime.After(t.current.startTime))
}

func (t *tailer) close() {
	t.current.close()
	t.successor.close()
}

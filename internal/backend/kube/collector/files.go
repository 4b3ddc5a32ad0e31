package collector

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// liveName is the file that a container writes to. Stoke's never restart, so there
// is no 1.log. The kubelet rotates it to 0.log.TIME, and later compresses that.
const liveName = "0.log"

// A piece is a line of a log file: a line of output, or part of a long one.
type piece struct {
	time    time.Time
	stream  string
	partial bool
	text    []byte
}

// parse reads the format of the CRI: TIME STREAM TAGS TEXT.
func parse(line []byte) (p piece, ok bool) {
	fields := bytes.SplitN(bytes.TrimSuffix(line, []byte{'\n'}), []byte{' '}, 4)
	if len(fields) < 3 || p.time.UnmarshalText(fields[0]) != nil {
		return p, false
	}
	p.stream, p.partial = string(fields[1]), bytes.HasPrefix(fields[2], []byte{'P'})
	if len(fields) == 4 {
		p.text = fields[3]
	}
	return p, true
}

// A logFile is one of a container's files. It is known by the time of its first
// line, which stays the same as the file is renamed and compressed.
type logFile struct {
	file  *os.File
	in    *bufio.Reader
	began time.Time // zero while it is empty
	line  []byte    // read so far
	first *piece    // read, and not yet returned
}

func openLogFile(path string) (*logFile, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	content := io.Reader(file)
	if strings.HasSuffix(path, ".gz") {
		if content, err = gzip.NewReader(file); err != nil {
			return nil, errors.Join(err, file.Close())
		}
	}
	f := &logFile{file: file, in: bufio.NewReader(content)}
	if first, ok := f.next(); ok {
		f.first = &first
	}
	return f, nil
}

// next returns the next piece, if all of it has been written.
func (f *logFile) next() (piece, bool) {
	if first := f.first; first != nil {
		f.first = nil
		return *first, true
	}
	for {
		more, err := f.in.ReadBytes('\n')
		if f.line = append(f.line, more...); err != nil {
			return piece{}, false
		}
		p, ok := parse(f.line)
		if f.line = nil; ok {
			if f.began.IsZero() {
				f.began = p.time
			}
			return p, true
		}
	}
}

func (f *logFile) is(path string) bool {
	open, err := f.file.Stat()
	named, other := os.Stat(path)
	return err == nil && other == nil && os.SameFile(open, named)
}

// A tail reads a container's files from the oldest on. It holds the one that it
// is in open, so that it can finish even after the kubelet has deleted it.
type tail struct {
	dir     string
	current *logFile
	after   *logFile // found, so current is complete
}

// next returns the next piece, if there is one yet.
func (t *tail) next() (piece, bool) {
	for {
		if t.current != nil {
			if p, ok := t.current.next(); ok {
				return p, true
			}
		}
		if t.after != nil {
			t.current.close()
			t.current, t.after = t.after, nil
		} else if t.after = t.successor(); t.after == nil {
			return piece{}, false
		}
	}
}

// open takes hold of the first file, if it exists by now.
func (t *tail) open() {
	if t.current == nil {
		t.current = t.successor()
	}
}

// successor opens the file that comes after the current one. A later file counts
// only once it has a line, since until then the current one may get more.
func (t *tail) successor() *logFile {
	live := filepath.Join(t.dir, liveName)
	if t.current != nil && (t.current.began.IsZero() || t.current.is(live)) {
		return nil
	}
	// The live file is opened first: if it is rotated meanwhile, the listing has it.
	best, _ := openLogFile(live)
	rotated, _ := filepath.Glob(live + ".*")
	for _, path := range rotated {
		if strings.HasSuffix(path, ".tmp") {
			continue
		}
		f, err := openLogFile(path)
		if err != nil {
			f, err = openLogFile(path + ".gz") // it has just been compressed
		}
		if err == nil && t.follows(f) && (best == nil || best.began.IsZero() || f.began.Before(best.began)) {
			best, f = f, best
		}
		f.close()
	}
	if best != nil && t.current != nil && !t.follows(best) {
		best.close()
		return nil
	}
	return best
}

func (t *tail) follows(f *logFile) bool {
	return !f.began.IsZero() && (t.current == nil || f.began.After(t.current.began))
}

func (t *tail) close() {
	t.current.close()
	t.after.close()
}

func (f *logFile) close() {
	if f != nil {
		_ = f.file.Close()
	}
}

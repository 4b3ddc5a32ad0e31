// Package spool holds a body between a side that sends it quickly and a side that takes it slowly.
// A little is kept in memory, and the rest in a temporary file, within limits.
package spool

import (
	"io"
	"os"
	"sync"
)

const (
	// inMemory is the most that a spool keeps in memory.
	inMemory = 64 << 10
	// onDisk is the most that a spool keeps in its file, which it uses as a ring.
	onDisk = 128 << 20
)

var memories = sync.Pool{New: func() any { return new([inMemory]byte) }}

// A Disk is the room that all spools share. An owner may have half of what the other owners leave.
type Disk struct {
	Dir  string
	Size int64

	mu      sync.Mutex
	used    int64
	byOwner map[string]int64
}

// take changes how many bytes an owner has, and reports whether there was room.
func (d *Disk) take(owner string, bytes int64) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	leftByOthers := d.Size - d.used + d.byOwner[owner]
	if bytes > 0 && d.byOwner[owner]+bytes > leftByOthers/2 {
		return false
	}
	if d.byOwner == nil {
		d.byOwner = map[string]int64{}
	}
	d.used += bytes
	d.byOwner[owner] += bytes
	if d.byOwner[owner] == 0 {
		delete(d.byOwner, owner)
	}
	return true
}

// A Spool is a pipe with one writer and one reader.
type Spool struct {
	disk  *Disk
	owner string
	// filled and drained wake the reader and the writer.
	filled, drained chan struct{}

	mu sync.Mutex
	// memory holds bytes that come before any in the file. It is part of buffer, which an empty spool does not keep.
	memory []byte
	buffer *[inMemory]byte
	file   *os.File
	// The file's unread bytes are from read to written, modulo onDisk.
	read, written int64
	end           error
}

// New returns an empty spool, which must be released.
func (d *Disk) New(owner string) *Spool {
	return &Spool{disk: d, owner: owner, filled: make(chan struct{}, 1), drained: make(chan struct{}, 1)}
}

func wake(waiter chan<- struct{}) {
	select {
	case waiter <- struct{}{}:
	default:
	}
}

// An Outcome says whether a spool took some bytes.
type Outcome int

// The outcomes.
const (
	Taken Outcome = iota
	// Full means that this spool has all that it may.
	Full
	// DiskFull means that the shared room has run out, or the file cannot be written.
	DiskFull
)

// Offer adds all of p, which is at most 64 KiB, or none of it. It does not wait. After [Full], [Spool.Drained] says when to try again.
func (s *Spool) Offer(p []byte) Outcome {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch unread := s.written - s.read; {
	case unread == 0 && len(s.memory)+len(p) <= inMemory:
		s.writeMemoryLocked(p)
	case unread+int64(len(p)) > onDisk:
		return Full
	case !s.writeFileLocked(p):
		return DiskFull
	}
	wake(s.filled)
	return Taken
}

// Drained receives when the reader has taken something.
func (s *Spool) Drained() <-chan struct{} { return s.drained }

func (s *Spool) writeMemoryLocked(p []byte) {
	if s.buffer == nil {
		s.buffer = memories.Get().(*[inMemory]byte)
	}
	if cap(s.memory)-len(s.memory) < len(p) {
		s.memory = append(s.buffer[:0], s.memory...)
	}
	s.memory = append(s.memory, p...)
}

func (s *Spool) dropMemoryLocked() {
	if s.buffer != nil {
		memories.Put(s.buffer)
	}
	s.memory, s.buffer = nil, nil
}

func (s *Spool) writeFileLocked(p []byte) bool {
	growth := min(s.written+int64(len(p)), onDisk) - min(s.written, onDisk)
	if !s.disk.take(s.owner, growth) {
		return false
	}
	var err error
	if s.file == nil {
		if s.file, err = os.CreateTemp(s.disk.Dir, "spool-"); err == nil {
			err = os.Remove(s.file.Name()) // so that nothing is left if the server is killed
		}
	}
	offset := s.written % onDisk
	beforeWrap := min(int64(len(p)), onDisk-offset)
	if err == nil {
		_, err = s.file.WriteAt(p[:beforeWrap], offset)
	}
	if err == nil {
		_, err = s.file.WriteAt(p[beforeWrap:], 0)
	}
	if err != nil {
		s.disk.take(s.owner, -growth)
		return false
	}
	s.written += int64(len(p))
	return true
}

// End says that no more will be offered. The reader gets err once it has read the rest, and that is io.EOF after a whole body.
func (s *Spool) End(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.end == nil {
		s.end = err
	}
	wake(s.filled)
}

// Read waits for bytes. It returns the spool's end with the last of them.
func (s *Spool) Read(p []byte) (int, error) {
	for {
		n, err := s.take(p)
		if n > 0 || err != nil {
			wake(s.drained)
			return n, err
		}
		<-s.filled
	}
}

func (s *Spool) take(p []byte) (n int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.memory) > 0 {
		n = copy(p, s.memory)
		s.memory = s.memory[n:]
		if len(s.memory) == 0 {
			s.dropMemoryLocked()
		}
	} else if s.read < s.written {
		offset := s.read % onDisk
		n, err = s.file.ReadAt(p[:min(int64(len(p)), s.written-s.read, onDisk-offset)], offset)
		if err != nil {
			return 0, io.ErrUnexpectedEOF // and not io.EOF, which would say that the body is whole
		}
		s.read += int64(n)
		if s.read == s.written {
			s.dropFileLocked()
		}
	}
	if len(s.memory) == 0 && s.read == s.written {
		err = s.end
	}
	return n, err
}

func (s *Spool) dropFileLocked() {
	if s.file != nil {
		_ = s.file.Close()
		s.disk.take(s.owner, -min(s.written, onDisk))
	}
	s.file, s.read, s.written = nil, 0, 0
}

// Release gives back the spool's room, once neither side uses it.
func (s *Spool) Release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropMemoryLocked()
	s.dropFileLocked()
}

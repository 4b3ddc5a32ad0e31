// Package spool buffers an HTTP body between a fast writer and a slow reader.
// A spool keeps a small amount in memory, and writes any more to a temporary file. Both amounts are limited.
package spool

import (
	"io"
	"os"
	"sync"
)

const (
	// maxInMemory limits the bytes that one spool keeps in memory.
	maxInMemory = 64 << 10
	// maxOnDisk limits the size of one spool's file. The file is a ring buffer, so a body may be larger than this limit.
	maxOnDisk = 128 << 20
)

var memoryBuffers = sync.Pool{New: func() any { return new([maxInMemory]byte) }}

// A Spool is a buffered pipe with one writer and one reader. Create it with [Disk.NewSpool].
type Spool struct {
	disk  *Disk
	owner string
	// filled wakes the reader after a write or a close. drained wakes the writer after a read.
	filled, drained chan struct{}

	mu sync.Mutex
	// memory holds the unread bytes that are in memory. They come before any unread bytes in the file.
	memory []byte
	// buffer is the array that memory points into. It goes back to memoryBuffers whenever memory is empty.
	buffer *[maxInMemory]byte
	file   *os.File
	// These count the bytes that have been read from the file, and written to the file. Each count modulo maxOnDisk is an offset.
	fileRead, fileWritten int64
	// closeErr is the error that was passed to CloseWrite. It is nil until that call.
	closeErr error
}

// notify signals a channel without blocking. It does nothing if a signal is pending already.
func notify(waiter chan<- struct{}) {
	select {
	case waiter <- struct{}{}:
	default:
	}
}

// A WriteResult is the result of [Spool.TryWrite].
type WriteResult int

const (
	// Written means that the spool has stored all of the bytes.
	Written WriteResult = iota
	// Full means that the spool has reached its own size limit.
	Full
	// DiskFull means that the spool's owner has used its share of the disk, or that the file could not be written.
	DiskFull
)

// TryWrite stores either all of p or none of p, and never waits for the reader. p must not be longer than 64 KiB.
// After the result [Full], wait for [Spool.Drained] and try again.
func (s *Spool) TryWrite(p []byte) WriteResult {
	s.mu.Lock()
	defer s.mu.Unlock()
	unreadInFile := s.fileWritten - s.fileRead
	switch {
	case unreadInFile == 0 && len(s.memory)+len(p) <= maxInMemory:
		s.writeMemoryLocked(p)
	case unreadInFile+int64(len(p)) > maxOnDisk:
		return Full
	default:
		if !s.writeFileLocked(p) {
			return DiskFull
		}
	}
	notify(s.filled)
	return Written
}

// Drained returns a channel that receives a value after the reader has read from the spool.
func (s *Spool) Drained() <-chan struct{} { return s.drained }

func (s *Spool) writeMemoryLocked(p []byte) {
	if s.buffer == nil {
		s.buffer = memoryBuffers.Get().(*[maxInMemory]byte)
	}
	if cap(s.memory)-len(s.memory) < len(p) {
		// Move the unread bytes to the start of the buffer, so that the append below does not allocate.
		s.memory = append(s.buffer[:0], s.memory...)
	}
	s.memory = append(s.memory, p...)
}

// writeFileLocked reserves disk space for p, and writes p to the file. It reports whether both steps succeeded.
func (s *Spool) writeFileLocked(p []byte) bool {
	newSize := min(s.fileWritten+int64(len(p)), maxOnDisk)
	growth := newSize - s.fileSizeLocked()
	if !s.disk.reserve(s.owner, growth) {
		return false
	}
	if err := s.writeRingLocked(p); err != nil {
		s.disk.release(s.owner, growth)
		return false
	}
	s.fileWritten += int64(len(p))
	return true
}

func (s *Spool) fileSizeLocked() int64 { return min(s.fileWritten, maxOnDisk) }

// writeRingLocked writes p at the file's write offset, and continues at the start of the file if it reaches maxOnDisk.
func (s *Spool) writeRingLocked(p []byte) error {
	if s.file == nil {
		if err := s.createFileLocked(); err != nil {
			return err
		}
	}
	offset := s.fileWritten % maxOnDisk
	beforeWrap := min(int64(len(p)), maxOnDisk-offset)
	if _, err := s.file.WriteAt(p[:beforeWrap], offset); err != nil {
		return err
	}
	_, err := s.file.WriteAt(p[beforeWrap:], 0)
	return err
}

// createFileLocked creates the spool's file, and unlinks the file at once, so that nothing is left on disk if the server is killed.
func (s *Spool) createFileLocked() error {
	file, err := os.CreateTemp(s.disk.Dir, "spool-")
	if err != nil {
		return err
	}
	s.file = file
	return os.Remove(file.Name())
}

// CloseWrite marks the end of the data. The reader gets err once it has read all of the data.
// Pass io.EOF if the body is complete. If CloseWrite is called more than once, the first error is kept.
func (s *Spool) CloseWrite(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closeErr == nil {
		s.closeErr = err
	}
	notify(s.filled)
}

// Read waits until the spool has data or is closed. It returns the error from [Spool.CloseWrite] together with the last bytes.
func (s *Spool) Read(p []byte) (int, error) {
	for {
		n, err := s.readAvailable(p)
		if n > 0 || err != nil {
			notify(s.drained)
			return n, err
		}
		<-s.filled
	}
}

// readAvailable is like Read, but does not wait. It returns 0 and nil if the spool is empty and still open.
func (s *Spool) readAvailable(p []byte) (n int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case len(s.memory) > 0:
		n = s.readMemoryLocked(p)
	case s.fileRead < s.fileWritten:
		n, err = s.readFileLocked(p)
		if err != nil {
			return 0, err
		}
	}
	isEmpty := len(s.memory) == 0 && s.fileRead == s.fileWritten
	if isEmpty {
		return n, s.closeErr
	}
	return n, nil
}

func (s *Spool) readMemoryLocked(p []byte) int {
	n := copy(p, s.memory)
	s.memory = s.memory[n:]
	if len(s.memory) == 0 {
		s.releaseMemoryLocked()
	}
	return n
}

// readFileLocked reads the next bytes from the file. It releases the file once the file has no unread bytes.
func (s *Spool) readFileLocked(p []byte) (int, error) {
	offset := s.fileRead % maxOnDisk
	length := min(int64(len(p)), s.fileWritten-s.fileRead, maxOnDisk-offset)
	n, err := s.file.ReadAt(p[:length], offset)
	if err != nil {
		// The file's error may be io.EOF, which the reader would take for the end of a complete body.
		return 0, io.ErrUnexpectedEOF
	}
	s.fileRead += int64(n)
	if s.fileRead == s.fileWritten {
		s.releaseFileLocked()
	}
	return n, nil
}

// Release frees the spool's memory and disk space. Call it once both the writer and the reader have finished.
func (s *Spool) Release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.releaseMemoryLocked()
	s.releaseFileLocked()
}

func (s *Spool) releaseMemoryLocked() {
	if s.buffer != nil {
		memoryBuffers.Put(s.buffer)
	}
	s.buffer = nil
	s.memory = nil
}

func (s *Spool) releaseFileLocked() {
	if s.file != nil {
		_ = s.file.Close()
		s.disk.release(s.owner, s.fileSizeLocked())
	}
	s.file = nil
	s.fileRead = 0
	s.fileWritten = 0
}

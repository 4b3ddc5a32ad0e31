package socket

import (
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"
)

// A Socket reads and writes a TCP or Unix connection. It obeys the connection's deadlines, and fails once the connection is closed.
type Socket struct {
	raw                syscall.RawConn
	receiving, sending transfer
	// These are the transfers' methods as function values. They are made once, so that a read or a write allocates nothing.
	receive, peek, send, sendThenWait func(fd uintptr) bool
	peeked                            [1]byte
}

// New returns the socket of a connection from a TCP or Unix listener or dialer.
func New(c net.Conn) *Socket {
	raw, _ := c.(syscall.Conn).SyscallConn() // this fails only for a nil connection
	s := &Socket{raw: raw}
	s.receive = s.receiving.receive
	s.peek = s.receiving.peek
	s.send = s.sending.send
	s.sendThenWait = s.sending.sendThenWait
	return s
}

func (s *Socket) Read(p []byte) (int, error) {
	result := s.receiving.run(p, s.raw.Read, s.receive)
	err := result.asError("read")
	if result.done == 0 && err == nil && len(p) > 0 {
		return 0, io.EOF
	}
	return result.done, err
}

func (s *Socket) Write(p []byte) (int, error) {
	result := s.sending.run(p, s.raw.Write, s.send)
	return result.done, result.asError("write")
}

// WriteRequest writes p, and then waits until the peer has answered or has closed the connection, or until the read deadline.
// It saves the read that would find no answer yet. No other read may be in progress.
func (s *Socket) WriteRequest(p []byte) (int, error) {
	sent := s.sending.run(p, s.raw.Read, s.sendThenWait).done
	// If anything is left, this waits for room, or meets the error again.
	rest, err := s.Write(p[sent:])
	return sent + rest, err
}

// IsOpenAndIdle reports whether the peer has neither closed the connection nor sent anything that is unread. It reports false after the read deadline.
func (s *Socket) IsOpenAndIdle() bool {
	return s.receiving.run(s.peeked[:], s.raw.Read, s.peek).errno == syscall.EAGAIN
}

// A transfer is the read or the write in progress.
type transfer struct {
	mu     sync.Mutex
	buffer []byte
	result
}

type result struct {
	// done counts the bytes that have been transferred.
	done int
	// errno is the error of the last system call. pollErr is why the wait for the socket has failed.
	errno   syscall.Errno
	pollErr error
}

func (r result) asError(operation string) error {
	if r.pollErr != nil || r.errno == 0 {
		return r.pollErr
	}
	return &net.OpError{Op: operation, Err: os.NewSyscallError(operation, r.errno)}
}

// run calls attempt, and calls it again each time that the socket is ready, until attempt reports true.
// poll is the Read or the Write of a [syscall.RawConn].
func (t *transfer) run(buffer []byte, poll func(func(uintptr) bool) error, attempt func(uintptr) bool) result {
	if len(buffer) == 0 {
		return result{}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.buffer = buffer
	t.result = result{}
	t.pollErr = poll(attempt)
	t.buffer = nil
	return t.result
}

func (t *transfer) receive(fd uintptr) bool {
	t.call(syscall.SYS_RECVFROM, fd, 0)
	return t.errno != syscall.EAGAIN
}

func (t *transfer) peek(fd uintptr) bool {
	t.call(syscall.SYS_RECVFROM, fd, syscall.MSG_PEEK)
	return true
}

func (t *transfer) send(fd uintptr) bool {
	t.errno = 0
	for t.errno == 0 && t.done < len(t.buffer) {
		t.call(syscall.SYS_SENDTO, fd, syscall.MSG_NOSIGNAL)
	}
	return t.errno != syscall.EAGAIN
}

// sendThenWait runs inside RawConn.Read, so that reporting false waits until the socket is readable. It does that once it has sent the whole buffer.
// The poller is already watching the socket during the first call, so it cannot miss the answer.
func (t *transfer) sendThenWait(fd uintptr) bool {
	if t.done > 0 {
		return true
	}
	t.send(fd)
	return t.done < len(t.buffer)
}

// call makes one system call for the rest of the buffer. The call does not block, so no signal can interrupt it.
func (t *transfer) call(number, fd, flags uintptr) {
	rest := t.buffer[t.done:]
	var n uintptr
	n, _, t.errno = syscall.RawSyscall6(number, fd, uintptr(unsafe.Pointer(&rest[0])), uintptr(len(rest)), flags|syscall.MSG_DONTWAIT, 0, 0)
	if t.errno == 0 {
		t.done += int(n)
	}
}

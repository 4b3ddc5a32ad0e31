package firewall

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// A call that would block is retried after an eighth of the time that it has waited so far, within these bounds.
	minRetryPause = 100 * time.Microsecond
	maxRetryPause = 20 * time.Millisecond

	// In each logInterval, a sandbox's firewall logs at most maxLogsPerInterval lines, and never the same line twice.
	logInterval        = time.Second
	maxLogsPerInterval = 8
)

// errContinue is the answer that lets the sandbox make a system call itself.
//
// Another thread of the sandbox can put a different socket at the descriptor after the server's check.
// So return errContinue only for a call that could not open or accept a TCP connection on any socket.
var errContinue = errors.New("the sandbox makes this call itself")

// An action makes an approved system call on the sandbox's behalf, and returns the call's result.
// It never blocks. If the call would block, the action returns EAGAIN or EINPROGRESS, and can be run again.
type action func() (int, error)

// A handler answers the system calls of one sandbox, one call at a time.
type handler struct {
	Options
	bound boundSockets
	// listenedPorts holds the real ports of the sandbox's latest listeners, which may have closed.
	listenedPorts []uint16

	// logged holds the lines that have been logged since logIntervalStart.
	logged           map[string]bool
	logIntervalStart time.Time
}

// Serve answers a sandbox's socket calls until all of the sandbox's processes have ended, or listener is closed.
// listener is the listener of the sandbox's seccomp filter, and must be in non-blocking mode.
func Serve(listener *os.File, opts Options) {
	h := &handler{Options: opts}
	defer h.bound.close()
	for call := range receiveCalls(listener) {
		h.handle(call)
	}
}

// handle checks one system call, makes the call if it is allowed, and answers the sandbox.
func (h *handler) handle(call *pendingCall) {
	sock, err := call.duplicateSocket()
	if err != nil {
		call.answer(0, err)
		return
	}
	run, err := h.plan(call, sock)
	if err != nil {
		call.answer(0, err)
		return
	}
	result, err := run()
	if sock.isBlocking && wouldBlock(err) {
		go retryUntilDone(call, sock, run)
		return
	}
	call.answer(result, err)
}

// plan checks a call against the rules, and returns the action that makes the call.
// It returns errContinue if the sandbox may make the call itself.
func (h *handler) plan(call *pendingCall, sock *socket) (action, error) {
	isInternet := sock.domain == unix.AF_INET || sock.domain == unix.AF_INET6
	switch call.Number {
	case unix.SYS_CONNECT:
		if isInternet {
			return h.planConnect(call, sock)
		}
		return h.planUnixConnect(call, sock)
	case unix.SYS_LISTEN:
		backlog := int(int32(call.Arguments[1]))
		if isInternet {
			return h.planListen(sock, backlog)
		}
		return h.planUnixListen(call, sock, backlog)
	case unix.SYS_BIND:
		if isInternet {
			return h.planBind(call, sock)
		}
	default: // The call is sendto, sendmsg or sendmmsg.
		if isInternet && sock.kind == unix.SOCK_DGRAM {
			return h.planSend(call, sock)
		}
	}
	return nil, errContinue
}

func wouldBlock(err error) bool {
	return errors.Is(err, unix.EINPROGRESS) || errors.Is(err, unix.EAGAIN)
}

// retryUntilDone finishes a call on a blocking socket. It repeats the action until the call completes,
// the socket's send timeout passes, or the calling thread stops waiting.
// It polls instead of blocking, so that a sandbox cannot tie up the server's threads.
func retryUntilDone(call *pendingCall, sock *socket, run action) {
	start := time.Now()
	timeout := sock.sendTimeout()
	for {
		pause := min(max(time.Since(start)/8, minRetryPause), maxRetryPause)
		time.Sleep(pause)
		result, err := run()
		timedOut := timeout > 0 && time.Since(start) > timeout
		if !wouldBlock(err) || timedOut || !call.isWaiting() {
			call.answer(result, err)
			return
		}
	}
}

// logf writes a line to the sandbox's log. It drops the line if the current logInterval
// already has the same line, or already has maxLogsPerInterval lines.
func (h *handler) logf(format string, args ...any) {
	if time.Since(h.logIntervalStart) > logInterval {
		h.logged = map[string]bool{}
		h.logIntervalStart = time.Now()
	}
	message := fmt.Sprintf(format, args...)
	if !h.logged[message] && len(h.logged) < maxLogsPerInterval {
		h.logged[message] = true
		h.Log(message)
	}
}

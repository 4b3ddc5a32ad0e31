package firewall

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// A call that must wait is tried again after an eighth of the time that it has waited, within these bounds.
	shortestPause, longestPause = 100 * time.Microsecond, 20 * time.Millisecond
	// A note is not repeated within noteInterval, and at most notesPerInterval different ones are written in it.
	noteInterval, notesPerInterval = time.Second, 8
)

// errContinue lets the sandbox make a call itself. Another thread can swap the socket at the descriptor after the check.
// So use errContinue only for calls that could not open or accept a TCP connection on any socket.
var errContinue = errors.New("the sandbox makes this call itself")

// An action makes a call on the sandbox's behalf, without blocking. It can be run again while it would block.
type action func() (int, error)

// A guard answers the calls of one sandbox, one at a time.
type guard struct {
	Options
	own ownSockets

	noted      map[string]bool
	notedSince time.Time
}

// Serve answers a sandbox's calls until its processes have ended, or the file is closed.
// The file is the listener of its seccomp filter, and must not block.
func Serve(listener *os.File, opts Options) {
	g := &guard{Options: opts}
	defer g.own.close()
	for c := range receiveCalls(listener) {
		g.handle(c)
	}
}

func (g *guard) handle(c *call) {
	s, err := c.takeSocket()
	if err != nil {
		c.answer(0, err)
		return
	}
	act, err := g.plan(c, s)
	if err != nil {
		c.answer(0, err)
		return
	}
	n, err := act()
	if s.blocking && wouldBlock(err) {
		go retry(c, s, act)
		return
	}
	c.answer(n, err)
}

// plan checks a call against the rules, and returns the action that carries it out.
func (g *guard) plan(c *call, s *socket) (action, error) {
	isInternet := s.domain == unix.AF_INET || s.domain == unix.AF_INET6
	switch c.Number {
	case unix.SYS_CONNECT:
		if isInternet {
			return g.connect(c, s)
		}
		return g.connectUnix(c, s)
	case unix.SYS_LISTEN:
		if isInternet {
			return g.listen(s, int(int32(c.Arguments[1])))
		}
		return g.listenUnix(c, s)
	case unix.SYS_BIND:
		if isInternet {
			return g.bind(c, s)
		}
	default:
		if isInternet && s.kind == unix.SOCK_DGRAM {
			return g.send(c, s)
		}
	}
	return nil, errContinue
}

func wouldBlock(err error) bool {
	return errors.Is(err, unix.EINPROGRESS) || errors.Is(err, unix.EAGAIN)
}

// retry finishes a call on a blocking socket. It polls, so that a sandbox cannot tie up the server's threads.
func retry(c *call, s *socket, act action) {
	began, timeout := time.Now(), s.sendTimeout()
	for {
		time.Sleep(min(max(time.Since(began)/8, shortestPause), longestPause))
		n, err := act()
		timedOut := timeout > 0 && time.Since(began) > timeout
		if !wouldBlock(err) || timedOut || !c.isWaiting() {
			c.answer(n, err)
			return
		}
	}
}

// note writes a line in the sandbox's log, unless it has just done so.
func (g *guard) note(format string, args ...any) {
	if time.Since(g.notedSince) > noteInterval {
		g.noted, g.notedSince = map[string]bool{}, time.Now()
	}
	message := fmt.Sprintf(format, args...)
	if !g.noted[message] && len(g.noted) < notesPerInterval {
		g.noted[message] = true
		g.Note(message)
	}
}

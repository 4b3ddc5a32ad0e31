//go:build unix

package command

import (
	"io"
	"net"
	"time"
)

// A listener is a TCP socket on which the program accepts connections.
type listener struct {
	// port is the port that the program asked for, which may be "0".
	port string
	// address is the HOST:PORT at which the socket can be reached.
	address string
	// isOnAllAddresses is false for a socket that is bound to loopback.
	isOnAllAddresses bool
}

// rank says how likely a listener is to be meant for requests.
type rank int

const (
	debuggerPort rank = iota // It never gets requests.
	anyFreePort              // Such a port is usually for the program's own processes.
	loopbackPort             // Such a port may be for metrics or for debugging.
	publicPort
)

func (l listener) rank() rank {
	const nodeInspector, debugpy, goPprof = "9229", "5678", "6060"
	switch {
	case l.port == nodeInspector:
		return debuggerPort
	case l.port == "0":
		return anyFreePort
	case l.isOnAllAddresses:
		return publicPort
	case l.port == debugpy || l.port == goPprof:
		return debuggerPort
	}
	return loopbackPort
}

// isClosed reports whether a listener refuses connections. Programs listen on a port for a moment to see whether it is free.
func (l listener) isClosed() bool {
	conn, err := net.DialTimeout("tcp", l.address, time.Second)
	return err != nil || conn.Close() != nil
}

// awaitAccept waits until the program accepts a connection, and reports false if the listener closes first.
// gunicorn, for one, listens before its workers have imported the app, and exits if they cannot.
//
// A request would reach the app, so none is sent. The connection is half closed instead, and a server that reads from it closes it.
func (l listener) awaitAccept() bool {
	conn, err := net.DialTimeout("tcp", l.address, time.Second)
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.(*net.TCPConn).CloseWrite() // The read reports a broken connection.
	if _, err := io.Copy(io.Discard, conn); err == nil {
		return true
	}
	// A closing listener resets its waiting connections, but some servers also reset a connection that they have accepted.
	time.Sleep(crashDelay)
	return !l.isClosed()
}

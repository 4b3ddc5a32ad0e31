package freezer

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// This file finds out whether the other end has closed a connection of a frozen process.

// A connection is a socket of a frozen process.
type connection struct {
	owner process
	// fd is the socket's descriptor in the owner.
	fd int
	// listensOn is set if the socket is a TCP listener.
	listensOn netip.AddrPort
}

// listOpenConnections returns the process's sockets, except those that the other end has already closed.
func (p process) listOpenConnections() ([]connection, error) {
	dir := fmt.Sprintf("/proc/%d/fd", p.pid)
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var open []connection
	for _, entry := range entries {
		target, err := os.Readlink(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, err
		}
		if !strings.HasPrefix(target, "socket:") {
			continue
		}
		fd, _ := strconv.Atoi(entry.Name()) // Every name in the directory is a number.
		socket, err := unix.PidfdGetfd(p.pidfd, fd, 0)
		if err != nil {
			return nil, err
		}
		if isOpen(socket) {
			open = append(open, connection{owner: p, fd: fd, listensOn: listeningAddress(socket)})
		}
		_ = unix.Close(socket)
	}
	return open, nil
}

// isOpen reports whether a socket is free of errors, and the other end has not closed it. It reads no data from the socket.
func isOpen(socket int) bool { return !isReady(socket, unix.POLLRDHUP) }

// isClosed reports whether the connection has been closed, or can no longer be inspected.
func (c connection) isClosed() bool {
	socket, err := unix.PidfdGetfd(c.owner.pidfd, c.fd, 0)
	if err != nil {
		return true
	}
	defer unix.Close(socket)
	return !isOpen(socket)
}

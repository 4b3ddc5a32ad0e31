package freezer

import (
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// This file thaws a pre-fork server, such as gunicorn, whose master process shares a listening socket with its workers.
//
// Such a master kills a worker that has not recently reported that it is alive, and counts the frozen time against the worker.
// So the workers are thawed first. A worker that waits for a connection reports only when its wait ends, so each is sent an empty connection.

// workerTimeout limits each wait for the workers.
const workerTimeout = 250 * time.Millisecond

// A worker is a process that listens on the same TCP address as its parent.
type worker struct {
	process
	masterPID int
	address   netip.AddrPort
}

// findWorkers returns an entry for each listening socket that a process shares with its parent.
func findWorkers(connections []connection) []worker {
	var workers []worker
	for _, c := range connections {
		if !c.listensOn.IsValid() {
			continue
		}
		parentPID := c.owner.stat().PPID
		isParents := func(other connection) bool { return other.owner.pid == parentPID && other.listensOn == c.listensOn }
		if slices.ContainsFunc(connections, isParents) {
			workers = append(workers, worker{process: c.owner, masterPID: parentPID, address: c.listensOn})
		}
	}
	return workers
}

// listeningAddress returns the address at which a TCP socket accepts connections. It is the zero value for any other socket.
func listeningAddress(socket int) netip.AddrPort {
	if isListening, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_ACCEPTCONN); isListening == 0 {
		return netip.AddrPort{}
	}
	name, _ := unix.Getsockname(socket)
	switch name := name.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(name.Addr), uint16(name.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(name.Addr), uint16(name.Port))
	}
	return netip.AddrPort{}
}

// thawWorkers thaws every process but the masters, and returns once each worker has had the chance to report to its master.
func (f *Frozen) thawWorkers() {
	// The connections are made first, so that every worker finds one waiting.
	var emptyConnections []net.Conn
	for _, w := range f.workers {
		conn, err := net.DialTimeout("tcp", w.address.String(), workerTimeout)
		if err != nil {
			break // The socket's queue is full, so the workers have connections to accept.
		}
		emptyConnections = append(emptyConnections, conn)
	}
	for _, p := range f.processes {
		if !slices.ContainsFunc(f.workers, func(w worker) bool { return w.masterPID == p.pid }) {
			p.signal(unix.SIGCONT)
		}
	}
	f.awaitIdleWorkers()
	for _, conn := range emptyConnections {
		_ = conn.Close()
	}
	f.awaitIdleWorkers()
}

func (f *Frozen) awaitIdleWorkers() {
	deadline := time.Now().Add(workerTimeout)
	for slices.ContainsFunc(f.workers, worker.isBusy) && time.Now().Before(deadline) {
		time.Sleep(100 * time.Microsecond)
	}
}

// isBusy reports whether any of the worker's threads is running, is waiting for a core, or is waiting for the disk.
func (w worker) isBusy() bool {
	threads, _ := procfs.AllThreads(w.pid) // A process that has ended has no threads.
	return slices.ContainsFunc(threads, func(thread procfs.Proc) bool {
		stat, _ := thread.Stat()
		return stat.State == "R" || stat.State == "D"
	})
}

package firewall

import (
	"fmt"
	"maps"
	"net/netip"
	"os"
	"regexp"
	"strconv"

	"golang.org/x/sys/unix"
)

// mostOwnSockets bounds the sockets that one sandbox has bound at a time.
const mostOwnSockets = 1024

// A binding is where one of a sandbox's sockets can be reached.
type binding struct {
	kind int
	// address is where the socket really is, and asked is the port that the sandbox asked for.
	address netip.AddrPort
	asked   uint16
	// bothFamilies is set for an IPv6 socket that takes IPv4 too.
	bothFamilies bool
	// abstractName is set in place of the rest for a Unix socket.
	abstractName string
}

// hasPort reports whether the sandbox knows the binding by a port.
func (b binding) hasPort(port uint16) bool {
	return port != 0 && (b.asked == port || b.address.Port() == port)
}

// takes reports whether the binding gets what is sent to its port at an address of this machine.
func (b binding) takes(ip netip.Addr) bool {
	bound := b.address.Addr()
	if !bound.IsUnspecified() {
		return bound == ip
	}
	return b.bothFamilies || bound.Is4() == ip.Is4()
}

// ownSockets are those that a sandbox has bound and still has open. Once a socket is closed, its port can go to anyone.
//
// Keeping a copy of a socket would keep it open. So each is added to an epoll instance, which nobody waits on.
// The kernel drops a socket from that when the socket closes, and lists the rest in /proc.
type ownSockets struct {
	epoll   int
	byInode map[uint64]binding
}

func (o *ownSockets) add(s *socket, b binding) error {
	if o.byInode == nil {
		epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
		if err != nil {
			return err
		}
		o.epoll, o.byInode = epoll, map[uint64]binding{}
	}
	if _, known := o.byInode[s.inode()]; known {
		return nil
	}
	if len(o.open()) >= mostOwnSockets {
		return unix.EADDRNOTAVAIL
	}
	if err := unix.EpollCtl(o.epoll, unix.EPOLL_CTL_ADD, s.fd, &unix.EpollEvent{}); err != nil {
		return err
	}
	o.byInode[s.inode()] = b
	return nil
}

var epollTarget = regexp.MustCompile(`(?m)^tfd:.* ino:([0-9a-f]+)`)

// open forgets the sockets that have closed, and returns the others by inode.
func (o *ownSockets) open() map[uint64]binding {
	if len(o.byInode) == 0 {
		return nil
	}
	info, err := os.ReadFile(fmt.Sprint("/proc/self/fdinfo/", o.epoll))
	if err != nil {
		return nil
	}
	listed := map[uint64]bool{}
	for _, target := range epollTarget.FindAllSubmatch(info, -1) {
		inode, _ := strconv.ParseUint(string(target[1]), 16, 64)
		listed[inode] = true
	}
	maps.DeleteFunc(o.byInode, func(inode uint64, _ binding) bool { return !listed[inode] })
	return o.byInode
}

// find returns the binding of an open socket that matches.
func (o *ownSockets) find(matches func(binding) bool) (binding, bool) {
	for _, b := range o.open() {
		if matches(b) {
			return b, true
		}
	}
	return binding{}, false
}

func (o *ownSockets) close() {
	if o.byInode != nil {
		_ = unix.Close(o.epoll)
	}
}

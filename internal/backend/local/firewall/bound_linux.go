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

// maxBoundSockets is how many bound sockets one sandbox may have open at a time.
const maxBoundSockets = 1024

// A binding records the address at which one of a sandbox's sockets can be reached.
type binding struct {
	// kind is the socket's type, such as SOCK_STREAM.
	kind int
	// address is the address that the socket is really bound to.
	address netip.AddrPort
	// requestedPort is the port that the sandbox asked to bind.
	requestedPort uint16
	// isDualStack is set for an IPv6 socket that also accepts IPv4.
	isDualStack bool
	// isListening is set for a TCP socket that accepts connections.
	isListening bool
	// abstractName is the abstract name of a Unix socket. The binding of a Unix socket sets only abstractName and kind.
	abstractName string
}

// hasPort reports whether port is the binding's requested port or its real port. Port 0 never matches.
func (b binding) hasPort(port uint16) bool {
	return port != 0 && (b.requestedPort == port || b.address.Port() == port)
}

// receivesAt reports whether the socket receives traffic that is sent to its port at ip, which is an address of this machine.
func (b binding) receivesAt(ip netip.Addr) bool {
	boundIP := b.address.Addr()
	if !boundIP.IsUnspecified() {
		return boundIP == ip
	}
	return b.isDualStack || boundIP.Is4() == ip.Is4()
}

// boundSockets tracks the sockets that a sandbox has bound and still has open.
// It must notice when a socket closes, because any other process can then take the socket's port.
//
// Holding a duplicate descriptor would keep the socket open. Instead, each socket is added to an epoll instance
// that is never waited on. The kernel removes a socket from the epoll instance when the socket closes,
// and lists the remaining sockets in /proc/self/fdinfo.
type boundSockets struct {
	epollFD int
	// byInode is nil until the first socket is added, which is also when epollFD is created.
	byInode map[uint64]binding
}

// add records a socket's binding, unless the socket is already recorded.
// It returns EADDRNOTAVAIL if the sandbox already has maxBoundSockets.
func (s *boundSockets) add(sock *socket, b binding) error {
	if s.byInode == nil {
		fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
		if err != nil {
			return err
		}
		s.epollFD = fd
		s.byInode = map[uint64]binding{}
	}
	if _, isRecorded := s.byInode[sock.inode()]; isRecorded {
		return nil
	}
	if len(s.stillOpen()) >= maxBoundSockets {
		return unix.EADDRNOTAVAIL
	}
	if err := unix.EpollCtl(s.epollFD, unix.EPOLL_CTL_ADD, sock.fd, &unix.EpollEvent{}); err != nil {
		return err
	}
	s.byInode[sock.inode()] = b
	return nil
}

// epollEntry matches the line for one socket in an epoll instance's fdinfo, and captures the socket's inode in hexadecimal.
var epollEntry = regexp.MustCompile(`(?m)^tfd:.* ino:([0-9a-f]+)`)

// stillOpen deletes the bindings of sockets that have closed, and returns the remaining bindings by inode.
func (s *boundSockets) stillOpen() map[uint64]binding {
	if len(s.byInode) == 0 {
		return nil
	}
	fdinfo, err := os.ReadFile(fmt.Sprint("/proc/self/fdinfo/", s.epollFD))
	if err != nil {
		return nil
	}
	isOpen := map[uint64]bool{}
	for _, match := range epollEntry.FindAllSubmatch(fdinfo, -1) {
		inode, _ := strconv.ParseUint(string(match[1]), 16, 64)
		isOpen[inode] = true
	}
	maps.DeleteFunc(s.byInode, func(inode uint64, _ binding) bool { return !isOpen[inode] })
	return s.byInode
}

// find returns the binding of any open socket for which matches returns true, and reports whether there is such a socket.
func (s *boundSockets) find(matches func(binding) bool) (binding, bool) {
	for _, b := range s.stillOpen() {
		if matches(b) {
			return b, true
		}
	}
	return binding{}, false
}

func (s *boundSockets) close() {
	if s.byInode != nil {
		_ = unix.Close(s.epollFD)
	}
}

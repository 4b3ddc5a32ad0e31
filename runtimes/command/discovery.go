//go:build unix

package command

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
)

// This file finds the sockets on which a program listens.

// findListeners returns the program's listeners, sorted by port.
func (p *program) findListeners() []listener {
	var listeners []listener
	if p.listenersFile != "" {
		// The file also lists the socket with which this process has found a free port.
		listeners = slices.DeleteFunc(readListenersFile(p.listenersFile), func(l listener) bool { return l == listener{port: "0", address: "127.0.0.1:" + p.port} })
	} else if processes, err := procfs.AllProcs(); err == nil {
		listeners = listenersInProc(socketsBelow(p.process.Pid, processes))
	} else {
		listeners = tryPorts(p.port, p.namedPort)
	}
	slices.SortFunc(listeners, func(a, b listener) int { return cmp.Or(cmp.Compare(a.port, b.port), cmp.Compare(a.address, b.address)) })
	return listeners
}

// readListenersFile reads the list that the server keeps for a sandbox with a firewall.
func readListenersFile(path string) []listener {
	text, _ := os.ReadFile(path) // The file is missing until the program listens.
	var listeners []listener
	for line := range strings.Lines(string(text)) {
		port, realAddress, _ := strings.Cut(strings.TrimSpace(line), " ")
		if address, err := netip.ParseAddrPort(realAddress); err == nil {
			listeners = append(listeners, newListener(port, address))
		}
	}
	return listeners
}

// socketsBelow returns the inodes of the sockets that a process and its descendants have open.
func socketsBelow(root int, processes procfs.Procs) map[uint64]bool {
	children := map[int][]procfs.Proc{}
	var family []procfs.Proc
	for _, process := range processes {
		if stat, err := process.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], process)
		}
		if process.PID == root {
			family = append(family, process)
		}
	}
	sockets := map[uint64]bool{}
	for i := 0; i < len(family); i++ {
		family = append(family, children[family[i].PID]...)
		targets, _ := family[i].FileDescriptorTargets() // The process may have ended.
		for _, target := range targets {
			var inode uint64
			if _, err := fmt.Sscanf(target, "socket:[%d]", &inode); err == nil {
				sockets[inode] = true
			}
		}
	}
	return sockets
}

// listenersInProc returns the TCP listeners among some sockets.
func listenersInProc(sockets map[uint64]bool) []listener {
	const stateListen = 10
	proc, err := procfs.NewDefaultFS()
	if err != nil || len(sockets) == 0 {
		return nil
	}
	// These are deprecated in favour of netlink, which a sandbox may not use. The machine may have no IPv6.
	ipv4, _ := proc.NetTCP()  //nolint:staticcheck // See above.
	ipv6, _ := proc.NetTCP6() //nolint:staticcheck // See above.
	var listeners []listener
	for _, socket := range slices.Concat(ipv4, ipv6) {
		if socket.St == stateListen && sockets[socket.Inode] {
			ip, _ := netip.AddrFromSlice(socket.LocalAddr)
			address := netip.AddrPortFrom(ip, uint16(socket.LocalPort))
			listeners = append(listeners, newListener(strconv.FormatUint(socket.LocalPort, 10), address))
		}
	}
	return listeners
}

// tryPorts finds listeners by connecting to them. It is for systems on which a process's sockets cannot be listed, such as macOS.
func tryPorts(ports ...string) []listener {
	var listeners []listener
	for _, port := range ports {
		if conn, err := net.Dial("tcp", "localhost:"+port); err == nil {
			listeners = append(listeners, listener{port: port, address: conn.RemoteAddr().String()})
			_ = conn.Close()
		}
	}
	return listeners
}

func newListener(port string, local netip.AddrPort) listener {
	return listener{port: port, address: dialAddress(local), isOnAllAddresses: local.Addr().Unmap().IsUnspecified()}
}

// dialAddress returns the HOST:PORT that reaches a socket with a local address.
func dialAddress(local netip.AddrPort) string {
	ip := local.Addr().Unmap()
	if !ip.IsUnspecified() {
		return netip.AddrPortFrom(ip, local.Port()).String()
	}
	if ip.Is4() {
		return fmt.Sprint("127.0.0.1:", local.Port())
	}
	// An IPv6 socket usually accepts IPv4 too, and a machine may have no ::1. Go tries both for this address.
	return fmt.Sprint("[::]:", local.Port())
}

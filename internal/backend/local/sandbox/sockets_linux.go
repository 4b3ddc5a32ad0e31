//go:build amd64 || arm64

package sandbox

import (
	"errors"
	"sync"

	"golang.org/x/sys/unix"
)

// This file says which sockets a sandbox may have, and which of its calls on them go to the firewall.

// socketType is the bits of socket(2)'s second argument that are not flags.
const socketType = 0xf

func (s *Spec) socketRefusals() []refusal {
	socket, socketPair := []uint32{unix.SYS_SOCKET}, []uint32{unix.SYS_SOCKETPAIR}
	all := []refusal{{unix.EACCES, argument(0).not(unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK, unix.AF_UNIX), socket}}

	// A Unix socket can lead to another instance, or to a service that runs anything. With namespaces and Landlock's
	// scopes, neither a path nor an abstract name leads out. Otherwise a socket needs the firewall, which checks connections alone.
	if confined := s.Namespaces && s.Landlock >= landlockScopes; !confined {
		isUnix, isDatagram := argument(0).is(unix.AF_UNIX), argument(1).bits(socketType).not(unix.SOCK_STREAM, unix.SOCK_SEQPACKET)
		all = append(all, refusal{unix.EACCES, isUnix.and(isDatagram), append(socket, socketPair...)})
		if !s.Firewall {
			all = append(all, refusal{unix.EACCES, isUnix, socket})
		}
	}
	if s.Firewall {
		all = append(all, firewallBypasses()...)
	}
	return all
}

// firewallBypasses are the ways to reach an address that the firewall would not see.
func firewallBypasses() []refusal {
	isInternet := argument(0).is(unix.AF_INET, unix.AF_INET6)
	hasFlag := func(index, flag uint32) conditions { return argument(index).bits(flag).not(0) }
	return []refusal{
		// SCTP and Multipath TCP can add addresses to a connection. Programs that try them fall back to TCP.
		{unix.EPROTONOSUPPORT, isInternet.and(argument(1).bits(socketType).not(unix.SOCK_STREAM, unix.SOCK_DGRAM)), []uint32{unix.SYS_SOCKET}},
		{unix.EPROTONOSUPPORT, isInternet.and(argument(2).not(0, unix.IPPROTO_TCP, unix.IPPROTO_UDP)), []uint32{unix.SYS_SOCKET}},
		// This flag connects as it sends.
		{unix.EOPNOTSUPP, hasFlag(2, unix.MSG_FASTOPEN), []uint32{unix.SYS_SENDMSG}},
		{unix.EOPNOTSUPP, hasFlag(3, unix.MSG_FASTOPEN), []uint32{unix.SYS_SENDTO, unix.SYS_SENDMMSG}},
		// A subnet's broadcast address reaches this machine too. Go sets the option on every UDP socket.
		{pretend, argument(1).is(unix.SOL_SOCKET).and(argument(2).is(unix.SO_BROADCAST)), []uint32{unix.SYS_SETSOCKOPT}},
		// A filter of its own could answer the calls once the server's listener has closed.
		{unix.EPERM, hasFlag(1, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER), []uint32{unix.SYS_SECCOMP}},
	}
}

// handoverFlag marks the message that carries the firewall's listener to the server. That sendmsg must bypass the filter, or it would deadlock.
// The firewall's filter lets the flag through, a Unix socket ignores it, and the next filter refuses it from then on.
const handoverFlag = unix.MSG_FASTOPEN

var newFirewallFilter = sync.OnceValue(func() *firewallFilter {
	f := &firewallFilter{SystemCall: unix.SYS_SECCOMP, Flags: unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, Program: assemble([]refusal{
		{askServer, argument(5).not(0), []uint32{unix.SYS_SENDTO}}, // with an address
		{askServer, argument(2).bits(handoverFlag).is(0), []uint32{unix.SYS_SENDMSG}},
		{askServer, always, []uint32{unix.SYS_SENDMMSG, unix.SYS_CONNECT, unix.SYS_BIND, unix.SYS_LISTEN}},
	})}
	// From Linux 5.19, a signal need not interrupt a call that the server has begun. The kernel checks flags before the program.
	uninterrupted := f.Flags | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	if _, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, uninterrupted, 0); errno == unix.EFAULT {
		f.Flags = uninterrupted
	}
	return f
})

// installFirewall installs the firewall's filter, and hands its listener to the server.
func (s *Spec) installFirewall() error {
	filter := newFirewallFilter()
	listener, err := install(filter.Program, filter.Flags)
	if err != nil {
		return err
	}
	return errors.Join(unix.Sendmsg(s.ReportFD, []byte{0}, unix.UnixRights(listener), nil, handoverFlag), unix.Close(listener))
}

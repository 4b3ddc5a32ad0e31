//go:build amd64 || arm64

package sandbox

import (
	"errors"
	"sync"

	"golang.org/x/sys/unix"
)

// This file lists the kinds of socket that a sandbox may create, and the socket calls that go to the firewall.

// socketTypeMask selects the socket's type from the second argument of socket(2). The other bits are flags.
const socketTypeMask = 0xf

// socketRules returns the seccomp rules that limit a sandbox's use of sockets.
func (s *Spec) socketRules() []seccompRule {
	isOtherDomain := argument(0).isNot(unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK, unix.AF_UNIX)
	rules := []seccompRule{{unix.EACCES, isOtherDomain, []uint32{unix.SYS_SOCKET}}}

	// A Unix socket could reach another instance, or a service of the machine that runs arbitrary commands.
	// Namespaces hide the paths of such sockets, and Landlock's scopes block their abstract names.
	areUnixSocketsConfined := s.Namespaces && s.Landlock >= landlockScopes
	if !areUnixSocketsConfined {
		// Only the firewall can make a Unix socket safe here. It checks connections, but not Unix datagrams.
		isUnix := argument(0).is(unix.AF_UNIX)
		isDatagram := argument(1).masked(socketTypeMask).isNot(unix.SOCK_STREAM, unix.SOCK_SEQPACKET)
		rules = append(rules, seccompRule{unix.EACCES, isUnix.and(isDatagram), []uint32{unix.SYS_SOCKET, unix.SYS_SOCKETPAIR}})
		if !s.Firewall {
			rules = append(rules, seccompRule{unix.EACCES, isUnix, []uint32{unix.SYS_SOCKET}})
		}
	}
	if s.Firewall {
		rules = append(rules, firewallBypassRules()...)
	}
	return rules
}

// firewallBypassRules returns rules that block the ways to reach an address without the firewall seeing it.
func firewallBypassRules() []seccompRule {
	isInternet := argument(0).is(unix.AF_INET, unix.AF_INET6)
	isOtherType := argument(1).masked(socketTypeMask).isNot(unix.SOCK_STREAM, unix.SOCK_DGRAM)
	isOtherProtocol := argument(2).isNot(0, unix.IPPROTO_TCP, unix.IPPROTO_UDP)
	isBroadcastOption := argument(1).is(unix.SOL_SOCKET).and(argument(2).is(unix.SO_BROADCAST))
	hasFlag := func(index, flag uint32) conditions { return argument(index).masked(flag).isNot(0) }
	return []seccompRule{
		// Only TCP and UDP are allowed, because SCTP and Multipath TCP can add addresses to an open connection.
		// Programs that try those protocols fall back to TCP.
		{unix.EPROTONOSUPPORT, isInternet.and(isOtherType), []uint32{unix.SYS_SOCKET}},
		{unix.EPROTONOSUPPORT, isInternet.and(isOtherProtocol), []uint32{unix.SYS_SOCKET}},
		// MSG_FASTOPEN makes a send open a TCP connection, with no call to connect.
		{unix.EOPNOTSUPP, hasFlag(2, unix.MSG_FASTOPEN), []uint32{unix.SYS_SENDMSG}},
		{unix.EOPNOTSUPP, hasFlag(3, unix.MSG_FASTOPEN), []uint32{unix.SYS_SENDTO, unix.SYS_SENDMMSG}},
		// A datagram to a subnet's broadcast address also reaches this machine, so SO_BROADCAST must stay off.
		// The call must appear to succeed, because Go sets the option on every UDP socket.
		{fakeSuccess, isBroadcastOption, []uint32{unix.SYS_SETSOCKOPT}},
		// With a new seccomp listener, a sandbox could approve its own socket calls once the server's listener has closed.
		{unix.EPERM, hasFlag(1, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER), []uint32{unix.SYS_SECCOMP}},
	}
}

// handoverFlag marks the sendmsg call that sends the firewall's listener to the server. That call must bypass
// the firewall's filter, or it would wait for ever for a server that does not have the listener yet.
//
// The firewall's filter lets a call with this flag through, and a Unix socket ignores the flag.
// The main seccomp filter, which is installed next, refuses the flag from then on.
const handoverFlag = unix.MSG_FASTOPEN

// newFirewallFilter returns the seccomp filter that passes socket calls to the server. The filter is built only once.
var newFirewallFilter = sync.OnceValue(func() *firewallFilter {
	hasAddress := argument(5).isNot(0) // The last argument of sendto is the length of the address.
	isNotHandover := argument(2).masked(handoverFlag).is(0)
	filter := &firewallFilter{
		SystemCall: unix.SYS_SECCOMP,
		Flags:      unix.SECCOMP_FILTER_FLAG_NEW_LISTENER,
		Program: assembleFilter([]seccompRule{
			{passToFirewall, hasAddress, []uint32{unix.SYS_SENDTO}},
			{passToFirewall, isNotHandover, []uint32{unix.SYS_SENDMSG}},
			{passToFirewall, always, []uint32{unix.SYS_SENDMMSG, unix.SYS_CONNECT, unix.SYS_BIND, unix.SYS_LISTEN}},
		}),
	}
	// From Linux 5.19, this flag keeps a non-fatal signal from interrupting a call that the server has received.
	uninterruptible := filter.Flags | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	if supportsFilterFlags(uninterruptible) {
		filter.Flags = uninterruptible
	}
	return filter
})

// supportsFilterFlags reports whether the kernel accepts some flags for a seccomp filter. It installs nothing.
func supportsFilterFlags(flags uintptr) bool {
	// The kernel checks the flags before it reads the program. With a nil program, EFAULT means that the flags are valid.
	_, err := seccomp(unix.SECCOMP_SET_MODE_FILTER, flags, nil)
	return errors.Is(err, unix.EFAULT)
}

// installFirewall installs the firewall's seccomp filter on the calling thread.
// It sends the server the descriptor on which the filter reports each intercepted system call.
func (s *Spec) installFirewall() error {
	filter := newFirewallFilter()
	listener, err := installFilter(filter.Program, filter.Flags)
	if err != nil {
		return err
	}
	sendErr := unix.Sendmsg(s.ReportFD, []byte{0}, unix.UnixRights(listener), nil, handoverFlag)
	closeErr := unix.Close(listener)
	return errors.Join(sendErr, closeErr)
}

package firewall

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// planUnixConnect returns the action for connect(2) on a Unix or netlink socket.
func (h *handler) planUnixConnect(call *pendingCall, sock *socket) (action, error) {
	requested, err := call.readAddress(call.Arguments[1], call.Arguments[2])
	if err != nil {
		return nil, err
	}
	if sock.domain == unix.AF_NETLINK {
		// A netlink socket may talk only to the kernel, whose netlink address is zero. The requested address is ignored.
		return func() (int, error) { return 0, sock.connect(&unix.SockaddrNetlink{Family: unix.AF_NETLINK}) }, nil
	}
	if requested.family() == unix.AF_UNSPEC {
		return sock.disconnect, nil
	}
	if requested.family() != unix.AF_UNIX || len(requested) <= familySize {
		return nil, unix.EINVAL
	}

	if name := requested.abstractName(); name != "" {
		return h.planAbstractConnect(call, sock, name)
	}
	path, _, _ := strings.Cut(string(requested[familySize:]), "\x00")
	return func() (int, error) { return 0, h.connectToPath(call, sock, path) }, nil
}

// planAbstractConnect returns the action that connects a Unix socket to an abstract name.
// All processes of the machine share the abstract names, so it allows only a name on which the sandbox itself listens.
func (h *handler) planAbstractConnect(call *pendingCall, sock *socket, name string) (action, error) {
	_, isInSandbox := h.bound.find(func(b binding) bool { return b.kind == sock.kind && b.abstractName == name })
	if !isInSandbox {
		return nil, unix.ECONNREFUSED
	}
	connect := func() error { return sock.connect(&unix.SockaddrUnix{Name: name}) }
	return func() (int, error) { return 0, call.runAsCaller(connect) }, nil
}

// connectToPath connects a Unix socket to a path, which it resolves with the sandbox's root, working directory and user.
// It opens the socket's file, checks the open file, and connects through the open file.
// Connecting by the path would be unsafe, because the sandbox could point the path elsewhere after the check.
func (h *handler) connectToPath(call *pendingCall, sock *socket, path string) error {
	if !filepath.IsAbs(path) {
		workingDir, err := os.Readlink(call.procPath("cwd"))
		if err != nil {
			return err
		}
		path = workingDir + "/" + path
	}
	rootFD, err := unix.Open(call.procPath("root"), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(rootFD)
	return call.runAsCaller(func() error {
		fileFD, err := unix.Openat2(rootFD, path, &unix.OpenHow{
			Flags:   unix.O_PATH | unix.O_CLOEXEC,
			Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS,
		})
		if err != nil {
			return err
		}
		defer unix.Close(fileFD)
		procLink := fmt.Sprint("/proc/self/fd/", fileFD)
		holdsSocket := func(dir string) bool { return linksIntoDir(procLink, dir) }
		if len(h.SocketDirs) > 0 && !slices.ContainsFunc(h.SocketDirs, holdsSocket) {
			return unix.EACCES
		}
		return sock.connect(&unix.SockaddrUnix{Name: procLink})
	})
}

// linksIntoDir reports whether a link in /proc/self/fd points to a file below dir.
func linksIntoDir(procLink, dir string) bool {
	target, _ := os.Readlink(procLink)
	dir, err := filepath.EvalSymlinks(dir)
	return err == nil && strings.HasPrefix(target, dir+"/")
}

// planUnixListen returns the action for listen(2) on a Unix or netlink socket.
// If the socket has an abstract name, it records the name, so that the sandbox may connect to that name later.
func (h *handler) planUnixListen(call *pendingCall, sock *socket, backlog int) (action, error) {
	if name := sock.localAddress().abstractName(); name != "" {
		if err := h.bound.add(sock, binding{kind: sock.kind, abstractName: name}); err != nil {
			return nil, err
		}
	}
	listen := func() error { return unix.Listen(sock.fd, backlog) }
	return func() (int, error) { return 0, call.runAsCaller(listen) }, nil
}

package firewall

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// connectUnix plans connect(2) on a socket that is not an internet one.
func (g *guard) connectUnix(c *call, s *socket) (action, error) {
	asked, err := c.readAddress(c.Arguments[1], c.Arguments[2])
	switch {
	case err != nil:
		return nil, err
	case s.domain == unix.AF_NETLINK: // it may talk only to the kernel, which is at address zero
		return func() (int, error) { return 0, s.connect(&unix.SockaddrNetlink{Family: unix.AF_NETLINK}) }, nil
	case asked.family() == unix.AF_UNSPEC:
		return s.disconnect, nil
	case asked.family() != unix.AF_UNIX || len(asked) <= 2:
		return nil, unix.EINVAL
	}

	if name := asked.abstractName(); name != "" {
		return g.connectAbstract(c, s, name)
	}
	path, _, _ := strings.Cut(string(asked[2:]), "\x00")
	return func() (int, error) { return 0, g.connectPath(c, s, path) }, nil
}

// connectAbstract allows only the names at which the sandbox itself listens. All processes of the machine share the names.
func (g *guard) connectAbstract(c *call, s *socket, name string) (action, error) {
	if _, isOwn := g.own.find(func(b binding) bool { return b.kind == s.kind && b.abstractName == name }); !isOwn {
		return nil, unix.ECONNREFUSED
	}
	return func() (int, error) {
		return 0, c.asCaller(func() error { return s.connect(&unix.SockaddrUnix{Name: name}) })
	}, nil
}

// connectPath finds a socket's file as the sandbox would. It connects through the open file,
// since the sandbox could point the path elsewhere after the check.
func (g *guard) connectPath(c *call, s *socket, path string) error {
	if !filepath.IsAbs(path) {
		dir, err := os.Readlink(c.procPath("cwd"))
		if err != nil {
			return err
		}
		path = dir + "/" + path
	}
	root, err := unix.Open(c.procPath("root"), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(root)
	return c.asCaller(func() error {
		file, err := unix.Openat2(root, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS})
		if err != nil {
			return err
		}
		defer unix.Close(file)
		opened := fmt.Sprint("/proc/self/fd/", file)
		holdsSocket := func(dir string) bool { return isBelow(opened, dir) }
		if len(g.SocketDirs) > 0 && !slices.ContainsFunc(g.SocketDirs, holdsSocket) {
			return unix.EACCES
		}
		return s.connect(&unix.SockaddrUnix{Name: opened})
	})
}

// isBelow reports whether a link in /proc leads to a file below a directory.
func isBelow(link, dir string) bool {
	target, _ := os.Readlink(link)
	dir, err := filepath.EvalSymlinks(dir)
	return err == nil && strings.HasPrefix(target, dir+"/")
}

// listenUnix plans listen(2) on a socket that is not an internet one, and notes an abstract name as the sandbox's own.
func (g *guard) listenUnix(c *call, s *socket) (action, error) {
	var err error
	if name := s.ownAddress().abstractName(); name != "" {
		err = g.own.add(s, binding{kind: s.kind, abstractName: name})
	}
	return func() (int, error) {
		return 0, c.asCaller(func() error { return unix.Listen(s.fd, int(int32(c.Arguments[1]))) })
	}, err
}

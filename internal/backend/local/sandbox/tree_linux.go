package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	plain    = unix.MS_NOSUID | unix.MS_NODEV
	readOnly = unix.MS_REMOUNT | unix.MS_BIND | unix.MS_RDONLY | plain
)

// devices are the only ones that a process can open.
var devices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"}

// buildTree makes a root that holds only what the process may see, and moves into it.
func (s *Spec) buildTree(who identity) error {
	if err := mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	if err := mount("tmpfs", s.Root, "tmpfs", plain, "mode=755"); err != nil {
		return err
	}
	var errs []error
	for _, f := range s.filesystems() { // first, since an interpreter may be installed below /tmp
		if f.Type == "proc" && s.ForkServer { // whose copies cannot mount their own unless one is in sight
			errs = append(errs, bind(f.Target, s.Root+f.Target, 0))
		} else {
			errs = append(errs, mount(f.Type, s.Root+f.Target, f.Type, f.Flags, f.Options))
		}
	}
	errs = append(errs, s.furnish(who))
	for _, device := range devices {
		errs = append(errs, bind(device, s.Root+device, unix.MOUNT_ATTR_RDONLY))
	}
	for _, m := range s.Visible {
		if next, isLink := Follow(m.Source); isLink && m.Source == m.Target {
			errs = append(errs, os.MkdirAll(filepath.Dir(s.Root+m.Target), 0o755), os.Symlink(next, s.Root+m.Target))
		} else {
			errs = append(errs, bind(m.Source, s.Root+m.Target, unix.MOUNT_ATTR_RDONLY|unix.MOUNT_ATTR_NODEV))
		}
	}
	for _, m := range s.Writable {
		errs = append(errs, os.Chown(m.Source, who.uid, who.gid), bind(m.Source, s.Root+m.Target, unix.MOUNT_ATTR_NODEV))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}

	if err := errors.Join(unix.Sethostname([]byte(s.hostname())), unix.Chdir(s.Root)); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return os.NewSyscallError("pivot_root", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil { // the old root, which lies on top
		return os.NewSyscallError("umount", err)
	}
	return mount("", "/", "", readOnly, "")
}

// filesystems are those that are each sandbox's own.
func (s *Spec) filesystems() []filesystem {
	options := fmt.Sprint("mode=1777,size=", s.TempSize)
	return []filesystem{{"tmpfs", s.Temp, options, plain}, {"tmpfs", "/dev/shm", options, plain}, {"proc", "/proc", "", plain | unix.MS_NOEXEC | unix.MS_RDONLY}}
}

func (s *Spec) hostname() string { return fmt.Sprintf("%.64s", s.Hostname) }

// names returns the files in /etc that programs expect. The machine's own would give its users away, and not name this host.
func (s *Spec) names(who identity) map[string]string {
	hosts, _ := os.ReadFile("/etc/hosts")
	return map[string]string{
		"passwd": fmt.Sprintf("stoke:x:%d:%d::%s:/bin/sh\n", who.uid, who.gid, s.Temp),
		"group":  fmt.Sprintf("stoke:x:%d:\n", who.gid),
		"hosts":  fmt.Sprintf("%s\n127.0.0.1 %s\n", hosts, s.hostname()),
	}
}

// furnish makes what is in the tree beside mounts.
func (s *Spec) furnish(who identity) error {
	errs := []error{os.Mkdir(s.Root+s.Code, 0o755), os.Mkdir(s.Root+"/etc", 0o755)}
	for name, content := range s.names(who) {
		if s.ForkServer {
			errs = append(errs, os.MkdirAll(s.Root+ownFiles, 0o755), os.Symlink(ownFiles+"/"+name, s.Root+"/etc/"+name))
		} else {
			errs = append(errs, os.WriteFile(s.Root+"/etc/"+name, []byte(content), 0o644))
		}
	}
	for name, target := range map[string]string{"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"} {
		errs = append(errs, os.Symlink("/proc/self/fd"+target, s.Root+"/dev/"+name))
	}
	return errors.Join(errs...)
}

func mount(source, target, filesystem string, flags uintptr, options string) error {
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	if err := unix.Mount(source, target, filesystem, flags, options); err != nil {
		return &fs.PathError{Op: strings.TrimSpace("mount " + filesystem), Path: target, Err: err}
	}
	return nil
}

// bind shows a file or a directory, and all that is mounted below it.
func bind(source, target string, attributes uint64) error {
	info, err := os.Stat(source)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if info.IsDir() {
		err = os.MkdirAll(target, 0o755)
	} else if err = os.MkdirAll(filepath.Dir(target), 0o755); err == nil {
		err = os.WriteFile(target, nil, 0o644)
	}
	if err == nil {
		err = unix.Mount(source, target, "", unix.MS_BIND|unix.MS_REC, "")
	}
	if err == nil {
		err = unix.MountSetattr(unix.AT_FDCWD, target, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID | attributes})
	}
	if err != nil {
		return fmt.Errorf("mount %s: %w", source, err)
	}
	return nil
}

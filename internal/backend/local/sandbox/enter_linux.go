package sandbox

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Offered returns the layers that the kernel says it has. Whether it allows
// namespaces and the firewall shows only when they are tried.
func Offered() Layers {
	return Layers{Namespaces: true, Landlock: landlockVersion(), Seccomp: hasSeccomp(), Firewall: hasSeccomp()}
}

// init builds a sandbox and runs a command in it, if that is what this process was started for.
// From main it would first pay for every other package's initialization, which takes longer than all this.
func init() {
	if os.Args[0] == name {
		fmt.Fprintln(os.Stderr, name+":", enter(os.Args[1], os.Args[2:]))
		os.Exit(125)
	}
}

// enter returns only if it fails.
func enter(path string, args []string) error {
	var s Spec
	if err := json.Unmarshal([]byte(os.Getenv(variable)), &s); err != nil {
		return err
	}
	if err := s.confineThread(); err != nil {
		return err
	}
	switch {
	case path == "":
		return s.finishTrial()
	case s.Namespaces && !s.ForkServer:
		return s.runUnderInit(path, args)
	}
	return explainExec(path, syscall.Exec(path, args, programVariables()))
}

// confineThread builds the sandbox, and locks the goroutine to its thread for good. Most of the
// sandbox belongs to that thread, and passes to the program that the thread runs.
func (s *Spec) confineThread() error {
	runtime.LockOSThread()
	if !s.ForkServer {
		syscall.CloseOnExec(s.ReportFD)
	}
	who := s.identity()
	for _, step := range []struct {
		what   string
		wanted bool
		do     func() error
	}{
		{"join its cgroups", true, s.join},
		{"build its file tree", s.Namespaces, func() error { return s.buildTree(who) }},
		{"give up privileges", !s.ForkServer, func() error { return s.demote(who) }},
		{"enter " + s.Dir, true, func() error { return unix.Chdir(s.Dir) }},
		{"apply Landlock", s.Landlock > 0 && !s.ForkServer, s.restrictFiles},
		{"pass calls to the firewall", s.Firewall && !s.ForkServer, s.installFirewall},
		{"apply seccomp", s.Seccomp && !s.ForkServer, s.restrictCalls},
	} {
		if step.wanted {
			if err := step.do(); err != nil {
				return fmt.Errorf("cannot %s: %w", step.what, err)
			}
		}
	}
	return nil
}

// finishTrial ends a sandbox that runs no program. It checks that the server can answer for the firewall.
func (s *Spec) finishTrial() error {
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0) // as a program would be
	_ = unix.Close(s.ReportFD)
	if err := unix.Access(s.Init, unix.X_OK); s.Namespaces && err != nil {
		return fmt.Errorf("cannot run the init program: %w", err)
	}
	if s.Firewall {
		probe, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
		if err == nil {
			err = errors.Join(unix.Bind(probe, &unix.SockaddrInet4{}), unix.Listen(probe, 0))
		}
		if err != nil {
			return fmt.Errorf("the server cannot take a sandbox's socket: %w", err)
		}
	}
	fmt.Println("built")
	time.Sleep(time.Minute)
	return errors.New("nothing to run")
}

// programVariables returns the variables that [Spec.Wrap] disguised.
func programVariables() (variables []string) {
	for _, v := range os.Environ() {
		if v, ok := strings.CutPrefix(v, disguise); ok {
			variables = append(variables, v)
		}
	}
	return variables
}

func explainExec(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("cannot run %s: %w; the server's --sandbox-read lets functions see more", path, err)
	}
	return fmt.Errorf("cannot run %s: %w", path, err)
}

func (s *Spec) join() error {
	// When the machine runs out of memory, the kernel should take a function, not the server.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("500"), 0)
	for _, file := range s.Cgroups {
		if err := os.WriteFile(file, []byte("0"), 0); err != nil {
			return err
		}
	}
	return nil
}

type identity struct{ uid, gid int }

// identity is the server's own, unless that is root and the tree is the sandbox's:
// root reads root's files even with no capabilities.
func (s *Spec) identity() identity {
	if !s.Namespaces || !s.Privileged {
		return identity{os.Getuid(), os.Getgid()}
	}
	// An id of its own gives it limits of its own. No system hands these out.
	const unused, span, nobody = 0x7000_0000, 1 << 27, 65534
	id := unused + cmp.Or(s.User, rand.Int())%span
	if mapped, _ := os.ReadFile("/proc/self/uid_map"); !strings.Contains(string(mapped), "4294967295") {
		id = nobody // a container has only some ids
	}
	return identity{id, id}
}

func (s *Spec) limits() map[int]int64 {
	limits := map[int]int64{unix.RLIMIT_CORE: 0}
	if s.Namespaces {
		limits[unix.RLIMIT_NPROC] = s.Processes
	}
	return limits
}

func (s *Spec) demote(who identity) error {
	for resource, most := range s.limits() {
		_ = unix.Setrlimit(resource, &unix.Rlimit{Cur: uint64(most), Max: uint64(most)}) // it fails if the limit is lower already
	}
	// This ends past the last capability, or at once for a process that has none to regain.
	for capability := uintptr(0); unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0) == nil; {
		capability++
	}
	if who.uid != os.Getuid() {
		// Opening /dev/stdout asks whose the pipe is.
		if err := errors.Join(os.Stdout.Chown(who.uid, who.gid), os.Stderr.Chown(who.uid, who.gid)); err != nil {
			return err
		}
		uid, gid := uintptr(who.uid), uintptr(who.gid)
		for _, call := range [][4]uintptr{{unix.SYS_SETGROUPS}, {unix.SYS_SETRESGID, gid, gid, gid}, {unix.SYS_SETRESUID, uid, uid, uid}} {
			if _, _, errno := unix.RawSyscall(call[0], call[1], call[2], call[3]); errno != 0 {
				return errno
			}
		}
	}
	var none [2]unix.CapUserData
	return errors.Join(
		unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]),
		unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0),
		unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0), // a change of user clears it
	)
}

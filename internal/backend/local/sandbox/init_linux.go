package sandbox

import (
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// runUnderInit starts the program as a child, and then turns this process into the init program. Orphans become
// children of a pid namespace's first process, and an interpreter in that place would never reap them.
// It returns only if it fails.
func (s *Spec) runUnderInit(path string, args []string) error {
	// Until the exec, this process has threads that are not confined. This keeps the program out of its memory.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return err
	}
	attributes := &syscall.ProcAttr{Env: programVariables()}
	for fd := range s.ReportFD {
		attributes.Files = append(attributes.Files, uintptr(fd))
		syscall.CloseOnExec(fd)
	}
	program, err := syscall.ForkExec(path, args, attributes)
	if err != nil {
		return explainExec(path, err)
	}

	reported := make(chan error)
	go func() { // on another thread, since naming another process takes a capability
		credentials := unix.UnixCredentials(&unix.Ucred{Pid: int32(program), Uid: uint32(os.Getuid()), Gid: uint32(os.Getgid())})
		reported <- unix.Sendmsg(s.ReportFD, []byte{0}, credentials, nil, 0)
	}()
	if err := <-reported; err != nil {
		return err
	}
	return explainExec(s.Init, syscall.Exec(s.Init, []string{InitName, strconv.Itoa(program)}, nil))
}

package sandbox

import (
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// runUnderInit starts the program as a child, and then replaces this process with the init program.
// It returns only if it fails.
//
// Orphans become children of the first process of their pid namespace.
// If an interpreter were that process, it would never reap them.
func (s *Spec) runUnderInit(path string, args []string) error {
	// Until the exec below, this process has threads that are not confined.
	// Making the process undumpable keeps the sandboxed program from reaching its memory.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return err
	}
	attributes := &syscall.ProcAttr{Env: programVariables()}
	for fd := range s.ReportFD {
		attributes.Files = append(attributes.Files, uintptr(fd))
		syscall.CloseOnExec(fd)
	}
	programPID, err := syscall.ForkExec(path, args, attributes)
	if err != nil {
		return execError(path, err)
	}
	if err := s.reportPID(programPID); err != nil {
		return err
	}
	err = syscall.Exec(s.Init, []string{InitName, strconv.Itoa(programPID)}, nil)
	return execError(s.Init, err)
}

// reportPID sends the sandboxed program's process id to the server, as socket credentials.
func (s *Spec) reportPID(pid int) error {
	// Sending another process's id takes a capability, which the calling thread has dropped.
	// A new goroutine runs on a different thread, which still has the capability.
	sent := make(chan error)
	go func() {
		credentials := unix.UnixCredentials(&unix.Ucred{Pid: int32(pid), Uid: uint32(os.Getuid()), Gid: uint32(os.Getgid())})
		sent <- unix.Sendmsg(s.ReportFD, []byte{0}, credentials, nil, 0)
	}()
	return <-sent
}

//go:build unix

package reload

import (
	"errors"
	"os"
	"syscall"

	"github.com/coreos/go-systemd/v22/activation"
)

// activatedSockets returns the sockets that systemd has passed to the process.
func activatedSockets() []*os.File {
	const unsetVariables = true
	return activation.Files(unsetVariables)
}

// inheritFile returns the file for a descriptor that the previous program has passed. Child processes do not get that descriptor.
func inheritFile(fd int, name string) *os.File {
	syscall.CloseOnExec(fd)
	return os.NewFile(uintptr(fd), name)
}

// passedFiles holds copies of file descriptors that stay open across exec.
type passedFiles struct {
	fds []int
	err error
}

// add copies a file's descriptor, and returns the copy. It records a failure in err.
func (p *passedFiles) add(file *os.File) int {
	fd, err := syscall.Dup(int(file.Fd()))
	p.err = errors.Join(p.err, err)
	p.fds = append(p.fds, fd)
	return fd
}

func (p *passedFiles) close() {
	for _, fd := range p.fds {
		_ = syscall.Close(fd)
	}
}

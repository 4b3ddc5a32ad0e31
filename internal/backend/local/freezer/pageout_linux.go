package freezer

import (
	"context"
	"errors"
	"unsafe"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// pageOutStep is how many bytes are paged out at once. A request that arrives meanwhile waits for at most one step.
const pageOutStep = 2 << 20

// PageOut asks the kernel to move the processes' private memory to swap. It stops early if ctx ends.
// It returns an error that matches [os.ErrPermission] unless the server has the capability CAP_SYS_NICE.
//
// It then has the pages read back into the kernel's swap cache. The kernel can drop those copies without writing anything,
// and as long as it has not, a wake-up need not wait for the disk.
func (f *Frozen) PageOut(ctx context.Context) error {
	for _, advice := range []uintptr{unix.MADV_PAGEOUT, unix.MADV_WILLNEED} {
		for _, p := range f.processes {
			if err := p.advisePrivateMemory(ctx, advice); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p process) advisePrivateMemory(ctx context.Context, advice uintptr) error {
	proc, err := procfs.NewProc(p.pid)
	if err != nil {
		return err
	}
	mappings, err := proc.ProcMaps()
	if err != nil {
		return err
	}
	for _, mapping := range mappings {
		// Mapped files, such as the interpreter's code, are left for the other instances that share them.
		isAnonymous := mapping.Inode == 0 && mapping.Perms.Write
		for start := mapping.StartAddr; isAnonymous && start < mapping.EndAddr && ctx.Err() == nil; start += pageOutStep {
			// Any other error concerns only this range. The kernel refuses a locked range, for example.
			if err := p.advise(start, min(pageOutStep, mapping.EndAddr-start), advice); errors.Is(err, unix.EPERM) {
				return err
			}
		}
	}
	return nil
}

// advise makes the system call process_madvise, for which package unix has no function.
func (p process) advise(start, length, advice uintptr) error {
	iovec := [2]uintptr{start, length}
	_, _, errno := unix.Syscall6(unix.SYS_PROCESS_MADVISE, uintptr(p.pidfd), uintptr(unsafe.Pointer(&iovec)), 1, advice, 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}

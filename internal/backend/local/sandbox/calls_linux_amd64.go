package sandbox

import "golang.org/x/sys/unix"

const architecture = unix.AUDIT_ARCH_X86_64

// Newer architectures have only the forms that take a descriptor.
var oldOpen, oldChmod, oldChown = []uint32{unix.SYS_OPEN}, []uint32{unix.SYS_CHMOD}, []uint32{unix.SYS_CHOWN, unix.SYS_LCHOWN}

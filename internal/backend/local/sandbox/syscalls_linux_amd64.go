package sandbox

import "golang.org/x/sys/unix"

// auditArchitecture is the value by which seccomp identifies this architecture.
const auditArchitecture = unix.AUDIT_ARCH_X86_64

// These system calls take a path alone. Newer architectures have only the forms that take a descriptor, such as openat.
var (
	legacyOpenCalls  = []uint32{unix.SYS_OPEN}
	legacyChmodCalls = []uint32{unix.SYS_CHMOD}
	legacyChownCalls = []uint32{unix.SYS_CHOWN, unix.SYS_LCHOWN}
)

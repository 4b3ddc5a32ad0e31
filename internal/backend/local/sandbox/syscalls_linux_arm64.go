package sandbox

import "golang.org/x/sys/unix"

// auditArchitecture is the value by which seccomp identifies this architecture.
const auditArchitecture = unix.AUDIT_ARCH_AARCH64

// These lists are empty, because arm64 has no open, chmod, chown or lchown system call.
var legacyOpenCalls, legacyChmodCalls, legacyChownCalls []uint32

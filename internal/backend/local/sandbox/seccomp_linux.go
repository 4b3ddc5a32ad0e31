//go:build amd64 || arm64

package sandbox

import (
	"encoding/binary"
	"math"
	"slices"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// These are byte offsets in the kernel's struct seccomp_data, which is the input of a seccomp filter.
const (
	callNumberOffset   = 0
	architectureOffset = 4
	argumentsOffset    = 16
)

// A seccompRule makes some system calls return errno without running, when all of the rule's conditions hold.
type seccompRule struct {
	errno unix.Errno
	when  conditions
	calls []uint32
}

// These are special values for the errno of a seccompRule.
const (
	// fakeSuccess makes a call report success and do nothing. It is for calls that programs make but do not depend on.
	fakeSuccess = unix.Errno(0)
	// passToFirewall sends a call to the server's firewall, which decides the result.
	passToFirewall = ^unix.Errno(0)
)

// A condition tests one argument of a system call. It masks the argument's low 32 bits, and compares the result with values.
type condition struct {
	index, mask uint32
	values      []uint32
	// mustMatch is set if the condition holds when the argument equals one of the values.
	// Otherwise the condition holds when the argument equals none of the values.
	mustMatch bool
}

// conditions is a list of conditions that must all hold.
type conditions []condition

// always is the empty list of conditions, which holds for every call.
var always conditions

// argument begins a condition on the argument at an index. The first argument has index 0.
func argument(index uint32) condition { return condition{index: index, mask: math.MaxUint32} }

// masked limits the condition to the bits of the argument that are set in mask.
func (c condition) masked(mask uint32) condition {
	c.mask = mask
	return c
}

// is completes a condition that holds if the argument equals one of the values.
func (c condition) is(values ...uint32) conditions {
	c.values = values
	c.mustMatch = true
	return conditions{c}
}

// isNot completes a condition that holds if the argument equals none of the values.
func (c condition) isNot(values ...uint32) conditions {
	c.values = values
	return conditions{c}
}

func (c conditions) and(more conditions) conditions { return slices.Concat(c, more) }

// instructions returns BPF code that ends the filter with the rule's result if the rule's conditions hold.
// If they do not hold, the filter continues after this code.
func (r seccompRule) instructions() []bpf.Instruction {
	result := unix.SECCOMP_RET_ERRNO | uint32(r.errno)
	if r.errno == passToFirewall {
		result = unix.SECCOMP_RET_USER_NOTIF
	}
	program := []bpf.Instruction{bpf.RetConstant{Val: result}}
	for _, c := range r.when {
		program = c.guard(program)
	}
	return program
}

// guard returns BPF code that runs body if the condition holds, and otherwise skips body.
func (c condition) guard(body []bpf.Instruction) []bpf.Instruction {
	program := []bpf.Instruction{
		bpf.LoadAbsolute{Off: argumentsOffset + 8*c.index, Size: 4},
		bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: c.mask},
	}
	// There is one comparison for each value. A match skips the remaining comparisons, and skipOnMatch more instructions.
	// For isNot, a match skips the body. For is, a jump over the body follows the comparisons, and a match skips that jump.
	skipOnMatch := len(body)
	var jumpOverBody []bpf.Instruction
	if c.mustMatch {
		skipOnMatch = 1
		jumpOverBody = []bpf.Instruction{bpf.Jump{Skip: uint32(len(body))}}
	}
	for i, value := range c.values {
		remaining := len(c.values) - 1 - i
		program = append(program, bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipTrue: uint8(remaining + skipOnMatch)})
	}
	return slices.Concat(program, jumpOverBody, body)
}

// compileFilter returns a BPF program that applies the first rule that matches a call, and allows a call that matches none.
func compileFilter(rules []seccompRule) []bpf.Instruction {
	const firstX32Call = 0x4000_0000
	returnENOSYS := bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)}
	loadCallNumber := bpf.LoadAbsolute{Off: callNumberOffset, Size: 4}

	// Other architectures and the x32 ABI number their system calls differently, so the rules would miss them.
	// The program begins by refusing all such calls.
	program := []bpf.Instruction{
		bpf.LoadAbsolute{Off: architectureOffset, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: auditArchitecture, SkipTrue: 1},
		returnENOSYS,
		loadCallNumber,
		bpf.JumpIf{Cond: bpf.JumpLessThan, Val: firstX32Call, SkipTrue: 1},
		returnENOSYS,
	}
	for _, rule := range rules {
		body := rule.instructions()
		for _, call := range rule.calls {
			skipOtherCalls := bpf.JumpIf{Cond: bpf.JumpEqual, Val: call, SkipFalse: uint8(len(body))}
			program = append(program, loadCallNumber, skipOtherCalls)
			program = append(program, body...)
		}
	}
	return append(program, bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW})
}

// assembleFilter compiles rules into the binary form of a filter that the kernel reads.
func assembleFilter(rules []seccompRule) []byte {
	// Neither step can fail: compileFilter emits only valid instructions, and an assembled instruction has a fixed size.
	instructions, _ := bpf.Assemble(compileFilter(rules))
	program, _ := binary.Append(nil, binary.NativeEndian, instructions)
	return program
}

// hasSeccomp reports whether the kernel supports seccomp filters.
func hasSeccomp() bool {
	action := uint32(unix.SECCOMP_RET_ERRNO)
	_, err := seccomp(unix.SECCOMP_GET_ACTION_AVAIL, 0, unsafe.Pointer(&action))
	return err == nil
}

// installFilter installs a seccomp filter on the calling thread.
// If flags include SECCOMP_FILTER_FLAG_NEW_LISTENER, it returns the descriptor of the filter's listener.
func installFilter(filter []byte, flags uintptr) (listener int, err error) {
	program := unix.SockFprog{
		Len:    uint16(len(filter) / unix.SizeofSockFilter),
		Filter: (*unix.SockFilter)(unsafe.Pointer(&filter[0])),
	}
	return seccomp(unix.SECCOMP_SET_MODE_FILTER, flags, unsafe.Pointer(&program))
}

// seccomp calls seccomp(2) on the calling thread.
func seccomp(operation, flags uintptr, args unsafe.Pointer) (int, error) {
	result, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, operation, flags, uintptr(args))
	if errno != 0 {
		return 0, errno
	}
	return int(result), nil
}

// seccompFilter returns the sandbox's main seccomp filter, in the form that the kernel reads.
func (s *Spec) seccompFilter() []byte { return assembleFilter(s.seccompRules()) }

// applySeccomp installs the sandbox's main seccomp filter on the calling thread.
func (s *Spec) applySeccomp() error {
	_, err := installFilter(s.seccompFilter(), 0)
	return err
}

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

// Offsets in what a seccomp filter is given.
const atCall, atArchitecture, atArguments = 0, 4, 16

// A refusal is an error for some system calls, when all of its conditions hold.
type refusal struct {
	errno unix.Errno
	when  conditions
	calls []uint32
}

// askServer is a special errno for a refusal: the call goes to the server's firewall instead of failing.
const askServer = ^unix.Errno(0)

// A condition compares some of the low 32 bits of an argument with values.
type condition struct {
	index, mask uint32
	values      []uint32
	among       bool
}

type conditions []condition

var always conditions

func argument(index uint32) condition { return condition{index: index, mask: math.MaxUint32} }

func (c condition) bits(mask uint32) condition {
	c.mask = mask
	return c
}

func (c condition) is(values ...uint32) conditions {
	c.values, c.among = values, true
	return conditions{c}
}

func (c condition) not(values ...uint32) conditions {
	c.values = values
	return conditions{c}
}

func (c conditions) and(more conditions) conditions { return slices.Concat(c, more) }

// instructions return the error if the conditions hold, and otherwise run off their end.
func (r refusal) instructions() []bpf.Instruction {
	program := []bpf.Instruction{bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(r.errno)}}
	if r.errno == askServer {
		program[0] = bpf.RetConstant{Val: unix.SECCOMP_RET_USER_NOTIF}
	}
	for _, c := range r.when {
		program = c.guard(program)
	}
	return program
}

// guard returns instructions that run a body if the condition holds, and otherwise skip it.
func (c condition) guard(body []bpf.Instruction) []bpf.Instruction {
	program := []bpf.Instruction{bpf.LoadAbsolute{Off: atArguments + 8*c.index, Size: 4}, bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: c.mask}}
	// A match skips the other values, and then either the body or the jump over the body.
	skipped, jump := len(body), []bpf.Instruction(nil)
	if c.among {
		skipped, jump = 1, []bpf.Instruction{bpf.Jump{Skip: uint32(len(body))}}
	}
	for i, value := range c.values {
		program = append(program, bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipTrue: uint8(len(c.values) - 1 - i + skipped)})
	}
	return slices.Concat(program, jump, body)
}

func compile(refusals []refusal) []bpf.Instruction {
	// The calls of another instruction set, and x32's, have other numbers.
	const x32 = 0x4000_0000
	absent, loadCall := bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)}, bpf.LoadAbsolute{Off: atCall, Size: 4}
	program := []bpf.Instruction{
		bpf.LoadAbsolute{Off: atArchitecture, Size: 4}, bpf.JumpIf{Cond: bpf.JumpEqual, Val: architecture, SkipTrue: 1}, absent,
		loadCall, bpf.JumpIf{Cond: bpf.JumpLessThan, Val: x32, SkipTrue: 1}, absent,
	}
	for _, r := range refusals {
		body := r.instructions()
		for _, call := range r.calls {
			program = append(append(program, loadCall, bpf.JumpIf{Cond: bpf.JumpEqual, Val: call, SkipFalse: uint8(len(body))}), body...)
		}
	}
	return append(program, bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW})
}

func hasSeccomp() bool {
	action := uint32(unix.SECCOMP_RET_ERRNO)
	_, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_GET_ACTION_AVAIL, 0, uintptr(unsafe.Pointer(&action)))
	return errno == 0
}

// assemble returns a filter as the kernel reads it.
func assemble(refusals []refusal) []byte {
	instructions, _ := bpf.Assemble(compile(refusals))                  // compile uses only valid instructions
	program, _ := binary.Append(nil, binary.NativeEndian, instructions) // they have a fixed size
	return program
}

// install puts a filter on this thread. With the flag for one, it returns a listener.
func install(filter []byte, flags uintptr) (listener int, err error) {
	program := unix.SockFprog{Len: uint16(len(filter) / unix.SizeofSockFilter), Filter: (*unix.SockFilter)(unsafe.Pointer(&filter[0]))}
	result, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return 0, errno
	}
	return int(result), nil
}

func (s *Spec) filter() []byte { return assemble(s.refusals()) }

func (s *Spec) restrictCalls() error {
	_, err := install(s.filter(), 0)
	return err
}

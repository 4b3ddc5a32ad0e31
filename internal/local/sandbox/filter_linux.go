//go:build amd64 || arm64

package sandbox

import (
	"encoding/binary"
	"math"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Offsets in what a seccomp filter is given.
const atCall, atArchitecture, atArguments = 0, 4, 16

// A refusal is an error for some system calls, when a condition holds.
type refusal struct {
	errno unix.Errno
	when  condition
	calls []uint32
}

// A condition compares some of the low 32 bits of an argument with values.
type condition struct {
	index, mask uint32
	values      []uint32
	among       bool
}

var always = condition{}

func argument(index uint32) condition { return condition{index: index, mask: math.MaxUint32} }

func (c condition) bits(mask uint32) condition {
	c.mask = mask
	return c
}

func (c condition) is(values ...uint32) condition {
	c.values, c.among = values, true
	return c
}

func (c condition) not(values ...uint32) condition {
	c.values = values
	return c
}

// instructions return the error if the condition holds, and otherwise run off their end.
func (r refusal) instructions() []bpf.Instruction {
	refuse := bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(r.errno)}
	if r.when.values == nil {
		return []bpf.Instruction{refuse}
	}
	program := []bpf.Instruction{bpf.LoadAbsolute{Off: atArguments + 8*r.when.index, Size: 4}, bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: r.when.mask}}
	// A match skips the other values and one more instruction.
	for i, value := range r.when.values {
		program = append(program, bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipTrue: uint8(len(r.when.values) - i)})
	}
	if r.when.among {
		program = append(program, bpf.Jump{Skip: 1})
	}
	return append(program, refuse)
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

// filter returns the program as the kernel reads it.
func (s *Spec) filter() ([]byte, error) {
	assembled, err := bpf.Assemble(compile(s.refusals()))
	if err != nil {
		return nil, err
	}
	return binary.Append(nil, binary.NativeEndian, assembled)
}

func (s *Spec) restrictCalls() error {
	filter, err := s.filter()
	if err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(filter) / unix.SizeofSockFilter), Filter: (*unix.SockFilter)(unsafe.Pointer(&filter[0]))}
	if _, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}

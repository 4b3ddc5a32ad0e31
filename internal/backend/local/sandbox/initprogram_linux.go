//go:build amd64 || arm64

package sandbox

import (
	"debug/elf"
	"encoding/binary"
	"os"
	"runtime"
)

// The init program is process 1 of each sandbox that has namespaces. Its one argument is the pid of the sandbox's
// program. It reaps children until that one has ended, and exits with the same status. If a signal ended that one,
// it exits with supervisor.SignalStatus and the signal's number.
//
// It is written in assembly, because a Go process would add 2.5 MiB and five threads to every instance.

// initMain is the init program's code, which is position independent. It is never called in this process.
func initMain() //nolint:unused // assembly takes its address

// initCode returns bytes that begin with the machine code of initMain.
func initCode() *[256]byte

// InstallInit writes the init program as an executable, which needs no library.
func InstallInit(path string) error {
	const base, alignment = 0x40_0000, 0x1_0000
	var file struct {
		Header   elf.Header64
		Segments [2]elf.Prog64
		Code     [256]byte
	}
	file.Code = *initCode()
	size := uint64(binary.Size(file))
	headerSize, segmentSize := binary.Size(file.Header), binary.Size(file.Segments[0])
	machine := map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[runtime.GOARCH]

	file.Header = elf.Header64{
		Ident: [elf.EI_NIDENT]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)},
		Type:  uint16(elf.ET_EXEC), Machine: uint16(machine), Version: uint32(elf.EV_CURRENT),
		Entry:  base + size - uint64(len(file.Code)),
		Ehsize: uint16(headerSize), Phoff: uint64(headerSize), Phentsize: uint16(segmentSize), Phnum: uint16(len(file.Segments)),
	}
	file.Segments[0] = elf.Prog64{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_X), Vaddr: base, Filesz: size, Memsz: size, Align: alignment}
	file.Segments[1] = elf.Prog64{Type: uint32(elf.PT_GNU_STACK), Flags: uint32(elf.PF_R | elf.PF_W)}
	content, err := binary.Append(nil, binary.LittleEndian, file)
	if err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o111) // a process that cannot read its own program cannot be inspected by its user
}

//go:build amd64 || arm64

package initprogram

import (
	"debug/elf"
	"encoding/binary"
	"os"
	"runtime"
)

// initMain is the init program's code, which is position independent. It is never called in this process.
func initMain() //nolint:unused // The assembly of initCode takes its address.

// initCode returns 256 bytes that begin with the machine code of initMain.
func initCode() *[256]byte

// Install writes the init program to path, as a static ELF executable.
func Install(path string) error {
	const (
		loadAddress = 0x40_0000
		alignment   = 0x1_0000
	)
	var file struct {
		Header   elf.Header64
		Segments [2]elf.Prog64
		Code     [256]byte
	}
	file.Code = *initCode()
	fileSize := uint64(binary.Size(file))
	headerSize := binary.Size(file.Header)
	segmentSize := binary.Size(file.Segments[0])
	machines := map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}

	file.Header = elf.Header64{
		Ident:     [elf.EI_NIDENT]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)},
		Type:      uint16(elf.ET_EXEC),
		Machine:   uint16(machines[runtime.GOARCH]),
		Version:   uint32(elf.EV_CURRENT),
		Entry:     loadAddress + fileSize - uint64(len(file.Code)),
		Ehsize:    uint16(headerSize),
		Phoff:     uint64(headerSize),
		Phentsize: uint16(segmentSize),
		Phnum:     uint16(len(file.Segments)),
	}
	file.Segments[0] = elf.Prog64{
		Type:   uint32(elf.PT_LOAD),
		Flags:  uint32(elf.PF_R | elf.PF_X),
		Vaddr:  loadAddress,
		Filesz: fileSize,
		Memsz:  fileSize,
		Align:  alignment,
	}
	file.Segments[1] = elf.Prog64{
		Type:  uint32(elf.PT_GNU_STACK),
		Flags: uint32(elf.PF_R | elf.PF_W),
	}
	content, err := binary.Append(nil, binary.LittleEndian, file)
	if err != nil {
		return err
	}
	// The file is executable but not readable. The kernel then keeps other processes of the same user
	// from inspecting the running init program.
	return os.WriteFile(path, content, 0o111)
}

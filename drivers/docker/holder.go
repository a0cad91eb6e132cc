package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/image"
)

// The engine keeps a network namespace only as long as a process of the container that owns it. The holder's
// image is one program, a few instructions that sleep for ever, so nothing is pulled and a few pages are used.
const (
	holderImage   = "caravan-network-holder:2"
	holderProgram = "sleep"
	loadAddress   = 0x10000
)

// obtainHolder makes the holder's image unless the engine has it.
func (m *images) obtainHolder(ctx context.Context, e *engine) error {
	unlock, err := m.turns.lock(ctx, holderImage)
	if err != nil {
		return err
	}
	defer unlock()
	if _, err := e.ImageInspect(ctx, holderImage); !cerrdefs.IsNotFound(err) {
		return err
	}
	program, err := sleeper(e.arch)
	if err != nil {
		return err
	}
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	headerErr := archive.WriteHeader(&tar.Header{Name: holderProgram, Mode: 0o555, Size: int64(len(program))})
	_, writeErr := archive.Write(program)
	if err := errors.Join(headerErr, writeErr, archive.Close()); err != nil {
		return err
	}
	reply, err := e.ImageImport(ctx, image.ImportSource{Source: &layer, SourceName: "-"}, holderImage, image.ImportOptions{})
	if err != nil {
		return err
	}
	defer reply.Close()
	return readMessages(reply, func(message) {})
}

// sleeper returns a static executable that sleeps for ever, for an architecture as Go names it.
//
// That is the engine's, not the kernel's. Raspberry Pi OS runs a 32-bit engine on a 64-bit kernel, and the system call
// filter of such an engine kills a 64-bit program.
func sleeper(arch string) ([]byte, error) {
	switch arch {
	case "amd64":
		return elf64(elf.EM_X86_64, []byte{
			0xb8, 34, 0, 0, 0, // mov eax, SYS_pause
			0x0f, 0x05, // syscall
			0xeb, 0xf7, // jmp start
		}), nil
	case "arm64":
		return elf64(elf.EM_AARCH64, words(
			0xd2800000, 0xd2800001, 0xd2800002, 0xd2800003, // mov x0..x3, #0
			0xd2800928, // mov x8, SYS_ppoll
			0xd4000001, // svc #0
			0x17fffffa, // b start
		)), nil
	case "arm":
		return elfARM(words(
			0xe3a0701d, // mov r7, SYS_pause
			0xef000000, // svc #0
			0xeafffffc, // b start
		)), nil
	default:
		return nil, fmt.Errorf("a group's containers cannot share a network on %s: use network mode host", arch)
	}
}

func words(instructions ...uint32) []byte { return pack(nil, instructions) }

func elf64(machine elf.Machine, code []byte) []byte {
	const headerSize, segmentSize = 64, 56
	size := uint64(headerSize + segmentSize + len(code))
	file := pack(nil, elf.Header64{
		Ident: elfIdent(elf.ELFCLASS64), Type: uint16(elf.ET_EXEC), Machine: uint16(machine), Version: uint32(elf.EV_CURRENT),
		Entry: loadAddress + headerSize + segmentSize, Phoff: headerSize, Ehsize: headerSize, Phentsize: segmentSize, Phnum: 1,
	})
	return append(pack(file, elf.Prog64{
		Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_X), Vaddr: loadAddress, Filesz: size, Memsz: size, Align: loadAddress,
	}), code...)
}

func elfARM(code []byte) []byte {
	const headerSize, segmentSize, eabi5 = 52, 32, 0x05000000
	size := uint32(headerSize + segmentSize + len(code))
	file := pack(nil, elf.Header32{
		Ident: elfIdent(elf.ELFCLASS32), Type: uint16(elf.ET_EXEC), Machine: uint16(elf.EM_ARM), Version: uint32(elf.EV_CURRENT),
		Entry: loadAddress + headerSize + segmentSize, Phoff: headerSize, Ehsize: headerSize, Phentsize: segmentSize, Phnum: 1,
		Flags: eabi5,
	})
	return append(pack(file, elf.Prog32{
		Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_X), Vaddr: loadAddress, Filesz: size, Memsz: size, Align: loadAddress,
	}), code...)
}

func elfIdent(class elf.Class) [elf.EI_NIDENT]byte {
	return [elf.EI_NIDENT]byte{0x7f, 'E', 'L', 'F', byte(class), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)}
}

func pack[T elf.Header64 | elf.Prog64 | elf.Header32 | elf.Prog32 | []uint32](to []byte, value T) []byte {
	to, _ = binary.Append(to, binary.LittleEndian, value) // fails only for types without a fixed size
	return to
}

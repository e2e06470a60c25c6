package vm

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/ulikunitz/xz"

	"github.com/bpfsh/bpfsh/internal/objfile"
)

var le = binary.LittleEndian

// An image is a kernel that QEMU can boot.
type image struct {
	path    string
	header  []byte
	arch    *architecture
	release string // as uname -r prints it; empty if unknown
	cache   cache
}

func openImage(path string) (*image, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	notKernel := fmt.Errorf("%s is not a Linux kernel image; give a file such as /boot/vmlinuz-RELEASE", path)
	im := &image{header: make([]byte, 64<<10)}
	if _, err := file.ReadAt(im.header, 0); err != nil {
		return nil, notKernel
	}
	if im.path, err = realPath(path); err != nil {
		return nil, err
	}
	for i, a := range architectures {
		if bytes.HasPrefix(im.header[a.magicOffset:], []byte(a.magic)) ||
			im.isELF() && elf.Machine(le.Uint16(im.header[18:])) == a.elfMachine {
			im.arch = &architectures[i]
		}
	}
	if im.arch == nil {
		return nil, notKernel
	}
	if im.release = im.findRelease(); im.release == "" && im.isELF() {
		return nil, notKernel
	}
	if _, end := im.payloadRange(); im.isBzImage() && int64(end) > info.Size() {
		return nil, fmt.Errorf("%s is cut short: it has %d bytes of at least %d", path, info.Size(), end)
	}
	im.cache = openCache(im.path, info)
	return im, nil
}

func realPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

func (im *image) isELF() bool     { return bytes.HasPrefix(im.header, []byte(elf.ELFMAG)) }
func (im *image) isBzImage() bool { return im.arch.elfMachine == elf.EM_X86_64 && !im.isELF() }

func (im *image) findRelease() string {
	var banner []byte
	if im.isBzImage() {
		banner = im.header[min(0x200+int(le.Uint16(im.header[0x20e:])), len(im.header)):]
	} else {
		whole, _ := os.ReadFile(im.path)
		_, banner, _ = bytes.Cut(whole, []byte("Linux version "))
	}
	release, _, _ := strings.Cut(string(banner[:min(len(banner), 65)]), " ")
	if release == "" || release[0] < '0' || release[0] > '9' {
		return ""
	}
	return release
}

// bootFile returns the file that boots soonest. A bzImage spends a second of
// emulation unpacking itself, so its payload is unpacked once, here, if QEMU
// can enter that directly.
func (im *image) bootFile() string {
	if !im.isBzImage() {
		return im.path
	}
	path, size := im.cache.file("vmlinux", func() []byte {
		if payload, err := im.payload(); err == nil && hasPVHEntry(payload) {
			return payload
		}
		return nil
	})
	if size == 0 {
		return im.path
	}
	return path
}

// payloadRange returns where a bzImage keeps its packed kernel.
func (im *image) payloadRange() (start, end int) {
	start = (int(im.header[0x1f1])+1)*512 + int(le.Uint32(im.header[0x248:]))
	return start, start + int(le.Uint32(im.header[0x24c:]))
}

func (im *image) payload() ([]byte, error) {
	whole, err := os.ReadFile(im.path)
	if err != nil {
		return nil, err
	}
	start, end := im.payloadRange()
	if end > len(whole) || end-start < 4 {
		return nil, io.ErrUnexpectedEOF
	}
	if !bytes.HasPrefix(whole[start:], []byte(gzipMagic)) {
		end -= 4 // the build appends the unpacked size, which only gzip has as its own
	}
	return decompress(whole[start:end])
}

func hasPVHEntry(vmlinux []byte) bool {
	const phys32Entry = 18
	file, err := objfile.Parse(vmlinux)
	return err == nil && file.Note("Xen", phys32Entry) != nil
}

const gzipMagic = "\x1f\x8b"

// decompress unpacks what kernels and modules are packed with, and returns
// anything else as it is.
func decompress(data []byte) ([]byte, error) {
	var reader io.Reader
	var err error
	switch packed := bytes.NewReader(data); string(data[:min(len(data), 2)]) {
	case gzipMagic:
		reader, err = gzip.NewReader(packed)
	case "\xfd7":
		reader, err = xz.NewReader(packed)
	case "\x02\x21":
		reader = lz4.NewReader(packed)
	case "\x28\xb5":
		decoder, err := zstd.NewReader(nil)
		if err != nil {
			return nil, err
		}
		defer decoder.Close()
		return decoder.DecodeAll(data, nil)
	default:
		return data, nil
	}
	if err != nil {
		return nil, err
	}
	return io.ReadAll(reader)
}

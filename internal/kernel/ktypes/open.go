package ktypes

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/objfile"
)

// maxBTF is far above any kernel's BTF, and keeps a wrong file out of memory.
const maxBTF = 1 << 30

// errNoBTF is the error for an ELF file without a .BTF section.
var errNoBTF = errors.New("this file has no .BTF section; convert its DWARF with `bpfsh btf encode`")

// Open reads a file of raw BTF, or an ELF file with a .BTF section. Split BTF
// needs its base, except for the modules in /sys/kernel/btf.
func Open(path string, base *Spec) (*Spec, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if dir, name := filepath.Split(filepath.Clean(path)); base == nil && dir == sysfs+"/" && name != "vmlinux" {
		if base, err = Open(dir+"vmlinux", nil); err != nil {
			return nil, err
		}
	}
	spec, err := read(file, base)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return spec, nil
}

func read(file *os.File, base *Spec) (*Spec, error) {
	raw, err := io.ReadAll(io.LimitReader(file, int64(len(elf.ELFMAG))))
	switch {
	case err != nil:
		return nil, err
	case string(raw) == elf.ELFMAG:
		return readELF(file.Name(), base)
	case bytes.HasPrefix(raw, []byte{0x9f, 0xeb}), bytes.HasPrefix(raw, []byte{0xeb, 0x9f}):
		if raw, err = readAll(io.MultiReader(bytes.NewReader(raw), file)); err != nil {
			return nil, err
		}
		return Parse(file.Name(), raw, base)
	case objfile.IsArchive(file.Name()):
		return nil, errNoBTF
	}
	return nil, errors.New("this is neither raw BTF nor an ELF file")
}

func readAll(r io.Reader) ([]byte, error) {
	raw, err := io.ReadAll(io.LimitReader(r, maxBTF+1))
	if len(raw) > maxBTF {
		return nil, errors.New("BTF of over 1 GiB is too large")
	}
	return raw, err
}

func readELF(path string, base *Spec) (_ *Spec, err error) {
	defer objfile.Guard("this ELF file", &err)
	object, err := objfile.Open(path)
	if err != nil {
		return nil, fmt.Errorf("damaged ELF file: %w", err)
	}
	defer object.Close()
	parse := func(section *elf.Section, base *Spec) (*Spec, error) {
		raw, err := readAll(section.Open())
		if err != nil {
			return nil, fmt.Errorf("section %s: %w", section.Name, err)
		}
		return Parse(path, raw, base)
	}
	section := object.Section(".BTF")
	if section == nil {
		return nil, errNoBTF
	}
	// A module built out of tree numbers its types from a base of its own.
	extended := base
	if own := object.Section(".BTF.base"); own != nil {
		if extended, err = parse(own, nil); err != nil {
			return nil, err
		}
		extended.distilled = true
	}
	spec, err := parse(section, extended)
	if err == nil && base != nil && base != extended {
		spec, err = spec.relocated(base)
	}
	if err != nil {
		return nil, err
	}
	spec.pointerSize = object.PointerSize()
	// A compiler leaves the layout of data sections to the symbol table, and the library fills that in.
	if object.Machine == elf.EM_BPF && extended == nil {
		image, err := readAll(io.NewSectionReader(object, 0, math.MaxInt64))
		if err == nil {
			image, err = WholeStrings(image)
		}
		if err == nil {
			spec.graph, err = btf.LoadSpecFromReader(bytes.NewReader(image))
		}
		if err != nil {
			return nil, err
		}
		if _, err := spec.Types(); err != nil { // the two may not agree
			return nil, errors.Unwrap(err)
		}
	}
	return spec, nil
}

// relocated moves a module's types from their distilled base to a kernel's.
func (s *Spec) relocated(base *Spec) (*Spec, error) {
	own, _ := s.Wire()
	whole, err := base.Wire()
	if err == nil {
		own, err = own.Relocate(whole)
	}
	if err != nil {
		return nil, err
	}
	return FromTable(s.name, (*btfbuilder.Table)(own), base)
}

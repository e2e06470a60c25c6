package ktypes

import (
	"debug/elf"
	"errors"
	"slices"
	"unsafe"

	"github.com/bpfsh/bpfsh/internal/btf/flat"
	"github.com/bpfsh/bpfsh/internal/objfile"
)

// WholeStrings returns a BPF object in which no string of BTF starts inside another, as cilium/ebpf
// needs it. It may change image.
func WholeStrings(image []byte) ([]byte, error) {
	file, err := objfile.Parse(image)
	if err != nil {
		return nil, err
	}
	section := file.Section(".BTF")
	if section == nil || file.Class != elf.ELFCLASS64 {
		return image, nil
	}
	var contents [2][]byte
	for i, s := range []*elf.Section{section, file.Section(".BTF.ext")} {
		if s == nil {
			continue
		} else if size := uint64(len(image)); s.Offset > size || s.FileSize > size-s.Offset {
			return nil, errors.New("section " + s.Name + " ends after the file")
		}
		contents[i] = image[s.Offset:][:s.FileSize]
	}
	table, err := flat.Parse(contents[0], nil)
	if err != nil {
		return nil, err
	}
	raw := table.WholeStrings(contents[1])
	if raw == nil {
		return image, nil
	}
	order := file.ByteOrder
	headers, size := order.Uint64(image[unsafe.Offsetof(elf.Header64{}.Shoff):]), order.Uint16(image[unsafe.Offsetof(elf.Header64{}.Shentsize):])
	header := image[int(headers)+int(size)*slices.Index(file.Sections, section):]
	order.PutUint64(header[unsafe.Offsetof(elf.Section64{}.Off):], uint64(len(image)))
	order.PutUint64(header[unsafe.Offsetof(elf.Section64{}.Size):], uint64(len(raw)))
	return append(image, raw...), nil
}

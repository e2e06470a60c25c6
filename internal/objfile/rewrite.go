package objfile

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
)

// NewSection is data to keep in a file, and not to load with it.
type NewSection struct {
	Name string
	Data []byte // nil removes the section
}

// CopyWithSections writes the file to out with these sections added or replaced. All
// else keeps its offset and its index, so nothing that refers to it has to change: the
// new data and the section headers go at the end. Whatever followed the last section,
// such as a signature, is dropped.
func (f *File) CopyWithSections(out *os.File, sections ...NewSection) error {
	table, err := f.readSectionTable()
	if err != nil {
		return err
	}
	names, err := f.stored(f.Sections[table.names], nil)
	if err != nil {
		return err
	}
	moved := map[int][]byte{}
	for _, s := range sections {
		index := slices.IndexFunc(f.Sections, func(old *elf.Section) bool { return old.Name == s.Name })
		if index >= 0 {
			table.dropRelocationsOf(index)
		}
		switch {
		case s.Data == nil && index >= 0:
			table.headers[index] = elf.Section64{}
		case s.Data == nil:
		case index >= 0:
			// Its address and flags stay, for the sake of the symbols in it.
			h := &table.headers[index]
			h.Type, h.Flags = uint32(elf.SHT_PROGBITS), h.Flags&^uint64(elf.SHF_COMPRESSED)
			moved[index] = s.Data
		default:
			moved[len(table.headers)] = s.Data
			table.headers = append(table.headers, elf.Section64{Name: uint32(len(names)), Type: uint32(elf.SHT_PROGBITS), Addralign: 4})
			names = append(append(names, s.Name...), 0)
		}
	}
	moved[table.names] = names

	kept := table.headersEnd
	for _, p := range f.Progs {
		kept = max(kept, min(p.Off+p.Filesz, f.size)) // a debug file has the headers of segments that it lacks
	}
	for i, s := range f.Sections {
		if kind := elf.SectionType(table.headers[i].Type); moved[i] == nil && kind != elf.SHT_NULL && kind != elf.SHT_NOBITS {
			if err := f.checkBounds(s); err != nil {
				return err
			}
			kept = max(kept, s.Offset+s.FileSize)
		}
	}
	var tail []byte
	aligned := func() uint64 {
		tail = append(tail, make([]byte, -(kept+uint64(len(tail)))%8)...)
		return kept + uint64(len(tail))
	}
	for i := range table.headers {
		if data := moved[i]; data != nil {
			table.headers[i].Off, table.headers[i].Size = aligned(), uint64(len(data))
			tail = append(tail, data...)
		}
	}
	head, headers, err := table.encode(aligned())
	if err != nil {
		return err
	}

	if _, err := f.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	if _, err := io.CopyN(out, f.file, int64(kept)); err != nil {
		return err
	}
	if _, err := out.Write(append(tail, headers...)); err != nil {
		return err
	}
	_, err = out.WriteAt(head, 0)
	return err
}

// sectionTable is a file's own header and its section headers, in either class.
type sectionTable struct {
	order      binary.ByteOrder
	narrow     *elf.Header32 // one of these two is set
	wide       *elf.Header64
	headers    []elf.Section64
	names      int    // the section that holds the sections' names
	headersEnd uint64 // of the file's header and the program headers
}

func (f *File) readSectionTable() (*sectionTable, error) {
	t := &sectionTable{order: f.ByteOrder, headers: make([]elf.Section64, len(f.Sections))}
	read := func(offset uint64, into any) error {
		return binary.Read(io.NewSectionReader(f.reader, int64(offset), int64(f.size)), f.ByteOrder, into)
	}
	var err error
	var entrySize, wantedSize uint16
	if f.Class == elf.ELFCLASS64 {
		h := new(elf.Header64)
		err = read(0, h)
		err = errors.Join(err, read(h.Shoff, t.headers))
		t.wide, t.names, entrySize, wantedSize = h, int(h.Shstrndx), h.Shentsize, 64
		t.headersEnd = max(uint64(binary.Size(h)), h.Phoff+uint64(h.Phentsize)*uint64(len(f.Progs)))
	} else {
		h, narrow := new(elf.Header32), make([]elf.Section32, len(f.Sections))
		err = read(0, h)
		err = errors.Join(err, read(uint64(h.Shoff), narrow))
		for i, s := range narrow {
			t.headers[i] = elf.Section64{
				Name: s.Name, Type: s.Type, Flags: uint64(s.Flags), Addr: uint64(s.Addr), Off: uint64(s.Off), Size: uint64(s.Size),
				Link: s.Link, Info: s.Info, Addralign: uint64(s.Addralign), Entsize: uint64(s.Entsize),
			}
		}
		t.narrow, t.names, entrySize, wantedSize = h, int(h.Shstrndx), h.Shentsize, 40
		t.headersEnd = max(uint64(binary.Size(h)), uint64(h.Phoff)+uint64(h.Phentsize)*uint64(len(f.Progs)))
	}
	if t.names == int(elf.SHN_XINDEX) && len(t.headers) > 0 {
		t.names = int(t.headers[0].Link)
	}
	if err != nil || entrySize != wantedSize || t.names == 0 || t.names >= len(t.headers) || t.headersEnd > f.size {
		return nil, Damaged("ELF section headers", 0, "they are missing, nameless or of an unknown size")
	}
	return t, nil
}

func (t *sectionTable) dropRelocationsOf(index int) {
	for i, s := range t.headers {
		if kind := elf.SectionType(s.Type); (kind == withAddends || kind == elf.SHT_REL) && int(s.Info) == index {
			t.headers[i] = elf.Section64{}
		}
	}
}

// encode returns the file's header and the section headers, which are to lie at offset.
func (t *sectionTable) encode(offset uint64) (head, headers []byte, err error) {
	count := uint16(len(t.headers))
	if len(t.headers) >= int(elf.SHN_LORESERVE) {
		count, t.headers[0].Size = 0, uint64(len(t.headers))
	}
	var first, rest bytes.Buffer
	if t.wide != nil {
		t.wide.Shoff, t.wide.Shnum = offset, count
		err = errors.Join(binary.Write(&first, t.order, t.wide), binary.Write(&rest, t.order, t.headers))
		return first.Bytes(), rest.Bytes(), err
	}
	if offset > math.MaxUint32 {
		return nil, nil, fmt.Errorf("a 32-bit ELF file cannot hold %d bytes", offset)
	}
	narrow := make([]elf.Section32, len(t.headers))
	for i, s := range t.headers {
		narrow[i] = elf.Section32{
			Name: s.Name, Type: s.Type, Flags: uint32(s.Flags), Addr: uint32(s.Addr), Off: uint32(s.Off), Size: uint32(s.Size),
			Link: s.Link, Info: s.Info, Addralign: uint32(s.Addralign), Entsize: uint32(s.Entsize),
		}
	}
	t.narrow.Shoff, t.narrow.Shnum = uint32(offset), count
	err = errors.Join(binary.Write(&first, t.order, t.narrow), binary.Write(&rest, t.order, narrow))
	return first.Bytes(), rest.Bytes(), err
}

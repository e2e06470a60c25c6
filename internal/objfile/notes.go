package objfile

import (
	"debug/elf"
	"encoding/binary"
	"encoding/hex"
	"strings"
)

// Note is an entry of a note section or segment.
type Note struct {
	Owner  string // such as "GNU"
	Type   uint32 // whose meaning is up to the owner
	Data   []byte
	Offset uint64 // in the section
}

// ParseNotes splits the contents of a section into notes. With an error, it
// returns those before the damage.
func ParseNotes(section string, data []byte, order binary.ByteOrder) (notes []Note, err error) {
	const headerSize = 12
	word := func(at uint64) uint64 { return uint64(order.Uint32(data[at:])) }
	padded := func(size uint64) uint64 { return (size + 3) &^ 3 }
	for at, end := uint64(0), uint64(len(data)); at < end; {
		if end-at < headerSize {
			return notes, Damaged(section, at, "a note's header is truncated")
		}
		ownerSize, size := word(at), word(at+4)
		start := at + headerSize + padded(ownerSize)
		if start+size > end {
			return notes, Damaged(section, at, "a note is truncated")
		}
		owner := strings.TrimSuffix(string(data[at+headerSize:][:ownerSize]), "\x00")
		notes = append(notes, Note{owner, uint32(word(at + 8)), data[start : start+size], at})
		at = start + padded(size)
	}
	return notes, nil
}

// Note returns the data of the first note with this owner and type, or nil. It
// looks in segments too, which remain when a file loses its section headers.
func (f *File) Note(owner string, kind uint32) []byte {
	var places []elf.SectionHeader
	for _, s := range f.Sections {
		if s.Type == elf.SHT_NOTE {
			places = append(places, s.SectionHeader)
		}
	}
	for _, p := range f.Progs {
		if p.Type == elf.PT_NOTE {
			places = append(places, elf.SectionHeader{Offset: p.Off, FileSize: p.Filesz})
		}
	}
	budget := 2 * f.size // damaged headers may name the same bytes over and over
	for _, place := range places {
		if place.FileSize > budget {
			continue
		}
		budget -= place.FileSize
		data, _ := f.stored(&elf.Section{SectionHeader: place}, nil)
		if found := findNote(data, f.ByteOrder, owner, kind); found != nil {
			return found
		}
	}
	return nil
}

func findNote(data []byte, order binary.ByteOrder, owner string, kind uint32) []byte {
	notes, _ := ParseNotes("", data, order)
	for _, note := range notes {
		if note.Owner == owner && note.Type == kind {
			return note.Data
		}
	}
	return nil
}

const ownerGNU, noteBuildID = "GNU", 3

// BuildID returns the file's GNU build ID in hex, or "".
func (f *File) BuildID() string { return hex.EncodeToString(f.Note(ownerGNU, noteBuildID)) }

// BuildIDIn is like BuildID, for bare notes such as those of /sys/kernel/notes.
func BuildIDIn(notes []byte, order binary.ByteOrder) string {
	return hex.EncodeToString(findNote(notes, order, ownerGNU, noteBuildID))
}

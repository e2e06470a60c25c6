package objfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// A thin archive names its members' files instead of holding them.
const archiveMagic, thinMagic = "!<arch>\n", "!<thin>\n"

// IsArchive reports whether the file at path is a static archive.
func IsArchive(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	magic := readMagic(file)
	return magic == archiveMagic || magic == thinMagic
}

func readMagic(r io.ReaderAt) string {
	magic := make([]byte, len(archiveMagic))
	n, _ := r.ReadAt(magic, 0)
	return string(magic[:n])
}

// Member is a file in an archive.
type Member struct {
	Name string
	// DWARF is nil unless it is an ELF file that has some.
	DWARF *DWARF
}

// Members goes through an archive, and stops after an error. Each member is closed before the next is opened.
func (o *Opener) Members(path string) iter.Seq2[Member, error] {
	return func(yield func(Member, error) bool) {
		file, err := os.Open(path)
		if err != nil {
			yield(Member{}, withoutPath(err))
			return
		}
		defer file.Close()
		size, _ := file.Seek(0, io.SeekEnd)
		a := archive{opener: o, file: file, size: size, thin: readMagic(file) == thinMagic, next: int64(len(archiveMagic))}
		for a.next < a.size {
			name, object, err := a.read()
			if name == "" && err == nil {
				continue
			}
			member := Member{Name: name}
			if object != nil && object.hasDWARF() {
				member.DWARF = object.OwnDWARF()
			}
			goOn := yield(member, err) && err == nil
			if member.DWARF != nil {
				member.DWARF.Close()
			} else if object != nil {
				object.Close()
			}
			if !goOn {
				return
			}
		}
	}
}

type archive struct {
	opener     *Opener
	file       *os.File
	size, next int64
	thin       bool
	longNames  []byte
}

// read gives no name for one of the archive's own tables, and no file for a member that is not ELF.
func (a *archive) read() (name string, object *File, err error) {
	var header [60]byte
	at := a.next
	if _, err := a.file.ReadAt(header[:], at); err != nil || string(header[58:]) != "`\n" {
		return "", nil, Damaged("archive", uint64(at), "no member's header is here")
	}
	name, start := strings.TrimRight(string(header[:16]), " "), at+int64(len(header))
	size, err := strconv.ParseUint(strings.TrimRight(string(header[48:58]), " "), 10, 63)
	isTable := name == "/" || name == "//" || name == "/SYM64/"
	if a.thin && !isTable {
		size = 0
	}
	if err != nil || int64(size) > a.size-start {
		return "", nil, Damaged("archive", uint64(at), "the member's size is not a number, or goes past the end")
	}
	a.next = start + int64(size+size%2)
	body := io.NewSectionReader(a.file, start, int64(size))
	if name == "//" {
		a.longNames, err = io.ReadAll(body)
	}
	if isTable {
		return "", nil, err
	}
	if name, body, err = a.fullName(name, body); err != nil {
		return "", nil, Damaged("archive", uint64(at), "%v", err)
	}
	switch {
	case a.thin:
		object, err = a.opener.open(under(filepath.Dir(a.file.Name()), name))
	case strings.HasPrefix(readMagic(body), "\x7fELF"):
		if object, err = a.opener.newFile(body, uint64(body.Size())); err == nil {
			object.Path = fmt.Sprintf("%s(%s)", a.file.Name(), name)
		}
	}
	if err != nil {
		err = fmt.Errorf("member %s: %w", name, err)
	}
	return name, object, err
}

// fullName finds a long name in GNU's table, or as BSD has it, at the start of the body.
func (a *archive) fullName(name string, body *io.SectionReader) (string, *io.SectionReader, error) {
	if digits, ok := strings.CutPrefix(name, "#1/"); ok {
		length, err := strconv.ParseUint(digits, 10, 16)
		text := make([]byte, length)
		if _, readErr := body.ReadAt(text, 0); err != nil || readErr != nil {
			return "", nil, errors.New("the member's name is cut short")
		}
		return string(bytes.TrimRight(text, "\x00")), io.NewSectionReader(body, int64(length), body.Size()-int64(length)), nil
	}
	if digits, ok := strings.CutPrefix(name, "/"); ok {
		offset, err := strconv.ParseUint(strings.TrimRight(digits, " /"), 10, 31)
		if err != nil || offset >= uint64(len(a.longNames)) {
			return "", nil, errors.New("the member's name is not in the table of names")
		}
		long, _, _ := bytes.Cut(a.longNames[offset:], []byte("\n"))
		name = string(long)
	}
	return strings.TrimSuffix(name, "/"), body, nil
}

package objfile

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
	"strings"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

// Slack is the spare capacity of every slice that a Section returns, so that a
// reader may load a whole word at the last byte.
const Slack = 8

// maxInflation is beyond what zlib can reach. Real DWARF stays under 30.
const maxInflation = 1100

// Section is a DWARF section, decompressed and relocated. One that needs
// neither stays in the file and is read piecemeal, or through Map.
type Section struct {
	Name string
	Size uint64

	data   []byte
	reader io.ReaderAt // if the data is still in the file
	start  uint64
}

// dwarfName returns a DWARF section's usual name, and "" for other sections.
func dwarfName(s *elf.Section) string {
	switch {
	case s.Type == elf.SHT_NOBITS:
		return ""
	case strings.HasPrefix(s.Name, ".debug_"):
		return s.Name
	case strings.HasPrefix(s.Name, ".zdebug_"):
		return "." + s.Name[2:]
	}
	return ""
}

// DWARFSection returns the named section, which is empty if the file has none.
func (f *File) DWARFSection(name string) (*Section, error) {
	var pieces []int
	var stored uint64
	for i, s := range f.Sections {
		if dwarfName(s) != name {
			continue
		}
		if err := f.checkBounds(s); err != nil {
			return nil, err
		}
		if pieces, stored = append(pieces, i), stored+s.FileSize; stored > f.size {
			return nil, Damaged(name, 0, "its pieces overlap in the file")
		}
	}
	// A linked file may keep its relocations, but they are applied already.
	// Split DWARF has none.
	relocated := f.Type != elf.ET_REL || strings.HasSuffix(name, ".dwo")
	if len(pieces) == 1 && relocated && !compressed(f.Sections[pieces[0]]) {
		s := f.Sections[pieces[0]]
		return &Section{Name: name, Size: s.FileSize, reader: f.reader, start: s.Offset}, nil
	}
	data, _ := extend(f.opener.take(name), 0)
	for _, i := range pieces {
		load, before := f.stored, len(data)
		if compressed(f.Sections[i]) {
			load = f.inflate
		}
		var err error
		if data, err = load(f.Sections[i], data); err != nil {
			return nil, err
		}
		if err := f.relocate(i, data[before:]); err != nil {
			return nil, err
		}
	}
	f.opener.keep(name, data)
	return &Section{Name: name, Size: uint64(len(data)), data: data}, nil
}

func (o *Opener) take(name string) []byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffers[name][:0]
}

func (o *Opener) keep(name string, buf []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.buffers == nil {
		o.buffers = map[string][]byte{}
	}
	o.buffers[name] = buf
}

func compressed(s *elf.Section) bool {
	return s.Flags&elf.SHF_COMPRESSED != 0 || strings.HasPrefix(s.Name, ".zdebug_")
}

// fullSize is a section's size once decompressed.
func (f *File) fullSize(s *elf.Section) uint64 {
	if s.Flags&elf.SHF_COMPRESSED != 0 || !compressed(s) {
		return s.Size
	}
	var header [12]byte // "ZLIB" and the size
	if n, _ := f.reader.ReadAt(header[:], int64(s.Offset)); n < len(header) {
		return 0
	}
	return binary.BigEndian.Uint64(header[4:])
}

func (f *File) inflate(s *elf.Section, buf []byte) ([]byte, error) {
	packed, err := f.stored(s, nil)
	if err != nil {
		return nil, err
	}
	header, method := 12, elf.COMPRESS_ZLIB
	if s.Flags&elf.SHF_COMPRESSED != 0 && f.Class == elf.ELFCLASS64 {
		header = 24
	}
	if len(packed) < header {
		return nil, Damaged(s.Name, 0, "the compression header is truncated")
	}
	if s.Flags&elf.SHF_COMPRESSED != 0 {
		method = elf.CompressionType(f.ByteOrder.Uint32(packed))
	}
	size := f.fullSize(s)
	if size > maxInflation*uint64(len(packed)) {
		return nil, Damaged(s.Name, 0, "%d compressed bytes claim to hold %d", len(packed), size)
	}
	var stream io.Reader
	switch source := bytes.NewReader(packed[header:]); method {
	case elf.COMPRESS_ZLIB:
		stream, err = zlib.NewReader(source)
	case elf.COMPRESS_ZSTD:
		var decoder *zstd.Decoder
		if decoder, err = zstd.NewReader(source, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20)); err == nil {
			defer decoder.Close()
		}
		stream = decoder
	default:
		return nil, Damaged(s.Name, 0, "unknown compression method %d", method)
	}
	// Memory follows what the stream really yields, not what the header claims.
	var done uint64
	for err == nil && done < size {
		var part []byte
		buf, part = extend(buf, min(size-done, max(done, 16*uint64(len(packed)))))
		var n int
		n, err = io.ReadFull(stream, part)
		done += uint64(n)
	}
	if err == nil {
		// Reading on to the end verifies the checksum.
		if _, err = io.ReadFull(stream, make([]byte, 1)); errors.Is(err, io.EOF) {
			return buf, nil
		} else if err == nil {
			err = errors.New("more data than the header says")
		}
	}
	return nil, Damaged(s.Name, done, "cannot decompress: %v", err)
}

// Append appends n bytes at offset to buf.
func (s *Section) Append(buf []byte, offset, n uint64) ([]byte, error) {
	if err := s.check(offset, n); err != nil {
		return nil, err
	}
	buf, part := extend(buf, n)
	if s.reader == nil {
		copy(part, s.data[offset:])
	} else if got, err := s.reader.ReadAt(part, int64(s.start+offset)); got < len(part) {
		return nil, Damaged(s.Name, offset+uint64(got), "%v", err)
	}
	return buf, nil
}

func (s *Section) check(offset, n uint64) error {
	if offset > s.Size || n > s.Size-offset {
		return Damaged(s.Name, offset, "%d bytes are needed, but the section ends at %#x", n, s.Size)
	}
	return nil
}

// Bytes returns the whole section, which must not be changed.
func (s *Section) Bytes() ([]byte, error) {
	if s.reader == nil {
		return s.data, nil
	}
	return s.Append(nil, 0, s.Size)
}

// held is like Bytes, but keeps the section in memory from then on.
func (s *Section) held() []byte {
	if s.reader != nil {
		s.data, s.reader = Must(s.Bytes()), nil
	}
	return s.data
}

// slice returns n bytes at offset as a section of their own.
func (s *Section) slice(offset, n uint64) (*Section, error) {
	if err := s.check(offset, n); err != nil {
		return nil, err
	}
	part := &Section{Name: s.Name, Size: n, reader: s.reader, start: s.start + offset}
	if s.reader == nil {
		part.data = s.data[offset : offset+n]
	}
	return part, nil
}

// Window reads a section through a buffer. It serves one goroutine.
type Window struct {
	*Section
	start uint64
	buf   []byte
}

// Reset points the window at a section, keeping its memory.
func (w *Window) Reset(s *Section) { w.Section, w.start, w.buf = s, 0, w.buf[:0] }

// At returns n bytes at offset, which are valid until the next call. If it has
// to read, it reads up to ahead bytes more.
func (w *Window) At(offset, n, ahead uint64) ([]byte, error) {
	if err := w.check(offset, n); err != nil {
		return nil, err
	}
	if w.reader == nil {
		return w.data[offset : offset+n], nil
	}
	if offset < w.start || offset+n > w.start+uint64(len(w.buf)) || w.buf == nil {
		var err error
		if w.buf, err = w.Append(w.buf[:0], offset, min(n+ahead, w.Size-offset)); err != nil {
			return nil, err
		}
		w.start = offset
	}
	return w.buf[offset-w.start:][:n], nil
}

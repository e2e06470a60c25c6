package flat

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
)

// maxString keeps the work on overlapping strings linear in the input's size.
// It leaves room for the names of C++ templates.
const maxString = 1 << 16

func damaged(section string, offset int, format string, args ...any) error {
	return fmt.Errorf("BTF %s, offset %#x: %s", section, offset, fmt.Sprintf(format, args...))
}

// Parse reads raw BTF of either byte order. It does not keep raw.
func Parse(raw []byte, base *Table) (*Table, error) {
	t := &Table{base: base}
	types, strings, err := t.parseHeader(raw)
	if err != nil {
		return nil, err
	}
	if base != nil && base.base != nil {
		return nil, errors.New("split BTF cannot be a base")
	}
	if base != nil && base.bigEndian != t.bigEndian {
		return nil, errors.New("split BTF and its base differ in byte order")
	}
	if err := t.parseStrings(bytes.Clone(strings)); err != nil {
		return nil, err
	}
	if err := t.checkStringLengths(); err != nil {
		return nil, err
	}
	if err := t.parseTypes(types, false); err != nil {
		return nil, err
	}
	if id, err := t.check(); err != nil {
		return nil, t.damagedType(id, err)
	}
	if err := t.findSuffixes(); err != nil {
		return nil, err
	}
	return t, nil
}

// ParseBase is Parse for a table that is only to be the base of a Draft, and takes a
// fraction of the time. It keeps raw, and checks only where its records start and end.
func ParseBase(raw []byte) (*Table, error) {
	t := new(Table)
	types, strings, err := t.parseHeader(raw)
	if err != nil {
		return nil, err
	}
	if err := t.parseStrings(strings); err != nil {
		return nil, err
	}
	if err := t.parseTypes(types, true); err != nil {
		return nil, err
	}
	return t, nil
}

func (t *Table) damagedType(id uint32, err error) error {
	return damaged("type section", 4*int(t.types.ends[id-t.firstID()]), "%v", err)
}

func (t *Table) parseHeader(raw []byte) (types, strings []byte, err error) {
	var order binary.ByteOrder
	switch {
	case bytes.HasPrefix(raw, []byte{0x9f, 0xeb}):
		order = binary.LittleEndian
	case bytes.HasPrefix(raw, []byte{0xeb, 0x9f}):
		order, t.bigEndian = binary.BigEndian, true
	default:
		return nil, nil, damaged("header", 0, "no magic number; this is not raw BTF")
	}
	if len(raw) < headerSize {
		return nil, nil, damaged("header", len(raw), "truncated; a header takes %d bytes", headerSize)
	}
	if raw[2] != 1 {
		return nil, nil, damaged("header", 2, "unknown version %d", raw[2])
	}
	// A longer header describes further sections, none of which changes the types.
	length := uint64(order.Uint32(raw[4:]))
	if length < headerSize || length > uint64(len(raw)) {
		return nil, nil, damaged("header", 4, "a header of %d bytes is impossible in a file of %d", length, len(raw))
	}
	section := func(name string, field int) ([]byte, error) {
		start := length + uint64(order.Uint32(raw[field:]))
		end := start + uint64(order.Uint32(raw[field+4:]))
		if end > uint64(len(raw)) {
			return nil, damaged("header", field, "the %s section ends at byte %d, but the data is truncated at %d", name, end, len(raw))
		}
		return raw[start:end], nil
	}
	if types, err = section("type", 8); err != nil {
		return nil, nil, err
	}
	strings, err = section("string", 16)
	return types, strings, err
}

func (t *Table) parseStrings(section []byte) error {
	if t.base == nil && (len(section) == 0 || section[0] != 0) {
		return damaged("string section", 0, "the first string is not empty; if this is split BTF, such as a module's, give its base")
	}
	if len(section) > 0 && section[len(section)-1] != 0 {
		return damaged("string section", bytes.LastIndexByte(section, 0)+1, "the last string has no end")
	}
	t.strings = section
	return nil
}

func (t *Table) checkStringLengths() error {
	for at := 0; at < len(t.strings); {
		n := bytes.IndexByte(t.strings[at:], 0)
		if n > maxString {
			return damaged("string section", at, "a string of %d bytes is too long", n)
		}
		at += n + 1
	}
	return nil
}

func (t *Table) parseTypes(section []byte, mayKeep bool) error {
	words := wordsOf(section, t.bigEndian, mayKeep)
	ends := append(make([]uint32, 0, len(words)/5+1), 0)
	at := 0
	for at+3 <= len(words) {
		info := words[at+1]
		l := &layouts[info>>24&31]
		next := at + l.words(int(info&MaxItems))
		if l.fixed == 0 || info&0x60ff0000 != 0 || next > len(words) {
			break
		}
		at, ends = next, append(ends, uint32(next))
	}
	t.types = Records{words[:at], ends}
	if 4*at == len(section) {
		return nil
	}
	switch id, rec := t.LastID()+1, Record(words[at:]); {
	case len(rec) < 3:
		return damaged("type section", 4*at, "type %d is truncated", id)
	case layouts[rec.Kind()].fixed == 0 || rec[1]&0x60ff0000 != 0:
		return damaged("type section", 4*at, "type %d has an unknown kind (info word %#08x)", id, rec[1])
	default:
		return damaged("type section", 4*at, "type %d (%s) is truncated", id, rec.Kind())
	}
}

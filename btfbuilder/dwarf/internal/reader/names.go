package reader

import (
	"bytes"
	"encoding/binary"
	"math/bits"

	"github.com/bpfsh/bpfsh/internal/btf/flat"
	"github.com/bpfsh/bpfsh/internal/objfile"
)

// A worker names a string by a key, which usually costs no look at the text:
// 0 for none, an offset in .debug_str plus 1, or one of the following. Equal
// texts may have different keys, until the workers' tables are merged.
const (
	keyLocal  = 2 << 30 // with an offset in worker.strings
	keyPacked = 3 << 30 // with up to three bytes of text
	keyMask   = 3 << 30
)

// scopeMark joins a C++ or Rust name to its scope, so that a declaration never
// resolves to a namesake in another. The scope is dropped from the output.
const scopeMark = 1

func (w *worker) keyOf(text []byte) uint32 {
	if len(text) > 3 {
		offset := w.strings.AddBytes(text[:min(len(text), maxName)])
		if offset >= 1<<30 {
			w.units[0].Failf("over 1 GiB of names is not supported")
		}
		return keyLocal | offset
	}
	if len(text) == 0 {
		return 0
	}
	key := uint32(keyPacked)
	for i, b := range text {
		key |= uint32(b) << (8 * i)
	}
	return key
}

// inlineName reads the string at pos, in the entry that starts at start.
// Compilers write only the shortest names in line.
func (w *worker) inlineName(u *unit, start, pos int) (key uint32, next int) {
	text := u.Data[pos:]
	if len(text) >= 4 {
		word := binary.LittleEndian.Uint32(text)
		if n := bits.TrailingZeros32((word-0x01010101)&^word&0x80808080) / 8; n > 0 && n < 4 {
			return keyPacked | word&(1<<(8*n)-1), pos + n + 1
		}
	}
	n := bytes.IndexByte(text, 0)
	if n < 0 {
		u.failAt(start, "a string has no end")
	}
	return w.keyOf(text[:n]), pos + n + 1
}

func (w *worker) text(key uint32) []byte { return w.in.text(key, &w.strings, &w.unpacked) }

// text returns the string that a key names, which may be left in unpacked.
func (in *input) text(key uint32, local *flat.Strings, unpacked *[4]byte) []byte {
	switch {
	case key == 0:
		return nil
	case key&keyMask == keyLocal:
		return local.At(key &^ keyMask)
	case key&keyMask == keyPacked:
		binary.LittleEndian.PutUint32(unpacked[:], key)
		return unpacked[:(bits.Len32(key&^keyMask)+7)/8]
	}
	text, ok := cString(in.str[key-1:])
	if !ok {
		objfile.Fail(objfile.Damaged(".debug_str", uint64(key-1), "the string has no end"))
	}
	if len(text) > 256 {
		in.spend(len(text), ".debug_str", uint64(key-1))
	}
	return text
}

func (w *worker) name(e *entry, s slot) uint32 {
	switch value := e.value[s]; e.class[s] {
	case classAbsent:
		return 0
	case classString:
		return w.keyOf(e.bytes(s))
	case classStrOffset:
		return w.strKey(e.unit, e.pos, value)
	case classLaterStrOffset:
		return w.strKey(e.unit, e.pos, e.unit.header.str+value)
	case classSharedStrOffset:
		if !w.in.shares {
			e.failf("a name is in a shared file, but no section names one")
		}
		return w.strKey(e.unit, e.pos, w.in.sharedStr+value)
	case classStrIndex:
		return w.indexedKey(e.unit, e.pos, value)
	case classLineStrOffset:
		text, ok := cString(w.window(e.unit, objfile.DebugLineStr, value, maxName).Data)
		if !ok {
			objfile.Fail(objfile.Damaged(".debug_line_str", value, "the string has no end"))
		}
		w.in.spend(len(text), ".debug_line_str", value)
		return w.keyOf(text)
	}
	e.failf("a name is not a string")
	return 0
}

func (w *worker) strKey(u *unit, pos int, offset uint64) uint32 {
	if offset >= uint64(len(w.in.str)) {
		u.failAt(pos, "a name is at %#x in .debug_str, which ends at %#x", offset, len(w.in.str))
	}
	return uint32(offset) + 1
}

func (w *worker) indexedKey(u *unit, pos int, index uint64) uint32 {
	return w.strKey(u, pos, u.header.str+w.tableEntry(u, objfile.DebugStrOffsets, u.bases.StrOffsets, index, u.format.offsetSize))
}

// qualified returns the key of a name inside the scope that is being walked.
func (w *worker) qualified(key uint32) uint32 {
	if w.top.scope == 0 || key == 0 {
		return key
	}
	scope := w.text(w.top.scope)
	w.joined = append(append(w.joined[:0], scope[:min(len(scope), maxName/2)]...), scopeMark)
	w.joined = append(w.joined, w.text(key)...)
	w.reread += len(w.joined)
	w.settle(&w.entry)
	return w.keyOf(w.joined)
}

// window returns up to n bytes at an offset in a section that u's entries point into.
func (w *worker) window(u *unit, kind objfile.SectionKind, offset, n uint64) objfile.Cursor {
	if u.sections[kind] == nil {
		u.sections[kind] = u.header.Section(kind)
	}
	win := &w.windows[kind]
	if win.Section != u.sections[kind] {
		win.Reset(u.sections[kind])
	}
	data := objfile.Must(win.At(offset, max(min(n, win.Size-min(offset, win.Size)), 1), 16<<10))
	return objfile.Cursor{Data: data, BigEndian: w.in.file.BigEndian(), Section: win.Name, Origin: offset}
}

func (w *worker) tableEntry(u *unit, kind objfile.SectionKind, base, index uint64, width uint8) uint64 {
	c := w.window(u, kind, base+index*uint64(width), uint64(width))
	return c.Fixed(width)
}

// address returns an address attribute, or 0.
func (w *worker) address(e *entry, s slot) uint64 {
	if e.class[s] == classAddrIndex {
		return w.indexedAddress(e.unit, e.value[s])
	}
	return e.value[s]
}

func (w *worker) indexedAddress(u *unit, index uint64) uint64 {
	return w.tableEntry(u, objfile.DebugAddr, u.bases.Addr, index, u.format.addressSize)
}

package systrace

import (
	"bytes"
	"encoding/binary"
	"strconv"
)

// Bounds on what is copied for one argument. Probes keep to the same.
const (
	MostBytes   = 4096
	MostStrings = 64
	MostBuffers = 8
)

// A piece is bytes that a probe copied.
type piece struct {
	address uint64
	data    []byte
}

// memory is the parts of a process that are known. Earlier pieces come first.
type memory []piece

// at gives the first piece that starts at an address and has that many bytes.
func (m memory) at(address uint64, size int) (data []byte, ok bool) {
	for _, p := range m {
		if p.address == address && len(p.data) >= size {
			return p.data[:size], true
		}
	}
	return nil, size == 0 && address != 0
}

// string gives a C string, without its NUL. One that is not whole goes on past what was copied.
func (m memory) string(address uint64) (text []byte, whole, ok bool) {
	for _, p := range m {
		if p.address != address {
			continue
		}
		if before, _, ended := bytes.Cut(p.data, []byte{0}); ended {
			return before, true, true
		} else if len(p.data) >= MostBytes {
			return p.data, false, true
		}
	}
	return nil, false, false
}

// number reads an unsigned member of a struct.
func number(data []byte, offset, size int) uint64 {
	var word [8]byte
	copy(word[:], data[offset:offset+size])
	return binary.LittleEndian.Uint64(word[:])
}

func signed(data []byte, offset, size int) int64 {
	return int64(number(data, offset, size)) << (64 - 8*size) >> (64 - 8*size)
}

var escapes = [256]string{'"': `\"`, '\\': `\\`, '\t': `\t`, '\n': `\n`, '\v': `\v`, '\f': `\f`, '\r': `\r`}

// quote writes bytes as a C literal of printable ASCII.
func (w *writer) quote(data []byte, whole bool) {
	w.text(`"`)
	for i, b := range data {
		switch {
		case escapes[b] != "":
			w.text(escapes[b])
		case b >= ' ' && b <= '~':
			w.out = append(w.out, b)
		case i+1 < len(data) && data[i+1] >= '0' && data[i+1] <= '7':
			w.out = append(w.out, '\\', '0'+b>>6, '0'+b>>3&7, '0'+b&7)
		default:
			w.out = strconv.AppendUint(append(w.out, '\\'), uint64(b), 8)
		}
	}
	if w.text(`"`); !whole {
		w.text("...")
	}
}

func (w *writer) path(address uint64) {
	if text, whole, ok := w.memory.string(address); ok {
		w.quote(text, whole)
	} else {
		w.pointer(address)
	}
}

// buffer writes the first limit of size bytes.
func (w *writer) buffer(address, size uint64, limit int) {
	if data, ok := w.memory.at(address, int(min(size, uint64(limit)))); ok {
		w.quote(data, uint64(len(data)) == size)
	} else {
		w.pointer(address)
	}
}

// length is the number of elements in the argument that is being written.
func (w *writer) length() uint64 {
	if w.written {
		return min(uint64(w.result), w.args[w.index+1]) // a datagram may have been longer
	}
	return w.args[w.index+1]
}

// list writes the first most of count elements.
func (w *writer) list(address, count uint64, size, most int, show func(element []byte)) {
	shown := int(min(count, uint64(most)))
	data, ok := w.memory.at(address, shown*size)
	if !ok {
		w.pointer(address)
		return
	}
	w.text("[")
	for i := range shown {
		if i > 0 {
			w.text(", ")
		}
		show(data[i*size:][:size])
	}
	if uint64(shown) < count {
		w.text(", ...")
	}
	w.text("]")
}

// strings writes an argv, of which each pointer is a piece.
func (w *writer) strings(address uint64) {
	if _, ok := w.memory.at(address, w.word); !ok {
		w.pointer(address)
		return
	}
	w.text("[")
	for i := 0; ; i++ {
		data, ok := w.memory.at(address+uint64(i*w.word), w.word)
		if ok && number(data, 0, w.word) == 0 {
			break
		}
		if i > 0 {
			w.text(", ")
		}
		if !ok {
			w.text("...")
			break
		}
		w.path(number(data, 0, w.word))
	}
	w.text("]")
}

func (w *writer) vector(address, count uint64) {
	left := uint64(w.result)
	w.list(address, count, 2*w.word, MostBuffers, func(iovec []byte) {
		size := number(iovec, w.word, w.word)
		filled := size
		if w.written {
			filled = min(size, left)
			left -= filled
		}
		w.text("{iov_base=")
		w.buffer(number(iovec, 0, w.word), filled, w.limit)
		w.text(", iov_len=")
		w.uint(size)
		w.text("}")
	})
}

// Package inflate decompresses a zlib stream (RFC 1950 and 1951) that is wholly in memory.
//
// Distributions compress DWARF with zlib, and unpacking the C library's is most of what a
// typed uprobe waits for. The libraries read a byte at a time and write through a window.
// With both ends in memory, a word at a time is over twice as fast.
package inflate

import (
	"encoding/binary"
	"errors"
	"hash/adler32"
	"slices"
)

var (
	errTruncated = errors.New("the data is truncated")
	errInvalid   = errors.New("the data is not valid")
	errLong      = errors.New("more data than the header says")
)

// margin is room for the longest match, and for copying it by words.
const margin = 258 + 16

type decoder struct {
	src   []byte // with zeros after it, so that a word can be loaded anywhere
	in    int
	bits  uint64 // read from src, and not yet used
	count uint   // of those

	out        []byte
	start, pos int
	end        int // where the output must end

	literals, distances code
}

// Append appends to buf the size bytes that a stream holds. Memory follows what the stream
// really yields, not size. With an error, it returns what it has so far.
func Append(buf, stream []byte, size int) ([]byte, error) {
	const header, trailer, presetDictionary = 2, 4, 0x20
	if len(stream) < header+trailer {
		return buf, errTruncated
	}
	if stream[0]&0x8f != 8 || stream[1]&presetDictionary != 0 || binary.BigEndian.Uint16(stream)%31 != 0 {
		return buf, errInvalid
	}
	d := &decoder{src: slices.Concat(stream, make([]byte, 16)), in: header, out: buf, start: len(buf), pos: len(buf), end: len(buf) + size}
	err := d.blocks()
	d.alignToByte()
	switch {
	case err != nil:
	case d.pos > d.end:
		err = errLong
	case d.pos < d.end || d.in+trailer > len(stream):
		err = errTruncated
	case adler32.Checksum(d.out[d.start:d.pos]) != binary.BigEndian.Uint32(stream[d.in:]):
		err = errors.New("the checksum is wrong")
	}
	return d.out[:d.pos], err
}

func (d *decoder) blocks() (err error) {
	const stored, fixed, dynamic = 0, 1, 2
	for last := false; !last && err == nil; {
		if !d.refill() {
			return errTruncated
		}
		last = d.take(1) == 1
		switch kind := d.take(2); kind {
		case stored:
			err = d.copyStored()
		case fixed:
			d.useFixedCodes()
			err = d.symbols()
		case dynamic:
			if err = d.readCodes(); err == nil {
				err = d.symbols()
			}
		default:
			err = errInvalid
		}
	}
	return err
}

// refill leaves at least 56 bits, unless the input is used up.
func (d *decoder) refill() bool {
	if d.in+8 > len(d.src) {
		return false
	}
	d.bits |= binary.LittleEndian.Uint64(d.src[d.in:]) << d.count
	d.in, d.count = d.in+int(63-d.count)>>3, d.count|56
	return true
}

func (d *decoder) take(n uint) int {
	value := d.bits & (1<<n - 1)
	d.bits, d.count = d.bits>>n, d.count-n
	return int(value)
}

func (d *decoder) alignToByte() { d.in, d.bits, d.count = d.in-int(d.count/8), 0, 0 }

// makeRoom leaves space for n more bytes and the margin.
func (d *decoder) makeRoom(n int) error {
	if d.pos+n > d.end {
		return errLong
	}
	if d.pos+n+margin > len(d.out) {
		ahead := min(d.end-d.pos, max(n, d.pos-d.start, 16*len(d.src)))
		if need := d.pos + ahead + margin; need > cap(d.out) {
			d.out = append(make([]byte, 0, need), d.out[:d.pos]...)
		}
		d.out = d.out[:min(cap(d.out), d.end+margin)]
	}
	return nil
}

func (d *decoder) copyStored() error {
	d.take(d.count % 8)
	n, complement := d.take(16), d.take(16)
	if d.alignToByte(); n != complement^0xffff {
		return errInvalid
	} else if d.in+n > len(d.src) {
		return errTruncated
	}
	if err := d.makeRoom(n); err != nil {
		return err
	}
	d.pos += copy(d.out[d.pos:], d.src[d.in:d.in+n])
	d.in += n
	return nil
}

// symbols decodes a block of literals and matches.
func (d *decoder) symbols() error {
	for {
		if err := d.makeRoom(0); err != nil {
			return err
		}
		if d.in+8 > len(d.src) {
			return errTruncated
		}
		if ended, err := d.run(); ended || err != nil {
			return err
		}
	}
}

// run decodes until the block ends, or the input or the room does. All the time goes here,
// so it keeps the state in variables and refills by hand.
func (d *decoder) run() (ended bool, err error) {
	le := binary.LittleEndian
	src, in, bits, count, out, pos := d.src, d.in, d.bits, d.count, d.out, d.pos
	for in+8 <= len(src) && pos+margin <= len(out) {
		bits |= le.Uint64(src[in:]) << (count & 63)
		in, count = in+int(63-count)>>3, count|56
		s := d.literals.quick[bits&quickMask]
		if s&literal != 0 {
			for range 4 {
				out[pos] = byte(s.base())
				pos, bits, count = pos+1, bits>>s.width(), count-s.width()
				if s = d.literals.quick[bits&quickMask]; s&literal == 0 {
					break
				}
			}
			continue
		}
		if s == 0 {
			s = d.literals.slow(bits)
		}
		bits, count = bits>>s.width(), count-s.width()
		if s&match == 0 {
			if s&literal != 0 {
				out[pos] = byte(s.base())
				pos++
				continue
			}
			if ended = true; s&endOfBlock == 0 {
				err = errInvalid
			}
			break
		}
		length := s.base() + int(bits&(1<<s.extra()-1))
		bits, count = bits>>s.extra(), count-s.extra()

		if s = d.distances.quick[bits&quickMask]; s == 0 {
			s = d.distances.slow(bits)
		}
		bits >>= s.width()
		from := pos - s.base() - int(bits&(1<<s.extra()-1))
		bits, count = bits>>s.extra(), count-s.width()-s.extra()
		if s&match == 0 || from < d.start {
			err = errInvalid
			break
		}
		switch {
		case pos-from >= 16:
			for i := 0; i < length; i += 16 {
				*(*[16]byte)(out[pos+i:]) = *(*[16]byte)(out[from+i:])
			}
		case pos-from >= 8:
			for i := 0; i < length; i += 8 {
				le.PutUint64(out[pos+i:], le.Uint64(out[from+i:]))
			}
		default:
			for i := range length {
				out[pos+i] = out[from+i]
			}
		}
		pos += length
	}
	d.in, d.bits, d.count, d.pos = in, bits, count, pos
	return ended, err
}

package flow

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/go-delve/delve/pkg/dwarf/frame"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/hook"
)

type arm64 struct{}

func (arm64) isEntryFrame(base frame.DWRule) bool {
	const sp = 31
	return base.Rule == frame.RuleCFA && base.Reg == sp && base.Offset == 0
}

// field returns a signed field of an instruction.
func field(word uint32, low, bits int) uint64 {
	return uint64(int64(int32(word<<(32-low-bits)) >> (32 - bits)))
}

func arm64Register(word uint32, low int) int64 {
	offset, _ := hook.ARM64.Register(uint64(word >> low & 31))
	return offset
}

// pageOffset is the operand of adr and adrp.
func pageOffset(word uint32) uint64 { return field(word, 5, 19)<<2 | uint64(word>>29&3) }

func (arm64) decode(code []byte, address uint64) (instruction, bool) {
	if len(code) < 4 {
		return instruction{}, false
	}
	word := binary.LittleEndian.Uint32(code)
	i := instruction{address: address, size: 4, condition: always}
	// The second bit of a test's opcode says that it jumps on a nonzero value.
	onRegister := Condition{Register: arm64Register(word, 0), Taken: 1 << (word >> 24 & 1)}
	switch {
	case word&0xfffffc1f == 0xd65f0000, word&0xfffffbff == 0xd65f0bff: // ret, retaa and retab
		i.kind = returns
	case word&0xfffffc1f == 0xd61f0000: // br
		i.kind, i.computed.Terms[0] = jumpsComputed, hook.Term{Register: arm64Register(word, 5), Scale: 1}
	case word&0xfc000000 == 0x94000000, word&0xfffffc1f == 0xd63f0000: // bl and blr
		i.kind = calls
	case word&0xfc000000 == 0x14000000: // b
		i.kind, i.target = jumps, address+field(word, 0, 26)*4
	case word&0xff000000 == 0x54000000: // b.cond
		i.kind, i.target, i.condition = jumps, address+field(word, 5, 19)*4, arm64Condition(word&15)
	case word&0x7e000000 == 0x34000000: // cbz and cbnz
		onRegister.Masks[0] = math.MaxUint64 >> (32 * (1 - word>>31))
		i.kind, i.target, i.condition = jumps, address+field(word, 5, 19)*4, onRegister
	case word&0x7e000000 == 0x36000000: // tbz and tbnz
		onRegister.Masks[0] = 1 << (word>>31<<5 | word>>19&31)
		i.kind, i.target, i.condition = jumps, address+field(word, 5, 14)*4, onRegister
	case word&0xffe0001f == 0xd4200000, word>>16 == 0: // brk and udf
		i.kind = stops
	case word == 0xd503201f:
		i.kind = pads
	case word&0x3b000000 == 0x18000000: // a load of a literal
		i.reads = address + field(word, 5, 19)*4
	case word&0x9f000000 == 0x10000000: // adr
		i.names = address + pageOffset(word)
	case word&0x3f000000 == 0x08000000: // exclusive loads and stores
		i.unprobeable, i.exclusive = true, true
	case word&0xff000000 == 0xd4000000, word&0xfff00000 == 0xd5100000: // svc and msr
		i.unprobeable = true
	}
	return i, true
}

func arm64Words(word uint32, low int) assemble.Words {
	return assemble.WordAt(arm64Register(word, low))
}

func (arm64) operation(code []byte) uint32 { return binary.LittleEndian.Uint32(code) >> 22 }

func (arm64) result() assemble.Words { return arm64Words(0, 0) }

// effect knows as much as following a resolver takes. It calls nothing harmless, so probes stay at a function's entry.
func (arm64) effect(code []byte, address uint64) effect {
	word := binary.LittleEndian.Uint32(code)
	e := effect{changes: arm64Words(word, 0)}
	base, other := arm64Words(word, 5), arm64Words(word, 16)
	switch {
	case word&0x9f000000 == 0x90000000: // adrp
		e.copies = &copying{plus: address&^0xfff + pageOffset(word)<<12}
	case word&0x9f000000 == 0x10000000: // adr
		e.copies = &copying{plus: address + pageOffset(word)}
	case word&0xffc00000 == 0x91000000: // add
		e.copies = &copying{from: []assemble.Words{base}, plus: uint64(word >> 10 & 0xfff)}
	case word&0xffc00000 == 0xf9400000: // ldr
		e.copies = &copying{from: []assemble.Words{base}, plus: uint64(word>>10&0xfff) * 8, indirect: true}
	case word&0xffe0ffe0 == 0xaa0003e0: // mov
		e.copies = &copying{from: []assemble.Words{other}}
	case word&0xffe00c00 == 0x9a800000: // csel
		e.copies = &copying{from: []assemble.Words{base, other}}
	case word&0x3fe00000 == 0x3a400000: // ccmp and ccmn
		e.changes = 0
	case word&0x3b000000 == 0x39000000: // a load or a store at an unsigned offset
		e.stores = true
	case word&0x0a000000 == 0x08000000: // other loads and stores
		e.changes, e.stores = e.changes|base|arm64Words(word, 10), true
	case word&0x1c000000 == 0x14000000 && word&0xffc00000 != 0xd5000000: // calls and exceptions
		return anyEffect
	}
	return e
}

// arm64Condition has truth tables by an index whose bits are the flags V, C, Z and N.
func arm64Condition(code uint32) Condition {
	const v, c, z, n = 0xaaaa, 0xcccc, 0xf0f0, 0xff00
	tables := []uint32{z, c, n, v, c &^ z, 0xffff &^ (n ^ v), 0xffff &^ (n ^ v | z)}
	if int(code/2) == len(tables) {
		return always
	}
	taken := tables[code/2]
	if code%2 == 1 {
		taken = ^taken
	}
	return Condition{Register: hook.ARM64.Flags(), Masks: [5]uint64{1 << 28, 1 << 29, 1 << 30, 1 << 31}, Taken: taken}
}

func (arm64) stubSlot(code []byte, address uint64) (uint64, bool) {
	var page uint64
	for bytes := range slices.Chunk(code[:len(code)&^3], 4) {
		switch word := binary.LittleEndian.Uint32(bytes); {
		case word&0x9f000000 == 0x90000000: // adrp
			page = address&^0xfff + pageOffset(word)<<12
		case word&0xffc00000 == 0xf9400000 && page != 0: // ldr
			return page + uint64(word>>10&0xfff)*8, true
		}
		address += 4
	}
	return 0, false
}

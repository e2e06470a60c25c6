package assemble

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"golang.org/x/sys/cpu"

	"github.com/bpfsh/bpfsh/internal/source"
)

// Encode returns the program as the loader takes it, with func and line info.
// It asks each map for its handle, and has resolve complete each instruction with a Kfunc or a Symbol.
func (p *Program) Encode(resolve func(ins *Instruction, raw *asm.Instruction) error) (asm.Instructions, error) {
	lines, err := p.lineInfo()
	if err != nil {
		return nil, fmt.Errorf("line info: %w", err)
	}
	code := make(asm.Instructions, len(p.Code))
	for i := range p.Code {
		ins := &p.Code[i]
		if code[i], err = ins.bind(resolve); err != nil {
			return nil, blame(ins.At, "%w", err)
		}
		if ins.Begins != nil {
			code[i] = btf.WithFuncMetadata(code[i], ins.Begins)
		}
	}
	for _, line := range lines {
		code[line.Offset] = code[line.Offset].WithSource(line.Line)
	}
	return code, nil
}

// Immediate is the instruction's constant field as it is encoded: 64 bits in a
// wide load, and otherwise 32 with their sign. A map or a kfunc has 0 until it is loaded.
func (ins *Instruction) Immediate() int64 {
	raw := ins.encodable()
	if raw.OpCode.IsDWordLoad() {
		return raw.Constant
	}
	return int64(int32(raw.Constant))
}

// Bytes encodes the instruction in this machine's byte order. A label has none.
func (ins *Instruction) Bytes() ([]byte, error) {
	var out bytes.Buffer
	if ins.IsLabel() {
		return nil, nil
	}
	if _, err := ins.encodable().Marshal(&out, byteOrder()); err != nil {
		return nil, err
	}
	if ins.isMoveWith(spaceCastOffset) || ins.isMoveWith(perCPUOffset) { // the library clears the offset
		byteOrder().PutUint16(out.Bytes()[2:], uint16(ins.Raw.Offset))
	}
	return out.Bytes(), nil
}

// byteOrder is binary.NativeEndian under the name by which the library knows it.
func byteOrder() binary.ByteOrder {
	if cpu.IsBigEndian {
		return binary.BigEndian
	}
	return binary.LittleEndian
}

func (ins *Instruction) encodable() asm.Instruction {
	raw := ins.Raw
	if raw.IsKfuncCall() {
		raw.Constant = 0
	}
	if raw.Reference() != "" {
		raw = raw.WithReference("") // or the encoder would resolve it again
	}
	if op := raw.OpCode.AtomicOp(); op != asm.InvalidAtomic {
		raw.Constant = int64(op >> 8) // or every atomic would encode as an add
	}
	return raw
}

func (ins *Instruction) bind(resolve func(*Instruction, *asm.Instruction) error) (asm.Instruction, error) {
	raw := ins.encodable()
	switch _, unloadable := ins.unloadable(); {
	case unloadable != nil:
		return raw, unloadable
	case ins.Map != nil:
		handle, err := ins.Map.Handle()
		if err != nil {
			return raw, err
		}
		err = raw.AssociateMap(handle)
		return raw, err
	case ins.Kfunc != "", ins.Symbol != nil:
		err := resolve(ins, &raw)
		return raw, err
	}
	return raw, nil
}

// A line info record holds the line and the column in one word.
const (
	columnBits = 10
	// MaxColumn and MaxLine are the largest that the kernel can hold.
	MaxColumn = 1<<columnBits - 1
	MaxLine   = 1<<(32-columnBits) - 1
)

// Position is that word.
func Position(at source.Location) uint32 {
	return uint32(min(max(at.Line, 0), MaxLine)<<columnBits | min(max(at.Column, 0), MaxColumn))
}

// lineInfo returns a record wherever the line changes, with an index into Code
// as its offset. A btf.Line can only be made by parsing, so it goes through
// the wire format.
func (p *Program) lineInfo() (btf.LineOffsets, error) {
	const headerSize, recordSize = 24, 16
	order := binary.NativeEndian
	table, offsets := []byte{0}, map[string]uint32{"": 0}
	intern := func(text string) uint32 {
		if _, ok := offsets[text]; !ok {
			offsets[text] = uint32(len(table))
			table = append(append(table, strings.ReplaceAll(text, "\x00", " ")...), 0)
		}
		return offsets[text]
	}
	var records []byte
	var last source.Location
	for i := range p.Code {
		at := p.Code[i].At
		if at == last && p.Code[i].Begins == nil {
			continue
		}
		last = at
		for _, word := range []uint32{uint32(i), intern(at.File), intern(at.Text), Position(at)} {
			records = order.AppendUint32(records, word)
		}
	}

	const magic, version = 0xeb9f, 1
	blob := append(order.AppendUint16(nil, magic), version, 0)
	for _, word := range []uint32{headerSize, 0, 0, 0, uint32(len(table))} {
		blob = order.AppendUint32(blob, word)
	}
	spec, err := btf.LoadSpecFromReader(bytes.NewReader(append(blob, table...)))
	if err != nil {
		return nil, err
	}
	return btf.LoadLineInfos(bytes.NewReader(records), order, uint32(len(records)/recordSize), spec)
}

package pointerlib

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/btf/foreign"
	"github.com/bpfsh/bpfsh/internal/kernel/kmem"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/codec"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

// Place is typed memory of the kernel's. Nothing is kept of it: each use reads it again.
type Place struct {
	State   *script.State
	Address uint64
	BTF     btf.Type
	// shift and bits are those of a bitfield.
	shift, bits uint
}

// longestString bounds a string that is read without a length.
const longestString = 1 << 20

func (p Place) reader() *kmem.Reader { return tracer.KernelMemory(p.State) }

func (p Place) at(address uint64, typ btf.Type) Place {
	return Place{State: p.State, Address: address, BTF: typ}
}

// Load gives what a probe would: a number, a string, a pointer, or a struct or array in place.
func (p Place) Load() (starlark.Value, error) {
	if err := foreign.CheckNative(p.BTF); err != nil {
		return nil, err
	}
	switch typ := btf.UnderlyingType(p.BTF).(type) {
	case *btf.Struct, *btf.Union:
		return &structure{p}, nil
	case *btf.Array:
		if codec.IsChar(typ.Type) && typ.Nelems > 1 {
			return p.ReadString(int(typ.Nelems))
		}
		return &array{p, typ}, nil
	case *btf.Pointer:
		address, err := p.reader().Number(p.Address, 8)
		return &pointer{p.at(address, typ.Target)}, err
	}
	plan, err := tracer.Codec(p.State, p.BTF)
	if err != nil {
		return nil, err
	}
	var data []byte
	if p.bits > 0 {
		data, err = p.bitfield()
	} else {
		data, err = p.reader().Read(p.Address, plan.Size())
	}
	if err != nil {
		return nil, err
	}
	return plan.Decode(data)
}

// bitfield reads a bitfield, and extends it to fill any int.
func (p Place) bitfield() ([]byte, error) {
	if p.shift+p.bits > 64 {
		return nil, errors.New("cannot read a bitfield that is spread over more than 8 bytes")
	}
	word, err := p.reader().Number(p.Address, int(p.shift+p.bits+7)/8)
	top := word << (64 - p.shift - p.bits)
	low, high := top>>(64-p.bits), uint64(0)
	if isSigned(p.BTF) {
		low, high = uint64(int64(top)>>(64-p.bits)), uint64(int64(top)>>63)
	}
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, low), high), err
}

func isSigned(t btf.Type) bool {
	switch t := btf.UnderlyingType(t).(type) {
	case *btf.Int:
		return t.Encoding&btf.Signed != 0
	case *btf.Enum:
		return t.Signed
	}
	return false
}

// defined is p with the definition of a struct that is only declared.
func (p Place) defined() (Place, error) {
	switch declared := btf.UnderlyingType(p.BTF).(type) {
	case *btf.Void:
		return p, errors.New("a void pointer leads to nothing with a type; give it one with cast(pointer, btf.pointer(type))")
	case *btf.Fwd:
		typ, err := tracer.KernelTypes(p.State).Lookup(fmt.Sprintf("%s %s", declared.Kind, declared.Name))
		if _, stillDeclared := typ.(*btf.Fwd); err != nil || stillDeclared {
			return p, fmt.Errorf("%s is declared but not defined; cast() the pointer to a type that is", btfbuilder.Name(declared))
		}
		p.BTF = typ
	}
	return p, nil
}

func (p Place) part(m btf.Member) Place {
	return Place{p.State, p.Address + uint64(m.Offset/8), m.Type, uint(m.Offset % 8), uint(m.BitfieldSize)}
}

// members are those of a struct or union, and none for another type.
func (p Place) members() []btf.Member {
	p, _ = p.defined()
	members, _ := btfbuilder.Members(p.BTF)
	return members
}

func (p Place) memberNames() (names []string) {
	for _, m := range p.members() {
		names = append(names, m.Name)
	}
	return names
}

// member reads a member by its name.
func (p Place) member(name string) (starlark.Value, error) {
	p, err := p.defined()
	if err != nil {
		return nil, err
	}
	m, err := btfbuilder.Member(p.BTF, name)
	if err != nil {
		return nil, err
	}
	value, err := p.part(m).Load()
	if err != nil {
		return nil, fmt.Errorf("%s of %s: %w", name, btfbuilder.Name(p.BTF), err)
	}
	return value, nil
}

// element reads the i'th of the values that start at p.
func (p Place) element(i int64) (starlark.Value, error) {
	p, err := p.defined()
	if err != nil {
		return nil, err
	}
	size, err := btfbuilder.Sizeof(p.BTF)
	if err != nil {
		return nil, err
	}
	return p.at(p.Address+uint64(i*int64(size)), p.BTF).Load()
}

// ReadString implements script.Region.
func (p Place) ReadString(limit int) (starlark.Value, error) {
	if limit != script.WholeRegion {
		text, err := p.reader().String(p.Address, min(limit, longestString))
		return starlark.String(text), err
	}
	text, err := p.reader().String(p.Address, longestString)
	if len(text) == longestString {
		err = fmt.Errorf("the string does not end within %d bytes", longestString)
	}
	return starlark.String(text), err
}

// ReadBytes implements script.Region.
func (p Place) ReadBytes(n int) (starlark.Value, error) {
	if n == script.WholeRegion {
		if n, _ = btfbuilder.Sizeof(p.BTF); n == 0 {
			return nil, errors.New("needs to know how many to read: bytes(pointer, n)")
		}
	}
	data, err := p.reader().Read(p.Address, n)
	return starlark.Bytes(data), err
}

// isByte reports whether t is a char of any sign.
func isByte(t btf.Type) bool {
	i, ok := btf.As[*btf.Int](t)
	return ok && i.Size == 1 && i.Encoding&btf.Bool == 0
}

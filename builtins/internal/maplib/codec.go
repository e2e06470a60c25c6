package maplib

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/builtins/internal/cgrouplib"
	"github.com/bpfsh/bpfsh/builtins/internal/entrylist"
	"github.com/bpfsh/bpfsh/builtins/internal/perflib"
	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/codec"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

// inferredStringSize is the room for a string whose type was left out, NUL included.
const inferredStringSize = 64

// inferMapType picks the type for what a script writes to a map that has none.
func inferMapType(value starlark.Value) (btf.Type, error) {
	switch value := value.(type) {
	case starlark.Bool:
		return btfbuilder.Bool, nil
	case starlark.Int:
		if _, fits := value.Int64(); !fits && value.Sign() > 0 {
			return btfbuilder.U64, nil
		}
		return btfbuilder.S64, nil
	case starlark.String:
		return btfbuilder.String(inferredStringSize), nil
	case starlark.Tuple:
		fields := make([]btfbuilder.Field, len(value))
		for i, element := range value {
			t, err := inferMapType(element)
			if err != nil {
				return nil, err
			}
			fields[i] = btfbuilder.Field{Name: fmt.Sprintf("_%d", i), Type: t}
		}
		return btfbuilder.Struct(codec.TupleName, fields...)
	}
	return nil, fmt.Errorf("only an int, a bool, a string or a tuple of them implies a type, and this is a %s", value.Type())
}

// plan readies the codecs. It reports false while the map has no kernel object.
func (v *mapValue) plan() (ready bool, err error) {
	switch {
	case v.m.Closed():
		return false, bpfmap.ErrClosed
	case !v.m.Defined() || v.values != nil:
		return v.values != nil, nil
	case bpfmap.IsVoid(v.m.Value()):
		return false, fmt.Errorf("a %s map has no entries to read or write; for events use maps.stream", bpfmap.KindName(v.m.Type()))
	case !bpfmap.IsVoid(v.m.Key()):
		if v.keys, err = tracer.KeyCodecSince(v.state, v.m.Key(), v.madeAt); err != nil {
			return false, err
		}
	}
	v.values, err = tracer.CodecSince(v.state, v.m.Value(), v.madeAt)
	return err == nil, err
}

// define gives the map the types of its first entry, where it has none.
func (v *mapValue) define(key, value starlark.Value) (err error) {
	keyType, valueType := v.m.Key(), v.m.Value()
	if keyType == nil {
		if keyType, err = inferMapType(key); err != nil {
			return fmt.Errorf("make the map with key=: %w", err)
		}
	}
	if list, ok := value.(*starlark.List); ok && v.m.PerCPU() && list.Len() > 0 {
		value = list.Index(0)
	}
	if valueType == nil {
		if valueType, err = inferMapType(value); err != nil {
			return fmt.Errorf("make the map with value=: %w", err)
		}
	}
	if err = v.m.Define(keyType, valueType); err == nil {
		_, err = v.plan()
	}
	return err
}

func (v *mapValue) encodeEntry(key, value starlark.Value) (rawKey, rawValue []byte, err error) {
	if slot, isInt := key.(starlark.Int); isInt && v.m.Indexed() {
		if err := v.checkSlot(slot); err != nil {
			return nil, nil, err
		}
	}
	if err := v.define(key, value); err != nil {
		return nil, nil, err
	}
	if rawKey, err = entrylist.EncodeKey(v.keys, key); err != nil {
		return nil, nil, err
	}
	if fd, holds, err := v.descriptor(rawKey, value); holds {
		if err == nil {
			v.Hold(string(rawKey), value)
		}
		return rawKey, bpfmap.Slot(fd), err
	}
	rawValue, err = v.encode(value)
	return rawKey, rawValue, err
}

// descriptor returns what stands for value in a map that holds kernel objects.
func (v *mapValue) descriptor(key []byte, value starlark.Value) (fd uint32, holdsObjects bool, err error) {
	var want string
	switch v.m.Type() {
	case ebpf.ProgramArray:
		want = "program"
		if program, ok := value.(interface{ Descriptor() (*ebpf.Program, error) }); ok {
			return descriptorOf(program.Descriptor())
		}
	case ebpf.ArrayOfMaps, ebpf.HashOfMaps:
		want = "map"
		if inner, ok := value.(interface{ Handle() (*ebpf.Map, error) }); ok {
			return descriptorOf(inner.Handle())
		}
	case ebpf.PerfEventArray:
		want = "counter from perf.open"
		if counter, ok := value.(*perflib.Counter); ok {
			fd, err := counter.Counter.Descriptor(int(binary.NativeEndian.Uint32(key)))
			return fd, true, err
		}
	case ebpf.CGroupArray:
		var group cgrouplib.Arg
		if err := group.Unpack(value); err != nil {
			return 0, true, err
		}
		file, err := group.File()
		if err == nil {
			script.OwnWhileHeld(v.state, file, v)
			fd = uint32(file.Fd())
		}
		return fd, true, err
	default:
		return 0, false, nil
	}
	return 0, true, fmt.Errorf("bad value: got %s, want a %s", value.Type(), want)
}

func descriptorOf[T interface{ FD() int }](object T, err error) (uint32, bool, error) {
	if err != nil {
		return 0, true, err
	}
	return uint32(object.FD()), true, nil
}

// encode takes one value for every CPU or, failing that, a list with one for each.
func (v *mapValue) encode(value starlark.Value) ([]byte, error) {
	one := make([]byte, v.m.Stride())
	err := v.values.Encode(value, one)
	if err == nil {
		return slices.Repeat(one, v.m.CPUs()), nil
	}
	var list starlark.Indexable
	switch value := value.(type) {
	case *starlark.List:
		list = value
	case starlark.Tuple:
		list = value
	}
	if list == nil || !v.m.PerCPU() {
		return nil, fmt.Errorf("bad value: %w", err)
	}
	if list.Len() != v.m.CPUs() {
		return nil, fmt.Errorf("bad value: got %d elements, want one for each of the %d possible CPUs, or one value for all (%w)", list.Len(), v.m.CPUs(), err)
	}
	data := make([]byte, v.m.EntrySize())
	for cpu := range list.Len() {
		if err := v.values.Encode(list.Index(cpu), data[cpu*len(one):]); err != nil {
			return nil, fmt.Errorf("bad value for CPU %d: %w", cpu, err)
		}
	}
	return data, nil
}

func (v *mapValue) decode(data []byte) (_ starlark.Value, err error) {
	if !v.m.PerCPU() {
		return v.values.Decode(data)
	}
	each, stride := make([]starlark.Value, v.m.CPUs()), v.m.Stride()
	for cpu := range each {
		if each[cpu], err = v.values.Decode(data[cpu*stride:]); err != nil {
			return nil, err
		}
	}
	// Frozen, so that m[k][cpu] = v fails rather than change only a copy.
	list := starlark.NewList(each)
	list.Freeze()
	return list, nil
}

func (v *mapValue) total(data []byte) (starlark.Value, error) {
	return v.values.Sum(slices.Collect(slices.Chunk(data, v.m.Stride())))
}

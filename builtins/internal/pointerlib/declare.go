// Package pointerlib gives the script typed pointers into the kernel, which work as
// those of a probe do, and declares cast, address_of and container_of.
package pointerlib

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/builtins/internal/btflib"
	"github.com/bpfsh/bpfsh/builtins/internal/unpack"
	"github.com/bpfsh/bpfsh/internal/btf/foreign"
	"github.com/bpfsh/bpfsh/internal/btf/member"
	"github.com/bpfsh/bpfsh/internal/compile"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

// Declare adds this package's names to the library.
func Declare(globals *api.Module) {
	globals.Func(api.Doc{
		Signature: "cast(value, type)",
		Text: "Converts an int or a pointer as C does. A struct or array in memory gives its address, and in the script a pointer leads " +
			"into the kernel. Bytes, such as those of `bytes(pointer, n)`, and a probe's `bpf.buffer` are read as the type.",
		Example: "print(cast(-1, btf.u16))\n" + compile.PrintedByProbe("ctx.arg0, cast(ctx.arg0, btf.s32)"),
	}, cast)
	globals.Func(api.Doc{
		Signature: "address_of(x, member=None)",
		Text: "The address in a pointer, or that of a struct or array in memory, as an int. " +
			"With a member, or a path such as \"a.b[2]\", it is a typed pointer to that member.",
		Example: `node = cast(0x1000, btf.pointer(btf.kernel["struct list_head"]))
print(hex(address_of(node, "prev")))`,
	}, addressOf)
	globals.Func(api.Doc{
		Signature: "container_of(pointer, type, member)",
		Text:      "A pointer to the `type` of which `pointer` leads to `member`. NULL stays NULL.",
		Example: `TASK = btf.kernel["struct task_struct"]
print(hex(container_of(0x10000, TASK, "tasks")))
` + compile.PrintedByProbe(`container_of(current.task.tasks, TASK, "tasks").comm`),
	}, containerOf)
}

// addressArg takes a pointer, a struct or array in memory, or an int, which has no type.
type addressArg struct{ Place }

func (a *addressArg) Unpack(value starlark.Value) error {
	if place, ok := PlaceOf(value); ok {
		a.Place = place
		return nil
	}
	number, ok := value.(starlark.Int)
	if !ok {
		return fmt.Errorf("got %s, want a pointer, an int, or a struct in the kernel's memory", value.Type())
	}
	word, err := unpack.MachineWord(number)
	a.Address = uint64(word)
	return err
}

func cast(call *api.Call) (starlark.Value, error) {
	var value starlark.Value
	var typ btflib.DataTypeArg
	if err := call.Unpack(&value, &typ); err != nil {
		return nil, err
	}
	var from addressArg
	data, isBytes := value.(starlark.Bytes)
	if truth, ok := value.(starlark.Bool); ok && bool(truth) {
		from.Address = 1
	} else if number, isInt := value.(starlark.Int); isInt {
		from.Address, _ = number.And(starlark.MakeUint64(1<<64 - 1)).Uint64()
	} else if !ok && !isBytes {
		if err := from.Unpack(value); err != nil {
			return nil, err
		}
	}
	if !isBytes {
		switch to := btf.UnderlyingType(typ.Type).(type) {
		case *btf.Pointer:
			return &pointer{Place{State: call.State, Address: from.Address, BTF: to.Target}}, nil
		case *btf.Int:
			if to.Encoding&btf.Bool != 0 {
				return starlark.Bool(from.Address != 0), nil
			}
		case *btf.Enum:
		default:
			return nil, fmt.Errorf("%s cannot be cast to %s; for an address, cast to btf.pointer(type)", value.Type(), btfbuilder.Name(typ.Type))
		}
		if err := foreign.CheckNative(typ.Type); err != nil {
			return nil, err
		}
		data = starlark.Bytes(binary.LittleEndian.AppendUint64(nil, from.Address))
	}
	plan, err := tracer.Codec(call.State, typ.Type)
	if err != nil {
		return nil, err
	}
	return plan.Decode([]byte(data))
}

func addressOf(call *api.Call) (starlark.Value, error) {
	var x addressArg
	var path starlark.Value
	if err := call.Unpack(&x, &path); err != nil {
		return nil, err
	}
	if path == nil {
		return starlark.MakeUint64(x.Address), nil
	}
	name, ok := path.(starlark.String)
	if !ok {
		return nil, fmt.Errorf("for parameter member: got %s, want string", path.Type())
	} else if x.BTF == nil {
		return nil, errors.New("an int has no members; give it a type with cast(x, btf.pointer(type))")
	}
	whole, err := x.defined()
	if err != nil {
		return nil, err
	}
	offset, typ, err := member.Offset(whole.BTF, string(name))
	return &pointer{whole.at(whole.Address+offset, typ)}, err
}

func containerOf(call *api.Call) (starlark.Value, error) {
	var x addressArg
	var typ btflib.DataTypeArg
	var path string
	if err := call.Unpack(&x, &typ, &path); err != nil {
		return nil, err
	}
	offset, err := member.Within(typ.Type, path, x.BTF)
	if x.Address != 0 {
		x.Address -= offset
	}
	return &pointer{Place{State: call.State, Address: x.Address, BTF: typ.Type}}, err
}

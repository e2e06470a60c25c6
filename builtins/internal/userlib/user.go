// Package userlib declares the user module.
package userlib

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/btflib"
	"github.com/bpfsh/bpfsh/builtins/internal/unpack"
	"github.com/bpfsh/bpfsh/internal/compile"
	"github.com/bpfsh/bpfsh/internal/kernel/locate"
	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
	"github.com/bpfsh/bpfsh/internal/kernel/procmaps"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/script/api"
	"github.com/bpfsh/bpfsh/internal/tracer"
)

const varExample = `child = spawn(["env", "-i", "true"])
index = user.var("libc", "optind", btf.s32)
attach("uprobe:libc:execvp", lambda ctx: print("env read", index.value, "arguments"), pid = child.pid)
child.wait()`

const ownExample = `cpus = user.var("/proc/%d/exe" % os.pid, "runtime.gomaxprocs", btf.s32, pid = os.pid)
`

var module = api.NewModule(api.Doc{
	Signature: "user",
	Text:      "The memory and the symbols of user programs.",
	Example:   varExample,
})

var varClass = api.NewClass[*variable](api.Doc{
	Signature: "user_var",
	Text:      "A global variable of a program or a library.",
	Example:   varExample,
})

// Declare adds this package's names and classes to the library.
func Declare(globals *api.Module) {
	globals.Add(module)
	module.Func(api.Doc{
		Signature: "var(binary, name, type=None, pid=None)",
		Pure:      true,
		Text: "A global variable of a program or a library, with the type that its DWARF gives unless `type` is given. " +
			"A probe reads that of the current process, and the script that of `pid`.",
		Example: varExample,
	}, newVariable)
	module.Func(api.Doc{
		Signature: "read(address, type, pid)",
		Text:      "The value at an address in a process, for the script. A probe follows pointers itself.",
		Example:   ownExample + "print(user.read(cpus.address, btf.s32, os.pid))",
	}, read)
	module.Func(api.Doc{
		Signature: "symbol(address, pid=None)",
		Text: "The name of the function or variable that an address of a process is in, or None. The process may have ended. " +
			"Without `pid` it is the current one: in a probe, which can only print the name, the one that the probe runs in.",
		Example: ownExample + "print(user.symbol(cpus.address))",
	}, symbol)
	varClass.Attr(api.Doc{
		Signature: "value",
		Text:      "The value now.",
		Example:   ownExample + "print(cpus.value)",
	}, (*variable).Plain)
	varClass.Attr(api.Doc{
		Signature: "address",
		Text:      "Where it is in the process. In a probe it is a typed pointer.",
		Example:   ownExample + "print(hex(cpus.address))",
	}, func(v *variable) (starlark.Value, error) {
		address, err := v.address()
		return starlark.MakeUint64(address), err
	})
}

type variable struct {
	api.Object
	*compile.UserVariable
	name    string
	process *pidns.Process
	state   *script.State
}

func newVariable(call *api.Call) (_ starlark.Value, err error) {
	var binary, name string
	var typ btflib.DataTypeArg
	var process unpack.Process
	if err := call.Unpack(&binary, &name, &typ, &process); err != nil {
		return nil, err
	}
	v := &variable{name: name, process: process.Process, state: call.State}
	v.Object = varClass.Of(v)
	v.UserVariable, err = tracer.FindUserVariable(call, binary, name, typ.Type, process.Process)
	return v, err
}

func (v *variable) Type() string { return v.Object.Type() }

func (v *variable) String() string { return "<user_var " + v.name + ">" }

// Kernel returns the variable as the compiler knows it.
func (v *variable) Kernel() any { return v.UserVariable }

func (v *variable) address() (uint64, error) {
	if v.process == nil {
		return 0, errors.New("to read a variable in the script, give user.var a pid=")
	}
	mapping, err := v.Loaded()
	if err != nil {
		return 0, err
	}
	return locate.Variable(v.process, mapping.Base, v.Variable)
}

// Plain returns the value now.
func (v *variable) Plain() (starlark.Value, error) {
	address, err := v.address()
	if err != nil {
		return nil, err
	}
	return valueAt(v.state, v.process, address, v.UserVariable.Type)
}

func read(call *api.Call) (starlark.Value, error) {
	var number starlark.Int
	var typ btflib.DataTypeArg
	var process unpack.Process
	if err := call.Unpack(&number, &typ, &process); err != nil {
		return nil, err
	}
	address, err := unpack.MachineWord(number)
	if err != nil {
		return nil, fmt.Errorf("address: %w", err)
	}
	if typ.Type == nil || process.Process == nil {
		return nil, errors.New("neither type nor pid may be None")
	}
	return valueAt(call.State, process.Process, uint64(address), typ.Type)
}

// mostRead is the size of the largest value.
const mostRead = 256 << 20

func valueAt(state *script.State, process *pidns.Process, address uint64, typ btf.Type) (starlark.Value, error) {
	codec, err := tracer.Codec(state, typ)
	if err != nil {
		return nil, err
	}
	if codec.Size() > mostRead {
		return nil, fmt.Errorf("the type takes %d bytes, and the most that can be read is %d", codec.Size(), mostRead)
	}
	data, err := procmaps.ReadMemory(process.Dir, address, codec.Size())
	if err != nil {
		return nil, err
	}
	return codec.Decode(data)
}

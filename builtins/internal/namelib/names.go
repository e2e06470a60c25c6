// Package namelib declares the names module.
package namelib

import (
	"slices"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/kernel/sysnames"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

// Declare adds this package's names and classes to the library.
func Declare(globals *api.Module) {
	module := globals.Module(api.Doc{
		Signature: "names",
		Text: "Names for the kernel's numbers. Call a table in the script for a name, or None if the number has none. " +
			"Its attributes are the numbers, and are constants in a probe. A probe can also print a call, which gives the digits of a number that has no name.",
		Example: "print(names.errno(-2), names.errno.ENOENT, names.syscall.openat)",
	})
	table := func(t *nameTable, text, example string) {
		module.Value(api.Doc{Signature: t.name + "(number)", Text: text, Example: example}, t)
	}
	table(&nameTable{name: "errno", lookUp: sysnames.Errno, eitherSign: true},
		"An error's name, for either sign, as the kernel returns errors negated.", "print(names.errno(-13), names.errno.EACCES)")
	table(&nameTable{name: "signal", lookUp: sysnames.Signal},
		"A signal's name. Real-time signals are `SIG32` to `SIG64`.", "print(names.signal(9), names.signal.SIGTERM)")
	table(&nameTable{name: "syscall", lookUp: sysnames.Syscall},
		"A system call's name on this architecture. 32-bit programs use other numbers.", "print(names.syscall(0), names.syscall.openat)")
	table(&nameTable{name: "syscall32", lookUp: sysnames.Syscall32},
		"The name of a 32-bit program's system call: i386's on amd64, and arm's on arm64.", "print(names.syscall32(5), names.syscall32.stat64)")
	table(&nameTable{name: "capability", lookUp: sysnames.Capability},
		"A capability's name.", "print(names.capability(21), names.capability.CAP_BPF)")
	declareAddresses(module)
	declareCgroup(module)
}

// nameTable gives names when called, and numbers as attributes.
type nameTable struct {
	name       string
	lookUp     func(int) string
	eitherSign bool
}

func (t *nameTable) Name() string { return "names." + t.name }

func (t *nameTable) String() string { return "<" + t.Name() + ">" }

func (t *nameTable) Type() string { return t.Name() }

func (t *nameTable) Freeze() {}

func (t *nameTable) Truth() starlark.Bool { return true }

func (t *nameTable) Hash() (uint32, error) { return starlark.String(t.name).Hash() }

func (t *nameTable) CallInternal(_ *starlark.Thread, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
	var given starlark.Int
	if err := starlark.UnpackArgs(t.Name(), args, kwargs, "number", &given); err != nil {
		return nil, err
	}
	if number, err := starlark.AsInt32(given); err == nil {
		if t.eitherSign {
			number = max(number, -number)
		}
		if name := t.lookUp(number); name != "" {
			return starlark.String(name), nil
		}
	}
	return starlark.None, nil
}

func (t *nameTable) Attr(name string) (starlark.Value, error) {
	for number := 0; name != "" && number < sysnames.Limit; number++ {
		if t.lookUp(number) == name {
			return starlark.MakeInt(number), nil
		}
	}
	return nil, nil
}

func (t *nameTable) AttrNames() (names []string) {
	for number := range sysnames.Limit {
		if name := t.lookUp(number); name != "" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

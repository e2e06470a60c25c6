package compile_test

import (
	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/compile"
	"github.com/bpfsh/bpfsh/runtime"
)

// withUnmadeMaps adds unmade_hash(key, value), unmade_stream(record) and unmade_var(type).
// The library makes a map in the kernel as soon as its types are known. These only have
// the types, which is all that typing asks of a map.
func withUnmadeMaps(library runtime.Library) runtime.Library {
	libraryNames := library.Names
	library.Names = func(thread *starlark.Thread) (starlark.StringDict, error) {
		names, err := libraryNames(thread)
		if err != nil {
			return nil, err
		}
		for name, describe := range map[string]func([]btf.Type) any{
			"unmade_hash":   func(types []btf.Type) any { return &unmadeHash{key: types[0], value: types[1]} },
			"unmade_stream": func(types []btf.Type) any { return &unmadeStream{record: types[0]} },
			"unmade_var":    func(types []btf.Type) any { return &unmadeVariable{value: types[0]} },
		} {
			names[name] = starlark.NewBuiltin(name, func(_ *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, _ []starlark.Tuple) (starlark.Value, error) {
				var types []btf.Type
				for _, arg := range args {
					types = append(types, arg.(interface{ BTF() btf.Type }).BTF())
				}
				return resource{is: describe(types)}, nil
			})
		}
		return names, nil
	}
	return library
}

// Kernel is how a session finds the map behind a value.
func (r resource) Kernel() any { return r.is }

type unmadeHash struct {
	compile.Map
	key, value btf.Type
}

func (*unmadeHash) Type() ebpf.MapType { return ebpf.Hash }
func (*unmadeHash) Evicts() bool       { return false }
func (m *unmadeHash) Key() btf.Type    { return m.key }
func (m *unmadeHash) Value() btf.Type  { return m.value }

type unmadeStream struct {
	compile.Stream
	record btf.Type
}

func (*unmadeStream) IsRing() bool       { return true }
func (s *unmadeStream) Record() btf.Type { return s.record }

type unmadeVariable struct {
	compile.Variable
	value btf.Type
}

func (v *unmadeVariable) Value() btf.Type { return v.value }

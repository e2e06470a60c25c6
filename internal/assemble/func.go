package assemble

import (
	"slices"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/btf/cdecl"
	"github.com/bpfsh/bpfsh/internal/source"
)

// Func is one BPF function. Its labels are its own. A program is a Func and
// every Func that it refers to.
type Func struct {
	Name string
	// Signature reaches the kernel as func info. Nil means a static function
	// that returns a long and names no parameters.
	Signature *btf.Func
	Body      []Instruction
	// At is where the function was defined.
	At source.Location
	// Prune has Link drop unreachable instructions, which it otherwise refuses.
	Prune bool
	// License is declared to the kernel for a main function; "" means GPL.
	License string
	// Prototypes are the kernel's functions whose parameters a main function reads by position.
	Prototypes []*btf.Func
}

var longType = &btf.Int{Name: "long", Size: 8, Encoding: btf.Signed}

// Declaration returns the signature, or makes the default one.
func (f *Func) Declaration() *btf.Func {
	if f.Signature != nil {
		return f.Signature
	}
	return &btf.Func{Name: Identifier(f.Name), Type: &btf.FuncProto{Return: longType}}
}

// WithPrefix returns a copy of f that runs prefix first. The labels of the two
// are kept apart.
func (f *Func) WithPrefix(prefix []Instruction) *Func {
	if len(prefix) == 0 {
		return f
	}
	taken := map[string]bool{}
	for i := range f.Body {
		taken[f.Body[i].Label] = true
	}
	renamed := map[string]string{"": ""}
	rename := func(label string) string {
		if _, ok := renamed[label]; !ok {
			renamed[label] = freshLabel(label, taken)
		}
		return renamed[label]
	}
	prefix = slices.Clone(prefix)
	for i := range prefix {
		prefix[i].Label, prefix[i].Target = rename(prefix[i].Label), rename(prefix[i].Target)
	}
	joined := *f
	joined.Body = slices.Concat(prefix, f.Body)
	return &joined
}

// freshLabel takes a name like label that is not yet taken.
func freshLabel(label string, taken map[string]bool) string {
	for taken[label] {
		label += "'"
	}
	taken[label] = true
	return label
}

// Reachable returns f and then each function that it refers to, directly or not.
func (f *Func) Reachable() []*Func {
	funcs := []*Func{f}
	for next := 0; next < len(funcs); next++ {
		for i := range funcs[next].Body {
			if callee := funcs[next].Body[i].Callee; callee != nil && !slices.Contains(funcs, callee) {
				funcs = append(funcs, callee)
			}
		}
	}
	return funcs
}

// longestName is what every supported kernel accepts in BTF.
const longestName = 127

// Identifier turns any name into one that BTF accepts.
func Identifier(name string) string {
	id := cdecl.Identifier(name)
	return id[:min(len(id), longestName)]
}

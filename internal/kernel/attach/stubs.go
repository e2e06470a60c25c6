package attach

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/kallsyms"
)

// tryLoad asks whether the kernel takes a program for a target. It attaches nothing.
func (a *Attacher) tryLoad(kind hook.Kind, target string) error {
	program, err := loadReturning(0, ebpf.ProgramSpec{Type: kind.ProgramType(), AttachType: kind.AttachType(), AttachTo: target}, a.types.Cache())
	if err != nil {
		return err
	}
	return program.Close()
}

// stubs are hooks that the kernel declares by an empty function, whose name is a prefix and the hook's.
// Other functions have that prefix too, and only the kernel can tell them apart.
type stubs struct {
	*Attacher
	prefix, noun string
}

func (s stubs) declaration(h hook.Hook) *btf.Func {
	for _, typ := range s.typesIn("", s.prefix+h.Name) {
		if declared, ok := typ.(*btf.Func); ok {
			return declared
		}
	}
	return nil
}

func (s stubs) exists(h hook.Hook) (bool, error) {
	if s.declaration(h) == nil {
		return false, nil
	}
	err := s.tryLoad(h.Kind, h.Name)
	return err == nil, onlyExhaustion(err)
}

// candidates are the names with the prefix, less it.
func (s stubs) candidates() (names []string, err error) {
	table, err := kallsyms.Load()
	if err != nil {
		return nil, err
	}
	for function := range table.Functions() {
		if name, ok := strings.CutPrefix(function.Name, s.prefix); ok {
			names = append(names, name)
		}
	}
	return names, nil
}

func (s stubs) matching(pattern hook.Hook) (hooks []hook.Hook, err error) {
	names, err := s.candidates()
	for _, name := range names {
		h := pattern
		if h.Name = name; !hook.Match(pattern.Name, name) {
			continue
		}
		if ok, err := s.exists(h); err != nil {
			return nil, err
		} else if ok {
			hooks = append(hooks, h)
		}
	}
	return hooks, err
}

// find fails unless the kernel has the hook.
func (s stubs) find(h hook.Hook) (*btf.Func, error) {
	if ok, err := s.exists(h); ok || err != nil {
		return s.declaration(h), err
	}
	if s.declaration(h) != nil {
		return nil, fmt.Errorf("%s: the kernel has %s%s, but lets no program attach to it", h, s.prefix, h.Name)
	}
	names, err := s.candidates()
	if err != nil {
		return nil, errno.Explain(err, "look for "+h.String())
	}
	return nil, noSuch(h, s.noun, h.Name, slices.DeleteFunc(names, func(name string) bool { return name == h.Name }))
}

package attach

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/kallsyms"
	"github.com/bpfsh/bpfsh/internal/kernel/tracefs"
)

// functions is what kprobes and trampolines both know of the kernel's functions.
type functions struct {
	*Attacher
	table *kallsyms.Table
	// bootStart and bootEnd bound the code that is freed after boot.
	bootStart, bootEnd uint64
	// hookable names what ftrace can hook, once hookableRead; nil without ftrace.
	hookable     map[string]bool
	hookSites    []uint64
	hookableRead bool
}

// function is every piece of code with one name.
type function struct {
	*functions
	// Hook has the function's name and an offset, even if it was spelled as an address.
	hook.Hook
	spelled         hook.Hook
	symbols, copies []kallsyms.Symbol
}

// refresh notices modules that have come or gone.
func (f *functions) refresh() error {
	table, err := kallsyms.Load()
	if err != nil || table == f.table {
		return err
	}
	*f = functions{Attacher: f.Attacher, table: table}
	start, _ := table.Named("_sinittext")
	end, _ := table.Named("_einittext")
	if len(start) > 0 && len(end) > 0 {
		f.bootStart, f.bootEnd = start[0].Address, end[0].Address
	}
	return nil
}

func (f *functions) isFreed(s kallsyms.Symbol) bool {
	return f.bootStart <= s.Address && s.Address < f.bootEnd
}

func (f *functions) readHookable() (err error) {
	if !f.hookableRead {
		if f.hookable, f.hookSites, err = tracefs.Functions(); errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
		f.hookableRead = err == nil
	}
	return err
}

// isHookable needs readHookable. ftrace lists a function by only one of its names.
func (f *functions) isHookable(s kallsyms.Symbol) bool {
	return f.hookable == nil || f.hookable[s.Name] ||
		slices.ContainsFunc(f.table.Aliases(s), func(alias kallsyms.Symbol) bool { return f.hookable[alias.Name] })
}

// withSites keeps those of the functions with one name that ftrace can hook, if the kernel says which.
func (f *functions) withSites(namesakes []kallsyms.Symbol) []kallsyms.Symbol {
	if len(namesakes) == 1 {
		return namesakes
	}
	kept := slices.DeleteFunc(slices.Clone(namesakes), func(s kallsyms.Symbol) bool {
		i, _ := slices.BinarySearch(f.hookSites, s.Address)
		return i == len(f.hookSites) || f.hookSites[i]-s.Address >= min(f.table.Room(s), 16)
	})
	if len(kept) == 0 {
		return namesakes
	}
	return kept
}

func inModule(pattern string, s kallsyms.Symbol) bool {
	if s.Module == "" {
		return pattern == "" || hook.Match(pattern, "vmlinux")
	}
	return pattern == "" || hook.Match(strings.ReplaceAll(pattern, "-", "_"), s.Module)
}

func (f *functions) matching(pattern hook.Hook) ([]hook.Hook, error) {
	if err := errors.Join(f.refresh(), f.readHookable()); err != nil {
		return nil, err
	}
	if _, ok := pattern.Address(); ok {
		return []hook.Hook{pattern}, nil
	}
	var hooks []hook.Hook
	for s := range f.table.Functions() {
		if !hook.Match(pattern.Name, s.Name) || !inModule(pattern.Scope, s) || f.isFreed(s) || !f.isHookable(s) {
			continue
		}
		h := pattern
		if h.Name = s.Name; hook.IsPattern(h.Scope) {
			h.Scope = s.Module
		}
		hooks = append(hooks, h)
	}
	return hooks, nil
}

// find fails unless the function exists and can still run.
func (f *functions) find(h hook.Hook) (function, error) {
	if f.table == nil {
		if err := f.refresh(); err != nil {
			return function{}, err
		}
	}
	if address, ok := h.Address(); ok {
		return f.findAt(h, address+h.Offset)
	}
	elsewhere := func(s kallsyms.Symbol) bool { return !inModule(h.Scope, s) }
	all, copies := f.table.Named(h.Name)
	found := function{f, h, h, slices.DeleteFunc(slices.Clone(all), elsewhere), slices.DeleteFunc(copies, elsewhere)}
	switch {
	case len(found.symbols) > 0:
		if found.symbols = slices.DeleteFunc(found.symbols, f.isFreed); len(found.symbols) == 0 {
			return found, fmt.Errorf("%s is not traceable: it runs only while the kernel boots", h)
		}
		return found, nil
	case len(found.copies) > 0:
		return found, fmt.Errorf("%s: no such function: the compiler kept only %s, whose arguments may differ; attach to kprobe:%s.*", h, found.copyNames(), h.Name)
	case len(all) > 0:
		h.Scope = all[0].Module
		return found, fmt.Errorf("%s: no such function in %s; use %s", found.Hook, found.Scope, h)
	}
	for _, prefix := range []string{"sys_", ""} {
		wrapper := hook.Native().SyscallPrefix() + strings.TrimPrefix(h.Name, prefix)
		if exact, _ := f.table.Named(wrapper); len(exact) > 0 {
			return found, fmt.Errorf("%s: no such function; the system call is %s:%s", h, h.Kind, wrapper)
		}
	}
	var names []string
	for s := range f.table.Functions() {
		names = append(names, s.Name)
	}
	return found, noSuch(h, "function (it may be inlined, or in a module that is not loaded)", h.Name, names)
}

// findAt finds the one function that an address is in.
func (f *functions) findAt(h hook.Hook, address uint64) (function, error) {
	if err := f.table.CheckAddresses(); err != nil {
		return function{}, fmt.Errorf("%s: %w", h, err)
	}
	inside, ok := f.table.Containing(address)
	names := f.table.Aliases(inside)
	i := slices.IndexFunc(names, kallsyms.Symbol.IsFunction)
	if !ok || i < 0 || f.isFreed(inside) || !inModule(h.Scope, inside) {
		return function{}, fmt.Errorf("%s: no function of the running kernel is at that address; addresses change with each boot", h)
	}
	found := function{functions: f, Hook: h, spelled: h, symbols: names[i : i+1]}
	if found.Name, found.Offset = names[i].Name, address-inside.Address; found.Offset != 0 && h.Kind.IsReturn() {
		return function{}, fmt.Errorf("%s is %d bytes into %s; a return probe takes the address of a function's start", h, found.Offset, found.Name)
	}
	return found, nil
}

func (f function) copyNames() string {
	var names []string
	for _, s := range f.copies {
		names = append(names, s.Name)
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), " and ")
}

func (f function) resolved() resolved {
	type place struct {
		kind    hook.Kind
		address uint64
		copies  int
	}
	r := resolved{Hook: f.spelled}
	if address := f.symbols[0].Address; address != 0 {
		r.place = place{f.Kind, address + f.Offset, len(f.symbols)}
	}
	if r.copies = f.copies; len(f.copies) > 0 {
		r.warning = fmt.Sprintf("%s does not see calls that go straight to %s, which the compiler made from it", f.Hook, f.copyNames())
	}
	return r
}

// declaration finds the function in BTF, which holds one name for each address.
func (f function) declaration() *btf.Func {
	s := f.symbols[0]
	for _, alias := range append([]kallsyms.Symbol{s}, f.table.Aliases(s)...) {
		for _, typ := range f.typesIn(s.Module, alias.Name) {
			if declared, ok := typ.(*btf.Func); ok {
				return declared
			}
		}
	}
	return nil
}

func (f *functions) context(h hook.Hook) (hook.Context, error) {
	found, err := f.find(h)
	if err != nil {
		return hook.Context{}, err
	}
	h = found.Hook
	namesakes := found.symbols
	if h != found.spelled {
		namesakes, _ = f.table.Named(h.Name)
	}
	known := hook.Function{Declaration: found.declaration(), Types: f.typesNamed}
	if original, isCopy := hook.CopyOf(h.Name); isCopy {
		known.Doubt = "the compiler made " + h.Name + " from " + original + ", and may have dropped or changed its parameters"
		for _, typ := range f.typesIn(found.symbols[0].Module, original) {
			if declared, ok := typ.(*btf.Func); ok {
				known.Declaration = declared
			}
		}
	} else if len(namesakes) > 1 {
		known.Doubt = fmt.Sprintf("the kernel has %d functions named %s, and BTF does not say which it describes", len(namesakes), h.Name)
	}
	if name, ok := strings.CutPrefix(h.Name, hook.Native().SyscallPrefix()); ok {
		known.Syscall, _ = fieldsOf(tracefs.Event{Category: "syscalls", Name: "sys_enter_" + name})
	}
	return hook.FunctionContext(hook.Native(), h, known), nil
}

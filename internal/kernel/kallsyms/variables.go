package kallsyms

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bpfsh/bpfsh/internal/fault"
)

// Find returns the one symbol, of code or data, that is called NAME or MODULE:NAME.
// The module of the kernel proper is vmlinux.
func (t *Table) Find(spelling string) (Symbol, error) {
	if err := t.CheckAddresses(); err != nil {
		return Symbol{}, err
	}
	module, name, qualified := strings.Cut(spelling, ":")
	if !qualified {
		name = spelling
	}
	var found []Symbol
	var choices []string
	for _, s := range t.symbols {
		if s.Name == name && s.Is(spelling) {
			found, choices = append(found, s), append(choices, fmt.Sprintf("%s:%s at %#x", s.Owner(), name, s.Address))
		}
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		const mostShown = 8
		return Symbol{}, fmt.Errorf("%d symbols are named %s (%s); put the module before the name, or cast() one's address",
			len(found), name, strings.Join(choices[:min(len(choices), mostShown)], ", "))
	case !slices.ContainsFunc(t.symbols, func(s Symbol) bool { return s.Name == "init_task" }):
		return Symbol{}, fault.Unsupportedf("the kernel has no symbol %q: it lists its functions, but not its variables (CONFIG_KALLSYMS_ALL)", spelling)
	case qualified && !slices.ContainsFunc(t.symbols, func(s Symbol) bool { return s.Owner() == strings.ReplaceAll(module, "-", "_") }):
		return Symbol{}, fault.Unsupportedf("module %q is not loaded", module)
	}
	names := make([]string, len(t.symbols))
	for i, s := range t.symbols {
		names[i] = s.Name
	}
	return Symbol{}, fmt.Errorf("the kernel has no symbol %q%s", spelling, fault.Suggest(name, names))
}

// Is reports whether NAME or MODULE:NAME spells the symbol.
func (s Symbol) Is(spelling string) bool {
	module, name, _ := strings.Cut(spelling, ":")
	return s.Name == spelling || s.Name == name && s.Owner() == strings.ReplaceAll(module, "-", "_")
}

// Owner is the symbol's module, or vmlinux.
func (s Symbol) Owner() string {
	if s.Module == "" {
		return "vmlinux"
	}
	return s.Module
}

// Room is the distance to the next symbol, which bounds the size of s. It is 0 after the last.
func (t *Table) Room(s Symbol) uint64 {
	if next := t.after(s.Address); next < len(t.symbols) {
		return t.symbols[next].Address - s.Address
	}
	return 0
}

// IsPerCPU reports whether s has a copy for each CPU, at its address plus that CPU's __per_cpu_offset.
func (t *Table) IsPerCPU(s Symbol) bool {
	t.findPerCPU.Do(func() {
		for _, each := range t.symbols {
			switch each.Name {
			case "__per_cpu_start":
				t.perCPUStart = each.Address
			case "__per_cpu_end":
				t.perCPUEnd = each.Address
			}
		}
	})
	end := t.perCPUEnd
	if s.Module != "" && end != 0 {
		const modulesReserve = 256 << 10 // more than any kernel keeps for them, just after its own
		end += modulesReserve
	}
	return t.perCPUStart <= s.Address && s.Address < end
}

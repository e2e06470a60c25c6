// Package kallsyms holds the kernel's symbol table.
package kallsyms

import (
	"cmp"
	"iter"
	"os"
	"slices"
	"sort"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
)

// Symbol is a name for a kernel address.
type Symbol struct {
	Name    string
	Module  string // "" in the kernel proper
	Address uint64 // 0 if the kernel hides addresses
	kind    byte
}

// IsFunction reports whether the symbol is an entry point of compiled-in or
// module code, as opposed to data, padding, a cold half or a BPF program.
func (s Symbol) IsFunction() bool {
	if !strings.ContainsRune("tTwW", rune(s.kind)) || s.Module == "bpf" || strings.HasPrefix(s.Module, "__builtin__") {
		return false
	}
	return !strings.HasPrefix(s.Name, "__pfx_") && !strings.HasPrefix(s.Name, "__cfi_") &&
		!strings.HasPrefix(s.Name, "$") && !strings.Contains(s.Name, ".cold")
}

// Table is the symbol table as it was at one moment.
type Table struct {
	symbols []Symbol // by address
	index   sync.Once
	byName  map[string][]int32

	findPerCPU             sync.Once
	perCPUStart, perCPUEnd uint64
}

var current struct {
	sync.Mutex
	table   *Table
	modules string
	readAt  time.Time
}

// Load returns the symbol table. It is read on first use, and again only once
// a module has come or gone.
func Load() (*Table, error) {
	current.Lock()
	defer current.Unlock()
	return load()
}

// staleAfter is how long a table is trusted outside the kernel proper, where
// BPF programs come and go.
const staleAfter = 2 * time.Second

// Lookup returns the symbol that address is in now, or the zero Symbol.
func Lookup(address uint64) (Symbol, error) {
	current.Lock()
	defer current.Unlock()
	if table := current.table; table != nil && table.CheckAddresses() == nil {
		s, ok := table.Containing(address)
		if ok && s.Module == "" || address < lowestAddress || time.Since(current.readAt) < staleAfter {
			return s, nil
		}
	}
	current.table = nil
	table, err := load()
	if err != nil {
		return Symbol{}, err
	}
	s, _ := table.Containing(address)
	return s, table.CheckAddresses()
}

func load() (*Table, error) {
	modules := loadedModules()
	if current.table != nil && modules == current.modules {
		return current.table, nil
	}
	text, err := os.ReadFile("/proc/kallsyms")
	if os.IsNotExist(err) {
		return nil, fault.Unsupportedf("there is no /proc/kallsyms: mount /proc, or %s", errno.TryAnotherKernel)
	}
	if err != nil {
		return nil, errno.Explain(err, "read the kernel's symbols")
	}
	current.table, current.modules, current.readAt = Parse(string(text)), modules, time.Now()
	return current.table, nil
}

// loadedModules gives each module's name and address.
func loadedModules() string {
	text, _ := os.ReadFile("/proc/modules")
	var summary strings.Builder
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); len(fields) > 5 {
			summary.WriteString(fields[0] + fields[5])
		}
	}
	return summary.String()
}

// Parse reads text in the format of /proc/kallsyms.
func Parse(text string) *Table {
	symbols := make([]Symbol, 0, strings.Count(text, "\n"))
	for line := range strings.Lines(text) {
		number, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		address, err := strconv.ParseUint(number, 16, 64)
		if err != nil || len(rest) < 3 {
			continue
		}
		name, module, _ := strings.Cut(rest[2:], "\t[")
		symbols = append(symbols, Symbol{name, strings.TrimSuffix(module, "]"), address, rest[0]})
	}
	slices.SortStableFunc(symbols, func(a, b Symbol) int { return cmp.Compare(a.Address, b.Address) })
	markData(symbols)
	return &Table{symbols: symbols}
}

// markData corrects a kernel whose .data section is flagged as code, as in Debian's Linux 7.2, so that
// its variables are listed as functions.
func markData(symbols []Symbol) {
	start := slices.IndexFunc(symbols, func(s Symbol) bool { return s.Name == "_sdata" })
	if start < 0 || symbols[start].kind != 'T' || symbols[start].Address == 0 {
		return
	}
	end := slices.IndexFunc(symbols, func(s Symbol) bool { return s.Name == "_edata" })
	for i, s := range symbols {
		if end >= 0 && s.Address >= symbols[start].Address && s.Address <= symbols[end].Address {
			symbols[i].kind = 'd'
		}
	}
}

// Functions yields each function, in order of address.
func (t *Table) Functions() iter.Seq[Symbol] {
	return func(yield func(Symbol) bool) {
		for _, s := range t.symbols {
			if s.IsFunction() && !yield(s) {
				return
			}
		}
	}
}

// Named returns the functions with this name, and the copies that the compiler
// made of them, such as NAME.isra.0. Static functions can share a name.
func (t *Table) Named(name string) (exact, copies []Symbol) {
	t.index.Do(func() {
		t.byName = make(map[string][]int32, len(t.symbols)/2)
		for i, s := range t.symbols {
			if s.IsFunction() {
				stem, _, _ := strings.Cut(s.Name, ".")
				t.byName[stem] = append(t.byName[stem], int32(i))
			}
		}
	})
	stem, _, _ := strings.Cut(name, ".")
	for _, i := range t.byName[stem] {
		if s := t.symbols[i]; s.Name == name {
			exact = append(exact, s)
		} else if stem == name {
			copies = append(copies, s)
		}
	}
	return exact, copies
}

// Aliases returns every symbol at the address of s, s included.
func (t *Table) Aliases(s Symbol) []Symbol {
	if s.Address == 0 {
		return []Symbol{s}
	}
	return t.symbols[t.after(s.Address-1):t.after(s.Address)]
}

// after returns the index of the first symbol above address.
func (t *Table) after(address uint64) int {
	return sort.Search(len(t.symbols), func(i int) bool { return t.symbols[i].Address > address })
}

// CheckAddresses fails if the kernel shows every address as zero.
func (t *Table) CheckAddresses() error {
	if len(t.symbols) > 0 && t.symbols[len(t.symbols)-1].Address != 0 {
		return nil
	}
	return fault.Unsupportedf("the kernel hides its addresses: this needs CAP_SYSLOG (run as root) and the sysctl kernel.kptr_restrict below 2")
}

const (
	// lowestAddress is where the kernel's half starts. Symbols below it are
	// offsets of per-CPU variables.
	lowestAddress = 1 << 63
	// largestSymbol stands in for the sizes that the kernel does not show.
	largestSymbol = 1 << 20
)

// Containing returns the symbol that address is in.
func (t *Table) Containing(address uint64) (Symbol, bool) {
	i := t.after(address)
	if i == 0 {
		return Symbol{}, false
	}
	s := t.symbols[i-1]
	if s.Address < lowestAddress || address-s.Address >= largestSymbol {
		return Symbol{}, false
	}
	return t.Aliases(s)[0], true
}

package kallsyms

import (
	"errors"
	"strconv"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"
)

const (
	// longestText holds a symbol, its offset and size, and a module.
	longestText = 1024
	mostCached  = 1 << 16
)

// A Resolver names addresses of code by having the kernel print each one. That takes
// microseconds, where reading the whole table takes a tenth of a second and 30 MiB.
type Resolver struct {
	format, text *ebpf.Map
	printer      *ebpf.Program
	cached       map[uint64]Symbol // of the kernel proper, which never changes
}

// Open loads the program that prints, unless that has been done.
func (r *Resolver) Open() (err error) {
	if r.printer != nil {
		return nil
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, r.Close())
		}
	}()
	const format = "%pS\x00"
	r.format, err = ebpf.NewMap(&ebpf.MapSpec{
		Name: "symbol_format", Type: ebpf.Array, KeySize: 4, ValueSize: uint32(len(format)), MaxEntries: 1,
		Flags: unix.BPF_F_RDONLY_PROG, Contents: []ebpf.MapKV{{Key: uint32(0), Value: []byte(format)}},
	})
	if err != nil {
		return err
	}
	if err = r.format.Freeze(); err != nil {
		return err
	}
	r.text, err = ebpf.NewMap(&ebpf.MapSpec{Name: "symbol_text", Type: ebpf.Array, KeySize: 4, ValueSize: longestText, MaxEntries: 1})
	if err != nil {
		return err
	}
	r.printer, err = ebpf.NewProgram(&ebpf.ProgramSpec{
		Name: "print_symbol", Type: ebpf.RawTracepoint, License: "Dual MIT/GPL",
		Instructions: asm.Instructions{
			asm.LoadMem(asm.R1, asm.R1, 0, asm.DWord),
			asm.StoreMem(asm.RFP, -8, asm.R1, asm.DWord),
			asm.LoadMapValue(asm.R1, r.text.FD(), 0),
			asm.Mov.Imm(asm.R2, longestText),
			asm.LoadMapValue(asm.R3, r.format.FD(), 0),
			asm.Mov.Reg(asm.R4, asm.RFP),
			asm.Add.Imm(asm.R4, -8),
			asm.Mov.Imm(asm.R5, 8),
			asm.FnSnprintf.Call(),
			asm.Return(),
		},
	})
	return err
}

// Close releases the program. What it has named stays known.
func (r *Resolver) Close() error {
	err := errors.Join(r.printer.Close(), r.text.Close(), r.format.Close())
	*r = Resolver{cached: r.cached}
	return err
}

// Function returns the function of the kernel or a module that holds an address of code.
// It reports false for code that the kernel has generated, and while it is closed.
func (r *Resolver) Function(address uint64) (Symbol, bool) {
	if s, ok := r.cached[address]; ok || r.printer == nil {
		return s, ok
	}
	text := make([]byte, longestText)
	length, err := r.printer.Run(&ebpf.RunOptions{Context: address})
	if err != nil || length > longestText || r.text.Lookup(uint32(0), text) != nil {
		return Symbol{}, false
	}
	s, ok := parsePrinted(unix.ByteSliceToString(text), address)
	if ok && s.Module == "" {
		if r.cached == nil || len(r.cached) == mostCached {
			r.cached = map[uint64]Symbol{}
		}
		r.cached[address] = s
	}
	return s, ok
}

// parsePrinted reads "NAME+0xOFFSET/0xSIZE", which " [MODULE]" may follow.
func parsePrinted(text string, address uint64) (Symbol, bool) {
	name, rest, _ := strings.Cut(text, "+")
	number, rest, _ := strings.Cut(rest, "/")
	_, module, _ := strings.Cut(rest, " [")
	offset, err := strconv.ParseUint(number, 0, 64)
	s := Symbol{Name: name, Module: strings.TrimSuffix(module, "]"), Address: address - offset, kind: 't'}
	return s, err == nil && !isGenerated(name)
}

// isGenerated is needed because the kernel prints no module for BPF code.
func isGenerated(name string) bool {
	const tagSize = 16
	if rest, ok := strings.CutPrefix(name, "bpf_prog_"); ok && len(rest) >= tagSize {
		_, err := strconv.ParseUint(rest[:tagSize], 16, 64)
		return err == nil
	}
	return strings.HasPrefix(name, "bpf_trampoline_") || strings.HasPrefix(name, "bpf_dispatcher_") || strings.HasPrefix(name, "bpf__")
}

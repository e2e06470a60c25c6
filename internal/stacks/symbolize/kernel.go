package symbolize

import (
	"encoding/binary"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cilium/ebpf"

	"github.com/bpfsh/bpfsh/internal/kernel/images"
	"github.com/bpfsh/bpfsh/internal/kernel/kallsyms"
	"github.com/bpfsh/bpfsh/internal/objfile"
)

const bpfModule = "bpf"

// Kernel names a stack that was taken between two times. If the kernel's
// symbols cannot be read, it returns bare frames and the reason.
func (s *Symbolizer) Kernel(resolver *kallsyms.Resolver, from, to images.Time, addresses []uint64) (frames []Frame, err error) {
	frames = make([]Frame, len(addresses))
	for i, address := range addresses {
		frames[i] = Frame{Address: address, Kernel: true}
		if err != nil {
			continue
		}
		var symbol kallsyms.Symbol
		symbol, err = s.kernelSymbol(resolver, callSite(addresses, i), from, to)
		if symbol.Name != "" {
			frames[i].Function, frames[i].Module, frames[i].Offset = symbol.Name, symbol.Module, address-symbol.Address
			if symbol.Module == "" {
				frames[i].Segment = kernelSegment()
			}
		}
	}
	return frames, err
}

// kernelSegment has the running kernel's build ID.
var kernelSegment = sync.OnceValue(func() *Segment {
	notes, _ := os.ReadFile("/sys/kernel/notes")
	return &Segment{BuildID: objfile.BuildIDIn(notes, binary.NativeEndian)}
})

// kernelSymbol returns the zero Symbol unless only one can have been at site between two times.
func (s *Symbolizer) kernelSymbol(resolver *kallsyms.Resolver, site uint64, from, to images.Time) (none kallsyms.Symbol, _ error) {
	if programs := s.history.Programs(site, from, to); len(programs) == 1 {
		return kallsyms.Symbol{Name: programs[0].Name, Module: bpfModule, Address: programs[0].Start}, nil
	}
	if len(s.history.Programs(site, from, images.Now())) > 0 {
		return none, nil
	}
	if symbol, ok := resolver.Function(site); ok && (symbol.IsFunction() || strings.Contains(symbol.Name, ".cold")) {
		return symbol, nil
	}
	symbol, err := kallsyms.Lookup(site)
	if strings.HasPrefix(symbol.Name, "__pfx_") {
		symbol, err = kallsyms.Lookup(site + 1) // no call: an interrupt came at a function's first byte
	}
	if symbol.Name == "" || !s.kernel.holds(symbol, max(site, symbol.Address)) {
		return none, err
	}
	return symbol, err
}

// kernelCode has the sizes that kallsyms leaves out. Without them, code that
// has been unloaded would take the name of its neighbour.
type kernelCode struct {
	modules  map[string][2]uint64 // start and size
	programs map[uint64]uint64    // size by start
	readAt   time.Time
}

func (k *kernelCode) holds(symbol kallsyms.Symbol, address uint64) bool {
	if symbol.Module == "" {
		return symbol.IsFunction() || strings.Contains(symbol.Name, ".cold")
	}
	if time.Since(k.readAt) > 2*time.Second {
		*k = kernelCode{modules: moduleRanges(), readAt: time.Now()}
	}
	if module, ok := k.modules[symbol.Module]; ok {
		return address-module[0] < module[1]
	}
	if !strings.HasPrefix(symbol.Name, "bpf_prog_") {
		return address-symbol.Address < uint64(os.Getpagesize()) // a trampoline
	}
	if k.programs == nil {
		k.programs = programSizes()
	}
	return address-symbol.Address < k.programs[symbol.Address]
}

func moduleRanges() map[string][2]uint64 {
	ranges := map[string][2]uint64{}
	text, _ := os.ReadFile("/proc/modules")
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); len(fields) > 5 {
			start, _ := strconv.ParseUint(fields[5], 0, 64)
			size, _ := strconv.ParseUint(fields[1], 10, 64)
			ranges[fields[0]] = [2]uint64{start, size}
		}
	}
	return ranges
}

func programSizes() map[uint64]uint64 {
	sizes := map[uint64]uint64{}
	for id, err := ebpf.ProgramGetNextID(0); err == nil; id, err = ebpf.ProgramGetNextID(id) {
		program, err := ebpf.NewProgramFromID(id)
		if err != nil {
			continue
		}
		info, err := program.Info()
		program.Close()
		if err != nil {
			continue
		}
		starts, _ := info.JitedKsymAddrs()
		lengths, _ := info.JitedFuncLens()
		for i := range min(len(starts), len(lengths)) {
			sizes[uint64(starts[i])] = uint64(lengths[i])
		}
	}
	return sizes
}

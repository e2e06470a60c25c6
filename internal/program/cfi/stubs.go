package cfi

import (
	"bytes"
	"debug/elf"
	"slices"

	"github.com/bpfsh/bpfsh/internal/objfile"
)

// addStubs describes the PLT, for which lld writes no information, nor any linker for arm64.
func (b *builder) addStubs() {
	for _, name := range []string{".plt", ".plt.sec", ".plt.got", ".iplt"} {
		start, size, _ := b.file.Extent(name)
		if b.segment(start, start+size) == nil {
			continue
		}
		b.begin(start, start+size)
		b.add(start, b.AtEntry(Call, 0))
		switch {
		case name != ".plt":
		case b.Machine == ARM64:
			b.addBinderARM64(start)
		case b.codeIs(start, "\xff\x35"): // push, which starts the call of the lazy binder
			b.addLazyStubsAMD64(start, start+size)
		}
	}
}

func (b *builder) addBinderARM64(start uint64) {
	const headerSize, saveLink = 32, "\xf0\x7b\xbf\xa9" // stp x16, x30, [sp, #-16]!
	for _, at := range []uint64{start, start + 4} {     // a bti may come first
		if b.codeIs(at, saveLink) {
			b.add(at+4, b.AtEntry(Call, 16))
			b.add(start+headerSize, b.AtEntry(Call, 0))
		}
	}
}

func (b *builder) addLazyStubsAMD64(start, end uint64) {
	const entrySize, pushSize = 16, 6
	b.add(start, b.AtEntry(Call, 8))
	b.add(start+pushSize, b.AtEntry(Call, 16))
	pushedAt := uint64(11)                             // after jmp and push
	if b.codeIs(start+entrySize, "\xf3\x0f\x1e\xfa") { // after endbr64 and push
		pushedAt = 9
	}
	for entry := start + entrySize; entry < end; entry += entrySize {
		b.add(entry, b.AtEntry(Call, 0))
		b.add(entry+pushedAt, b.AtEntry(Call, 8))
	}
}

// addInitAndFini describes _init and _fini, which the C library supplies without information.
func (b *builder) addInitAndFini() {
	enter, leave := "\x48\x83\xec\x08", "\x48\x83\xc4\x08" // sub and add $8, %rsp
	inside := b.AtEntry(Call, 8)
	if b.Machine == ARM64 {
		enter, leave = "\xfd\x7b\xbf\xa9", "\xfd\x7b\xc1\xa8" // stp and ldp x29, x30
		inside = Rule{Kind: Call, Base: b.SP, Offset: 16, PC: Place{AtCFA, -8}, FP: Place{AtCFA, -16}}
	}
	for _, name := range []string{".init", ".fini"} {
		start, size, _ := b.file.Extent(name)
		code := objfile.Must(b.file.Contents(name))
		first, last := bytes.Index(code, []byte(enter)), bytes.LastIndex(code, []byte(leave))
		if first >= 0 && first <= 4 && last > first {
			b.begin(start, start+size)
			b.add(start, b.AtEntry(Call, 0))
			b.add(start+uint64(first+len(enter)), inside)
			b.add(start+uint64(last+len(leave)), b.AtEntry(Call, 0))
		}
	}
}

// addSignalReturn finds the trampoline in arm64's vDSO, which has no information.
func (b *builder) addSignalReturn() {
	const trampoline = "\x68\x11\x80\xd2\x01\x00\x00\xd4" // mov x8, #139; svc #0
	text := b.file.Section(".text")
	if b.Machine != ARM64 || text == nil {
		return
	}
	if names, _ := b.file.DynString(elf.DT_SONAME); !slices.Contains(names, "linux-vdso.so.1") {
		return
	}
	if at := bytes.Index(objfile.Must(b.file.Contents(".text")), []byte(trampoline)); at >= 0 {
		start := text.Addr + uint64(at) - 4 // a return address is looked up in the instruction before
		b.begin(start, start+4+uint64(len(trampoline)))
		b.add(start, Rule{Kind: Signal})
		b.signalEnds = append(b.signalEnds, start+4+uint64(len(trampoline)))
	}
}

// extendSignalReturns covers the address after a trampoline's system call, where a
// task is while the kernel carries that out.
func (b *builder) extendSignalReturns() {
	for _, end := range b.signalEnds {
		b.begin(end, end+1)
		b.add(end, Rule{Kind: Signal})
	}
}

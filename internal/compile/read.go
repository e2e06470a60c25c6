package compile

import (
	"fmt"

	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
	"github.com/bpfsh/bpfsh/internal/hook"
)

const (
	defaultString = 256
	maxString     = 4096
)

// readString reads a C string of up to limit characters. If mayBeLonger, one
// that goes on after them is counted as truncated.
func (m *memory) readString(src place, limit int, mayBeLonger bool) *blob {
	s := newBlob(blobShape{text, limit})
	m.spend(limit / 64)
	m.emit(&readStringOp{Into: s, From: src, MayBeLonger: mayBeLonger})
	return s
}

// readStringOp reads a C string, and pads it with zeros.
type readStringOp struct {
	Into        *blob
	From        place
	MayBeLonger bool
}

func (op *readStringOp) generate(g *generator) {
	limit := op.Into.length
	g.zero(op.Into.address, wholeWords(limit+1))
	withNUL := ir.Imm(int64(limit + 1))
	room := withNUL
	if op.From.extent != nil { // which need not hold a NUL
		room = g.op(asm.Add, g.Clamp(op.From.extent.operand, limit), 1)
	}
	n := g.probeRead(stringReaders, op.Into.address, room, op.From)
	if !op.From.local {
		g.expect(n, asm.JSGE, ir.Imm(0), failedRead)
	}
	if op.MayBeLonger {
		g.Unless(n, asm.JNE, withNUL, func() {
			var whole ir.Label
			if op.From.extent != nil {
				g.Branch(op.From.extent.operand, asm.JLE, ir.Imm(int64(limit)), &whole)
			}
			next, rest := newBuffer(1), op.From
			rest.offset += int64(limit)
			g.probeRead(byteReaders, next, ir.Imm(1), rest)
			g.expect(g.Load(next, 1), asm.JEq, ir.Imm(0),
				fmt.Sprintf("a string was truncated to %d bytes; str(pointer, limit = n) reads up to %d", limit, maxString))
			g.Place(&whole)
		})
	}
}

// readInto copies size bytes. Where a read fails, the helper zeroes them.
func (g *generator) readInto(dst, size ir.Operand, src place) {
	if src.local && size.IsConstant() {
		g.copy(dst, g.address(src), int(size.Imm))
		return
	}
	g.expect(g.probeRead(byteReaders, dst, size, src), asm.JSGE, ir.Imm(0), failedRead)
}

const failedRead = "a memory read failed and gave zeros: the address was bad, or its page was not in memory"

// readHelpers read the same kind of data from kernel and from user memory.
type readHelpers struct{ kernel, user asm.BuiltinFunc }

var (
	byteReaders   = readHelpers{asm.FnProbeReadKernel, asm.FnProbeReadUser}
	stringReaders = readHelpers{asm.FnProbeReadKernelStr, asm.FnProbeReadUserStr}
)

// probeRead calls the helper for kernel or for user memory. Kernels built with
// gcc do not say in BTF which a pointer leads to, but the address does.
func (g *generator) probeRead(helpers readHelpers, dst, size ir.Operand, src place) ir.Operand {
	address := g.address(src)
	if src.local || src.base.kernel {
		return g.Call(helpers.kernel, dst, size, address)
	}
	if g.target.Kind().IsUser() && g.kernel.HidesMemory() {
		return g.Call(helpers.user, dst, size, address)
	}
	result := g.NewReg()
	read := func(helper asm.BuiltinFunc) func() {
		return func() { g.Set(result, g.Call(helper, dst, size, address)) }
	}
	inTopBit := address
	if g.target.Arch() == hook.ARM64 { // the top byte of a user address may be a tag
		inTopBit = g.op(asm.LSh, address, 8)
	}
	g.either(inTopBit, asm.JSLT, ir.Imm(0), read(helpers.kernel), read(helpers.user))
	return result
}

// goString reads o if it is a Go string, which has a length and no NUL.
func (m *memory) goString(o *object) (*blob, bool) {
	header, ok := btf.UnderlyingType(o.typ).(*btf.Struct)
	if !ok || header.Name != "string" || header.Size != 16 || len(header.Members) != 2 ||
		header.Members[0].Name != "str" || header.Members[1].Name != "len" {
		return nil, false
	}
	// A C struct may look the same, but no int of C's has 8 bytes.
	if count, ok := header.Members[1].Type.(*btf.Int); !ok || count.Name != "int" || count.Size != 8 {
		return nil, false
	}
	start := m.loadScalar(o.at(header.Members[0]), unsigned64, 8)
	length := m.loadScalar(o.at(header.Members[1]), unsigned64, 8)
	s := newBlob(blobShape{text, defaultString})
	m.emit(&readGoStringOp{Into: s, Start: start, Length: length})
	return s, true
}

// readGoStringOp reads a string that has a length and no NUL.
type readGoStringOp struct {
	Into          *blob
	Start, Length *scalar
}

func (op *readGoStringOp) generate(g *generator) {
	n := g.number(op.Length)
	g.expect(n, asm.JLE, ir.Imm(defaultString), fmt.Sprintf("a Go string was truncated to %d bytes", defaultString))
	g.zero(op.Into.address, wholeWords(defaultString+1))
	g.Unless(n, asm.JEq, ir.Imm(0), func() {
		// The second copy stops at a NUL, as a probe's strings must.
		n, whole := g.Clamp(n, defaultString), newBuffer(defaultString+1)
		g.zero(whole, wholeWords(defaultString+1))
		status := g.Call(asm.FnProbeReadUser, whole, n, g.number(op.Start))
		g.expect(status, asm.JSGE, ir.Imm(0), failedRead)
		g.Unless(status, asm.JSLT, ir.Imm(0), func() {
			copied := g.probeRead(stringReaders, op.Into.address, ir.Imm(defaultString+1), localPlace(whole))
			g.expect(copied, asm.JGT, n, "a Go string was truncated at a NUL")
		})
	})
}

package flow

import (
	"bytes"
	"strings"

	"github.com/go-delve/delve/pkg/dwarf/frame"
	"golang.org/x/arch/x86/x86asm"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/hook"
)

// amd64 reads the code of 64-bit and of 32-bit x86 programs.
type amd64 struct{ bits int }

const endbr64, endbr32, vzeroupper = "\xf3\x0f\x1e\xfa", "\xf3\x0f\x1e\xfb", "\xc5\xf8\x77"

func (m amd64) isEntryFrame(base frame.DWRule) bool {
	const rsp, esp = 7, 4
	if m.bits == 32 {
		return base.Rule == frame.RuleCFA && base.Reg == esp && base.Offset == 4
	}
	return base.Rule == frame.RuleCFA && base.Reg == rsp && base.Offset == 8
}

func (amd64) result() assemble.Words { return amd64Words(x86asm.RAX) }

func (m amd64) operation(code []byte) uint32 {
	decoded, _ := x86asm.Decode(code, m.bits)
	_, toMemory := decoded.Args[0].(x86asm.Mem)
	if toMemory {
		return ^uint32(decoded.Op)
	}
	return uint32(decoded.Op)
}

// isVector reports whether an instruction has a VEX or an EVEX prefix.
func isVector(code []byte) bool { return code[0] == 0xc4 || code[0] == 0xc5 || code[0] == 0x62 }

// isUnprobeable reports whether the kernel refuses an instruction. It takes some vector
// instructions for jumps, so those count too.
func isUnprobeable(code []byte) bool {
	const harmlessPrefixes = "\x64\x65\x66\x67\xf2\xf3"
	const refusedPrefixes = "\xf0\x26\x2e\x36\x3e"
	const refusedOpcodes = "\x6c\x6d\x6e\x6f\xcc\xcd\xce\xcf\xe4\xe5\xe6\xe7\xec\xed\xee\xef\xf1\xf4\xfa\xfb"
	for len(code) > 1 && strings.IndexByte(harmlessPrefixes, code[0]) >= 0 {
		code = code[1:]
	}
	return isVector(code) || strings.IndexByte(refusedPrefixes+refusedOpcodes, code[0]) >= 0
}

func (m amd64) decode(code []byte, address uint64) (instruction, bool) {
	if size, ok := sizeOfUnlisted(code); ok {
		return instruction{address: address, size: size, unprobeable: isVector(code)}, true
	}
	if i, ok := decodeLikeMove(code, address); ok {
		return i, true
	}
	// No compiler writes the instruction that zeros spell.
	decoded, err := x86asm.Decode(code, m.bits)
	if err != nil || decoded.Op == 0 || bytes.HasPrefix(code, []byte{0, 0}) {
		size, ok := sizeOfAMDVector(code)
		return instruction{address: address, size: size, unprobeable: len(code) > 0 && isUnprobeable(code)}, ok
	}
	i := instruction{address: address, size: uint64(decoded.Len), condition: always, locked: code[0] == byte(x86asm.PrefixLOCK)}
	i.unprobeable = isUnprobeable(code)
	distance, direct := decoded.Args[0].(x86asm.Rel)
	switch op := decoded.Op; {
	case op == x86asm.RET:
		i.kind = returns
	case op == x86asm.CALL:
		i.kind = calls
	case op == x86asm.NOP:
		i.kind = pads
	case op == x86asm.UD2, op == x86asm.UD1, op == x86asm.HLT, code[0] == 0xcc:
		i.kind = stops
	case direct:
		i.kind, i.target, i.condition = jumps, i.next()+uint64(distance), amd64Condition(op)
	case op == x86asm.JMP:
		describeComputed(&i, decoded)
		i.computed.Narrow = m.bits == 32
	case op == x86asm.MOV && isTopOfStack(decoded.Args[0]):
		i.kind = setsReturnAddress
	default:
		noteAddresses(&i, decoded)
	}
	return i, true
}

// sizeOfUnlisted knows the instructions without operands that the library lacks.
func sizeOfUnlisted(code []byte) (uint64, bool) {
	for _, unlisted := range []struct {
		start string
		size  int
	}{
		{"\x0f\x01\xee", 3}, // rdpkru
		{"\x0f\x01\xef", 3}, // wrpkru
		{"\xc5\xf8\x77", 3}, // vzeroupper
		{"\xc5\xfc\x77", 3}, // vzeroall
	} {
		if len(code) >= unlisted.size && bytes.HasPrefix(code, []byte(unlisted.start)) {
			return uint64(unlisted.size), true
		}
	}
	return 0, false
}

// decodeLikeMove knows those with operands, which are spelled as a plain move's.
func decodeLikeMove(code []byte, address uint64) (instruction, bool) {
	for _, unlisted := range []struct{ prefix, opcode string }{
		{"\xf3", "\x0f\x1e"},     // endbr64, rdssp
		{"\xf3", "\x0f\xae"},     // incssp and the segment bases
		{"\x66", "\x0f\x38\xf6"}, // adcx
		{"\xf3", "\x0f\x38\xf6"}, // adox
		{"", "\x0f\xc7"},         // rdseed
	} {
		rest, prefixed := bytes.CutPrefix(code, []byte(unlisted.prefix))
		if len(rest) > 0 && rest[0]&0xf0 == byte(x86asm.PrefixREX) {
			rest = rest[1:]
		}
		operands, found := bytes.CutPrefix(rest, []byte(unlisted.opcode))
		if !prefixed || !found {
			continue
		}
		move, ok := asMove(operands)
		i := instruction{address: address, size: uint64(len(code) - len(operands) + move.Len - 1)}
		noteAddresses(&i, move)
		return i, ok
	}
	return instruction{}, false
}

// asMove decodes operands as if a move's one-byte opcode came before them.
func asMove(operands []byte) (x86asm.Inst, bool) {
	const mov, longest = 0x8b, 6
	move, err := x86asm.Decode(append([]byte{mov}, operands[:min(len(operands), longest)]...), 64)
	return move, err == nil && move.Op == x86asm.MOV
}

// sizeOfAMDVector knows FMA4 and XOP, which libm and libcrypto have variants for.
func sizeOfAMDVector(code []byte) (uint64, bool) {
	const headSize = 4
	if len(code) <= headSize {
		return 0, false
	}
	immediate, known := map[[2]byte]int{{0xc4, 3}: 1, {0x8f, 8}: 1, {0x8f, 9}: 0}[[2]byte{code[0], code[1] & 0x1f}]
	move, ok := asMove(code[headSize:])
	size := headSize + move.Len - 1 + immediate
	return uint64(size), known && ok && size <= len(code)
}

func isTopOfStack(operand x86asm.Arg) bool {
	memory, ok := operand.(x86asm.Mem)
	return ok && isOnStack(memory) && memory.Disp == 0
}

func noteAddresses(i *instruction, decoded x86asm.Inst) {
	for _, operand := range decoded.Args {
		switch operand := operand.(type) {
		case x86asm.Imm:
			i.names = uint64(operand)
		case x86asm.Mem:
			address := uint64(int32(operand.Disp))
			if operand.Base == x86asm.RIP {
				address += i.next()
			}
			if decoded.Op == x86asm.LEA {
				i.names = address
			} else {
				i.reads = address
			}
		}
	}
}

func describeComputed(i *instruction, jump x86asm.Inst) {
	i.kind = jumpsComputed
	if i.unprobeable { // notrack, with which compilers mark a switch
		i.kind = jumpsByTable
	}
	switch operand := jump.Args[0].(type) {
	case x86asm.Reg:
		i.computed.Terms[0] = amd64Term(operand, 1)
	case x86asm.Mem:
		i.computed = Computed{
			Terms:  [2]hook.Term{amd64Term(operand.Base, 1), amd64Term(operand.Index, int64(operand.Scale))},
			Offset: int64(int32(operand.Disp)), InMemory: true,
		}
		if operand.Base == x86asm.RIP {
			i.computed.Offset += int64(i.size)
			i.slot = i.address + uint64(i.computed.Offset)
		}
	}
}

func amd64Term(register x86asm.Reg, scale int64) hook.Term {
	if register == x86asm.RIP {
		return hook.Term{Register: hook.AMD64.InstructionPointer(), Scale: scale}
	}
	if offset, ok := amd64Register(register); ok {
		return hook.Term{Register: offset, Scale: scale}
	}
	return hook.Term{}
}

// Truth tables, by an index whose bits are the carry, parity, zero, sign and overflow flags.
const (
	amd64Carry, amd64Parity, amd64Zero = 0xaaaaaaaa, 0xcccccccc, 0xf0f0f0f0
	amd64Sign, amd64Overflow           = 0xff00ff00, 0xffff0000
	amd64Less                          = amd64Sign ^ amd64Overflow
)

// amd64Branches pairs each conditional jump with its opposite.
var amd64Branches = []struct {
	op, opposite x86asm.Op
	taken        uint32
}{
	{x86asm.JO, x86asm.JNO, amd64Overflow},
	{x86asm.JB, x86asm.JAE, amd64Carry},
	{x86asm.JE, x86asm.JNE, amd64Zero},
	{x86asm.JBE, x86asm.JA, amd64Carry | amd64Zero},
	{x86asm.JS, x86asm.JNS, amd64Sign},
	{x86asm.JP, x86asm.JNP, amd64Parity},
	{x86asm.JL, x86asm.JGE, amd64Less},
	{x86asm.JLE, x86asm.JG, amd64Less | amd64Zero},
}

func amd64Condition(op x86asm.Op) Condition {
	if op == x86asm.JMP {
		return always
	}
	flags := Condition{Register: hook.AMD64.Flags(), Masks: [5]uint64{1 << 0, 1 << 2, 1 << 6, 1 << 7, 1 << 11}}
	for _, branch := range amd64Branches {
		switch op {
		case branch.op:
			flags.Taken = branch.taken
		case branch.opposite:
			flags.Taken = ^branch.taken
		}
	}
	return flags // the rest, such as loop and xbegin, never leave a function
}

func (m amd64) stubSlot(code []byte, address uint64) (uint64, bool) {
	for at := uint64(0); at < uint64(len(code)); {
		i, ok := m.decode(code[at:], address+at)
		if !ok || !i.fallsThrough() {
			return i.slot, i.slot != 0
		}
		at += i.size
	}
	return 0, false
}

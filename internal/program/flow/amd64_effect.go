package flow

import (
	"bytes"
	"slices"
	"strings"

	"golang.org/x/arch/x86/x86asm"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/hook"
)

// These write their first operand and the flags, and nothing else.
var writesFirstOperand = []x86asm.Op{
	x86asm.MOV, x86asm.MOVZX, x86asm.MOVSX, x86asm.MOVSXD, x86asm.LEA, x86asm.BSWAP,
	x86asm.ADD, x86asm.ADC, x86asm.SUB, x86asm.SBB, x86asm.INC, x86asm.DEC, x86asm.NEG,
	x86asm.AND, x86asm.OR, x86asm.XOR, x86asm.NOT, x86asm.SHL, x86asm.SHR, x86asm.SAR, x86asm.ROL, x86asm.ROR,
	x86asm.BTS, x86asm.BTR, x86asm.BTC, x86asm.MOVD, x86asm.MOVQ, x86asm.MOVAPS, x86asm.MOVAPD, x86asm.MOVUPS,
	x86asm.MOVDQA, x86asm.MOVDQU, x86asm.MOVSS, x86asm.MOVSD_XMM, x86asm.PXOR, x86asm.XORPS, x86asm.XORPD,
}

var writesOnlyFlags = []x86asm.Op{x86asm.CMP, x86asm.TEST, x86asm.BT}

var (
	amd64Stack = assemble.WordAt(hook.AMD64.StackPointer())
	amd64Flags = assemble.WordAt(hook.AMD64.Flags())
)

func (m amd64) effect(code []byte, address uint64) effect {
	if bytes.HasPrefix(code, []byte(endbr64)) || bytes.HasPrefix(code, []byte(endbr32)) || bytes.HasPrefix(code, []byte(vzeroupper)) {
		return effect{harmless: true}
	}
	decoded, err := x86asm.Decode(code, m.bits)
	if _, unlisted := sizeOfUnlisted(code); err != nil || unlisted {
		return anyEffect
	}
	first, name := decoded.Args[0], decoded.Op.String()
	_, direct := first.(x86asm.Rel)
	_, isRegister := first.(x86asm.Reg)
	e := effect{changes: amd64Flags, harmless: true}
	switch op := decoded.Op; {
	case op == x86asm.NOP:
		return effect{harmless: true, emulated: code[0] == 0x90}
	case op == x86asm.PUSH && isRegister:
		// The kernel knows only the short encoding.
		short := code[decoded.Len-1]&^7 == 0x50 && (decoded.Len == 1 || decoded.Len == 2 && code[0] == 0x41)
		return effect{changes: amd64Stack, stores: true, onStack: true, reserves: int64(m.bits / 8), harmless: true, emulated: short, pushes: true}
	case direct && amd64Condition(op).Taken != 0:
		// It emulates a call too, but that leaves a shadow stack behind.
		return effect{harmless: true, emulated: decoded.Prefix[0] == 0}
	case op == x86asm.POP, op == x86asm.LEAVE:
		return effect{changes: amd64Stack | amd64Words(first) | amd64Words(x86asm.RBP), stores: !isRegister}
	case slices.Contains(writesOnlyFlags, op):
	case slices.Contains(writesFirstOperand, op), strings.HasPrefix(name, "CMOV"), strings.HasPrefix(name, "SET"):
		e.write(first, decoded)
	case op == x86asm.XADD, op == x86asm.XCHG, op == x86asm.CMPXCHG:
		e.write(first, decoded)
		e.write(decoded.Args[1], decoded)
		if op == x86asm.CMPXCHG {
			e.changes |= amd64Words(x86asm.RAX)
		}
	case isVector(code) && !strings.Contains(name, "STR") && !strings.HasPrefix(name, "MULX"):
		e.write(first, decoded)
		e.harmless = false
	default:
		return anyEffect
	}
	e.harmless = e.harmless && (decoded.Op == x86asm.LEA || !slices.ContainsFunc(decoded.Args[:], mayFault))
	if amount, ok := decoded.Args[1].(x86asm.Imm); ok && decoded.Op == x86asm.SUB && e.changes&amd64Stack != 0 {
		e.reserves = int64(amount)
	} else if e.changes&amd64Stack != 0 {
		e.harmless = false
	}
	if isRegister && decoded.DataSize >= 32 {
		if e.copies = m.copying(decoded, address); e.copies != nil {
			e.changes &^= amd64Flags
		}
	}
	return e
}

func (e *effect) write(operand x86asm.Arg, decoded x86asm.Inst) {
	if memory, ok := operand.(x86asm.Mem); ok {
		e.stores, e.onStack = true, isOnStack(memory)
		e.top = int64(int32(memory.Disp)) + int64(decoded.MemBytes)
	}
	e.changes |= amd64Words(operand)
}

func isOnStack(memory x86asm.Mem) bool {
	return (memory.Base == x86asm.RSP || memory.Base == x86asm.ESP) && memory.Index == 0 && memory.Segment == 0
}

// mayFault is false for the stack, the file's own data and thread-local variables.
func mayFault(operand x86asm.Arg) bool {
	memory, ok := operand.(x86asm.Mem)
	fixed := memory.Index == 0 && (memory.Base == x86asm.RIP || memory.Base == 0 && memory.Segment == x86asm.FS)
	return ok && !fixed && !isOnStack(memory)
}

func (m amd64) copying(decoded x86asm.Inst, address uint64) *copying {
	switch source := decoded.Args[1].(type) {
	case x86asm.Imm:
		if decoded.Op == x86asm.MOV {
			return &copying{plus: uint64(source)}
		}
	case x86asm.Reg:
		if decoded.Op == x86asm.MOV {
			return &copying{from: []assemble.Words{amd64Words(source)}}
		} else if strings.HasPrefix(decoded.Op.String(), "CMOV") {
			return &copying{from: []assemble.Words{amd64Words(source), amd64Words(decoded.Args[0])}}
		}
	case x86asm.Mem:
		if source.Base == x86asm.RIP && (decoded.Op == x86asm.LEA || decoded.Op == x86asm.MOV) {
			return &copying{plus: address + uint64(decoded.Len) + uint64(int32(source.Disp)), indirect: decoded.Op == x86asm.MOV}
		}
	}
	return nil
}

// amd64Words is the general register that an operand is part of, if any.
func amd64Words(operand x86asm.Arg) assemble.Words {
	register, _ := operand.(x86asm.Reg)
	if offset, ok := amd64Register(register); ok {
		return assemble.WordAt(offset)
	}
	return 0
}

// amd64Register returns where a probe's context has the general register that r is part of.
func amd64Register(r x86asm.Reg) (offset int64, ok bool) {
	dwarfNumbers := [...]uint64{0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15} // in the order of the encoding
	var encoding x86asm.Reg
	switch {
	case r >= x86asm.AL && r <= x86asm.BH:
		encoding = (r - x86asm.AL) % 4
	case r >= x86asm.SPB && r <= x86asm.R15B:
		encoding = r - x86asm.SPB + 4
	case r >= x86asm.AX && r <= x86asm.R15:
		encoding = (r - x86asm.AX) % 16
	default:
		return 0, false
	}
	return hook.AMD64.Register(dwarfNumbers[encoding])
}

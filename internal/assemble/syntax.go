package assemble

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/source"
)

// A statement is an instruction whose text may name a place that is not known yet.
type statement struct {
	Instruction
	// goal is where a jump, a call or a callback leads: a name, or a distance such as "+3".
	goal string
	// mapName is the map that it loads.
	mapName string
}

// A form is one way to write an instruction, as the kernel or LLVM does.
type form struct {
	pattern *regexp.Regexp
	build   func(*operands) statement
}

// forms is tried in order. In a pattern a space stands for any number of them.
var forms = sync.OnceValue(func() (all []form) {
	const number = `[-+]?(?:0x[0-9a-f]+|\d+)`
	parts := strings.NewReplacer(
		"REG", `([rw]\d+)`, "NUM", `(`+number+`)`, "SOURCE", `([rw]\d+|`+number+`)`, "GOAL", `\s+(?:pc\b)?(.+?)(?:\s+<.*>)?`,
		"TYPE", `\(\s*([us]\d+)\s*\*\s*\)`, "ADDRESS", `(r\d+)\s*((?:[-+]\s*`+number+`)?)`, " ", `\s*`,
	)
	add := func(pattern string, build func(*operands) statement) {
		all = append(all, form{regexp.MustCompile(`(?i)^` + parts.Replace(pattern) + `$`), build})
	}
	add(`REG (s?[/%]|s?>>|<<|[-+*&|^]|)= SOURCE( ll|)`, (*operands).arithmetic)
	add(`REG = \* TYPE \( ADDRESS \)`, (*operands).load)
	add(`\* TYPE \( ADDRESS \) = SOURCE`, (*operands).store)
	add(`if\s+REG (==|!=|s?[<>]=?|&) SOURCE\s+gotoGOAL`, (*operands).branch)
	add(`(goto|gotol|may_goto)GOAL`, (*operands).jump)
	add(`call\s+(.+)`, (*operands).call)
	add(`exit`, func(*operands) statement { return plain(asm.Return()) })
	add(`REG = - REG`, (*operands).negation)
	add(`REG = \( s(8|16|32) \) REG`, (*operands).signExtension)
	add(`REG = (be|le|bswap)(16|32|64)\s+REG`, (*operands).byteSwap)
	add(`REG = map\[(.+?)\](?:\[0\] \+ NUM)?`, (*operands).mapAddress)
	add(`REG = ksym\[(\w+)\]`, (*operands).symbol)
	add(`REG = subprog\[(.+)\]`, (*operands).callback)
	add(`lock \* TYPE \( ADDRESS \) ([+&|^])= REG`, (*operands).locked)
	add(`REG = atomic(?:64)?_(\w+) \( TYPE \( ADDRESS \) ,(?: [rw]0 ,)? REG \)`, (*operands).fetch)
	add(`REG = (xchg|cmpxchg)(?:32)?_(32|64) \( ADDRESS ,(?: [rw]0 ,)? REG \)`, (*operands).fetch)
	add(`REG = load_acquire \( TYPE \( ADDRESS \) \)`, func(o *operands) statement {
		return plain(asm.LoadAcquire(o.register(1), o.register(3), o.unsignedSize(2), o.offset(4)))
	})
	add(`store_release \( TYPE \( ADDRESS \) , REG \)`, func(o *operands) statement {
		return plain(asm.StoreRelease(o.register(2), o.register(4), o.unsignedSize(1), o.offset(3)))
	})
	add(`REG = addr_space_cast \( REG , NUM , NUM \)`, (*operands).spaceCast)
	add(`REG = & \( void __percpu \* \) \( REG \)`, func(o *operands) statement { return o.conversion(perCPUOffset) })
	add(`nospec`, func(*operands) statement { return plain(asm.Instruction{OpCode: barrierOp}) })
	add(`callx\s+REG`, (*operands).indirectCall)
	add(`r0 = \* TYPE skb\[ NUM \]`, func(o *operands) statement {
		return plain(asm.Instruction{OpCode: asm.LoadAbsOp(o.unsignedSize(1)), Constant: o.number(2)})
	})
	add(`r0 = \* TYPE skb\[ ADDRESS \]`, func(o *operands) statement {
		return plain(asm.Instruction{OpCode: asm.LoadIndOp(o.unsignedSize(1)), Src: o.register(2), Constant: o.sum(3)})
	})
	return all
})

// parseStatement reads one instruction. opcode is its first byte, or "" if the line does not show it.
func parseStatement(text, opcode string) (statement, error) {
	for _, f := range forms() {
		if match := f.pattern.FindStringSubmatch(text); match != nil {
			o := &operands{match: match, opcode: opcode}
			s := f.build(o)
			if o.err == nil && s.goal == "" {
				o.err = s.Check()
			} else if o.err == nil {
				o.err = checkImmediate(&s.Raw)
			}
			return s, o.err
		}
	}
	for _, word := range []string{"gotox", "ld_pseudo"} {
		if strings.Contains(text, word) {
			return statement{}, fmt.Errorf("the assembler has no %s instruction", word)
		}
	}
	return statement{}, errors.New("this is no instruction or label; write it as the verifier does, as in r0 = *(u32 *)(r1 + 8)")
}

func plain(raw asm.Instruction) statement { return statement{Instruction: Instruction{Raw: raw}} }

// operands are the groups of a form's match. They keep the first error.
type operands struct {
	match  []string
	opcode string
	err    error
}

func (o *operands) fail(format string, args ...any) {
	if o.err == nil {
		o.err = fmt.Errorf(format, args...)
	}
}

func (o *operands) word(i int) string { return strings.ToLower(o.match[i]) }

func (o *operands) isRegister(i int) bool { return o.word(i)[0] == 'r' || o.isNarrow(i) }

func (o *operands) isNarrow(i int) bool { return o.word(i)[0] == 'w' }

func (o *operands) register(i int) asm.Register {
	n, err := strconv.Atoi(o.match[i][1:])
	if err != nil || n > int(asm.R10) {
		o.fail("there is no register %s", o.match[i])
	}
	return asm.Register(n)
}

// parseNumber reads decimal or hexadecimal, of either sign and up to 64 bits. A leading zero is not octal.
func parseNumber(text string) (n int64, ok bool) {
	digits, negative := strings.CutPrefix(strings.TrimPrefix(strings.ToLower(text), "+"), "-")
	base := 10
	if hex, isHex := strings.CutPrefix(digits, "0x"); isHex {
		digits, base = hex, 16
	}
	magnitude, err := strconv.ParseUint(digits, base, 64)
	if negative {
		return -int64(magnitude), err == nil && magnitude <= 1<<63
	}
	return int64(magnitude), err == nil
}

func (o *operands) number(i int) int64 {
	n, ok := parseNumber(o.match[i])
	if !ok {
		o.fail("constant %s does not fit in 64 bits", o.match[i])
	}
	return n
}

// sum reads what follows the register of an address, such as "- 8" or "+ -0x8".
func (o *operands) sum(i int) int64 {
	text := o.match[i]
	if text == "" {
		return 0
	}
	n, ok := parseNumber(strings.TrimSpace(text[1:]))
	if !ok || n != int64(int32(n)) && n != -math.MinInt32 {
		o.fail("offset %s is out of range", text)
	}
	if text[0] == '-' {
		return -n
	}
	return n
}

func (o *operands) offset(i int) int16 {
	n := o.sum(i)
	if n != int64(int16(n)) {
		o.fail("offset %d is out of range: it must be from %d to %d; add the rest to the base register", n, math.MinInt16, math.MaxInt16)
	}
	return int16(n)
}

// size reads a number of bits, or a type such as u32.
func (o *operands) size(i int) asm.Size {
	size, ok := map[string]asm.Size{"8": asm.Byte, "16": asm.Half, "32": asm.Word, "64": asm.DWord}[strings.TrimLeft(o.word(i), "us")]
	if !ok {
		o.fail("there is no type %s; an access has 8, 16, 32 or 64 bits", o.match[i])
		return asm.DWord
	}
	return size
}

func (o *operands) unsignedSize(i int) asm.Size {
	if o.word(i)[0] == 's' {
		o.fail("only a plain load can be signed; write u%s", o.match[i][1:])
	}
	return o.size(i)
}

// withSource completes an operation on the register of group 1 with a register or a constant.
func (o *operands) withSource(op asm.OpCode, i int) asm.Instruction {
	if !o.isRegister(i) {
		return asm.Instruction{OpCode: op.SetSource(asm.ImmSource), Dst: o.register(1), Constant: o.number(i)}
	}
	if o.isNarrow(1) != o.isNarrow(i) {
		o.fail("%s and %s differ in width; write both with r, or both with w", o.match[1], o.match[i])
	}
	return asm.Instruction{OpCode: op.SetSource(asm.RegSource), Dst: o.register(1), Src: o.register(i)}
}

func (o *operands) alu(op asm.ALUOp) asm.OpCode {
	if o.isNarrow(1) {
		return asm.OpCode(asm.ALUClass).SetALUOp(op)
	}
	return asm.OpCode(asm.ALU64Class).SetALUOp(op)
}

// inPlace checks that group i repeats the register of group 1.
func (o *operands) inPlace(i int) {
	if o.register(1) != o.register(i) {
		o.fail("this instruction works in place, so %s and %s must be one register", o.match[1], o.match[i])
	}
}

// signed finds the operation that a table prints with this sign.
func signed[Op comparable](signs map[Op]string, sign string) (op Op) {
	for op, s := range signs {
		if strings.TrimSpace(s) == sign {
			return op
		}
	}
	return op
}

func (o *operands) arithmetic() statement {
	op := signed(aluSigns, o.word(2)+"=")
	raw := o.withSource(o.alu(op), 3)
	if op != asm.Mov || o.isNarrow(1) || o.isRegister(3) {
		if o.match[4] != "" {
			o.fail("ll belongs after a constant that is moved to a 64-bit register")
		}
		return plain(raw)
	}
	huge := raw.Constant < 0 && o.match[3][0] != '-'
	if o.match[4] != "" || o.opcode == "18" || huge || raw.Constant != int64(int32(raw.Constant)) {
		raw = asm.LoadImm(raw.Dst, raw.Constant, asm.DWord)
	}
	return plain(raw)
}

func (o *operands) negation() statement {
	o.inPlace(2)
	return plain(asm.Instruction{OpCode: o.alu(asm.Neg), Dst: o.register(1)})
}

func (o *operands) signExtension() statement {
	op := signed(aluSigns, "= (s"+o.match[2]+")")
	if op == asm.MovSX32 && o.isNarrow(1) {
		o.fail("32 bits leave nothing to extend into; write a plain move")
	}
	return plain(asm.Instruction{OpCode: o.alu(op).SetSource(asm.RegSource), Dst: o.register(1), Src: o.register(3)})
}

func (o *operands) byteSwap() statement {
	o.inPlace(4)
	if o.word(2) == "bswap" {
		return plain(asm.BSwap(o.register(1), o.size(3)))
	}
	return plain(asm.HostTo(map[string]asm.Endianness{"be": asm.BE, "le": asm.LE}[o.word(2)], o.register(1), o.size(3)))
}

func (o *operands) load() statement {
	size := o.size(2)
	if o.isNarrow(1) && (size == asm.DWord || o.word(2)[0] == 's') {
		o.fail("this load fills all 64 bits; write r%d", o.register(1))
	}
	if o.word(2)[0] == 's' && size != asm.DWord {
		return plain(asm.LoadMemSX(o.register(1), o.register(3), o.offset(4), size))
	}
	return plain(asm.LoadMem(o.register(1), o.register(3), o.offset(4), size))
}

func (o *operands) store() statement {
	if o.isRegister(4) {
		return plain(asm.StoreMem(o.register(2), o.offset(3), o.register(4), o.size(1)))
	}
	return plain(asm.Instruction{OpCode: asm.StoreImmOp(o.size(1)), Dst: o.register(2), Offset: o.offset(3), Constant: o.number(4)})
}

func (o *operands) atomic(op asm.AtomicOp, size, base, src int) statement {
	if o.size(size).Sizeof() < 4 {
		o.fail("an atomic operation has 32 or 64 bits")
		return statement{}
	}
	return plain(op.Mem(o.register(base), o.register(src), o.size(size), o.offset(base+1)))
}

func (o *operands) locked() statement {
	return o.atomic(map[string]asm.AtomicOp{"+": asm.AddAtomic, "&": asm.AndAtomic, "|": asm.OrAtomic, "^": asm.XorAtomic}[o.match[4]], 1, 2, 5)
}

func (o *operands) fetch() statement {
	op := signed(fetchNames, o.word(2))
	switch {
	case o.word(2) == "cmpxchg":
		if op = asm.CmpXchg; o.register(1) != asm.R0 {
			o.fail("cmpxchg compares with r0, and leaves its result there")
		}
	case fetchNames[op] == "":
		o.fail("there is no atomic operation %s", o.match[2])
	default:
		o.inPlace(6)
	}
	return o.atomic(op, 3, 4, 6)
}

func (o *operands) branch() statement {
	class := asm.JumpClass
	if o.isNarrow(1) {
		class = asm.Jump32Class
	}
	s := plain(o.withSource(asm.OpCode(class).SetJumpOp(signed(jumpSigns, o.word(2))), 3))
	// The kernel prints the 32 bits of the constant without their sign.
	if n := s.Raw.Constant; strings.HasPrefix(o.word(3), "0x") && n == int64(uint32(n)) {
		s.Raw.Constant = int64(int32(n))
	}
	s.goal = o.match[4]
	return s
}

func (o *operands) jump() statement {
	op := map[string]asm.OpCode{"goto": asm.Ja.Op(asm.ImmSource), "gotol": asm.LongJump("").OpCode, "may_goto": asm.JCOND.Op(asm.ImmSource)}[o.word(1)]
	s := plain(asm.Instruction{OpCode: op})
	s.goal = o.match[2]
	return s
}

// call reads a number, NAME, NAME#NUMBER, or pc+DISTANCE with or without #NAME.
func (o *operands) call() statement {
	name, number, _ := strings.Cut(o.match[1], "#")
	if distance, ok := strings.CutPrefix(name, "pc"); ok && isDistance(distance) {
		return statement{Instruction: CallFunc(nil, source.Location{}), goal: distance}
	}
	if name != "unknown" {
		number = name
	}
	n, isNumber := parseNumber(number)
	if !isNumber {
		if strings.ContainsAny(name, " \t(") {
			o.fail("a call takes one name or number, and finds its arguments in r1 to r5")
		}
		return statement{Instruction: Call(name, source.Location{})}
	}
	// LLVM prints a call of a function as a number too, so the number is judged later.
	if n != int64(int32(n)) {
		o.fail("constant %d does not fit in 32 bits", n)
	}
	return plain(asm.Instruction{OpCode: asm.Call.Op(asm.ImmSource), Constant: n})
}

func isDistance(text string) bool {
	_, ok := parseNumber(text)
	return ok && (text[0] == '+' || text[0] == '-')
}

func (o *operands) callback() statement {
	return statement{Instruction: FuncRef(o.register(1), nil, source.Location{}), goal: o.match[2]}
}

// symbol loads the address of a kernel variable, whose type the text does not give.
func (o *operands) symbol() statement {
	s := plain(asm.LoadImm(o.register(1), 0, asm.DWord))
	s.Symbol = &Symbol{Declaration: &btf.Var{Name: o.match[2], Linkage: btf.ExternVar}}
	return s
}

func (o *operands) mapAddress() statement {
	if o.match[3] == "" {
		return statement{Instruction: MapPointer(o.register(1), nil, source.Location{}), mapName: o.match[2]}
	}
	offset := o.number(3)
	if offset < 0 || offset > math.MaxInt32 {
		o.fail("offset %d is outside any map's value", offset)
	}
	return statement{Instruction: MapValue(o.register(1), nil, uint32(offset), source.Location{}), mapName: o.match[2]}
}

package usdt

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/hook"
)

var errOperand = errors.New("that is not a constant, a general register or plain memory")

var types = map[string]btf.Type{
	"1": btfbuilder.U8, "2": btfbuilder.U16, "4": btfbuilder.U32, "8": btfbuilder.U64,
	"-1": btfbuilder.S8, "-2": btfbuilder.S16, "-4": btfbuilder.S32, "-8": btfbuilder.S64,
}

// Arguments returns a site's arguments. Each is SIZE@OPERAND, in the syntax of
// the assembler, with a negative size if it is signed.
func (f *File) Arguments(site Site, arch hook.Arch) []hook.Argument {
	var arguments []hook.Argument
	for i, text := range splitOperands(site.operands) {
		size, operand, sized := strings.Cut(text, "@")
		if !sized { // as the first versions of the header wrote it
			size, operand = "8", text
		}
		argument := hook.Argument{Name: "arg" + strconv.Itoa(i), Type: types[size]}
		var err error
		switch {
		case argument.Type == nil && strings.HasSuffix(size, "f"):
			argument.Type, err = btfbuilder.F64, errors.New("a probe has no floats")
			if strings.TrimPrefix(size, "-") == "4f" {
				argument.Type = btfbuilder.F32
			}
		case argument.Type == nil:
			argument.Type, err = btfbuilder.Void, errors.New("a probe's integers have 1, 2, 4 or 8 bytes")
		case arch == hook.ARM64:
			argument.Place, err = placeARM64(operand)
		default:
			argument.Place, err = f.placeX86(fromIntel(operand), site.Address, arch)
			if inRegister := argument.Place.Form == hook.Direct; err == nil && arch == hook.I386 && inRegister && strings.HasSuffix(size, "8") {
				err = errors.New("that register holds only half of it")
			}
		}
		if err != nil {
			argument.Unavailable = fmt.Sprintf("the marker at %#x gives it as %q, and %v", site.Address, text, err)
		}
		arguments = append(arguments, argument)
	}
	return arguments
}

// splitOperands splits before each size, as an operand may hold spaces. Without sizes it splits at each space.
func splitOperands(text string) (operands []string) {
	sized := false
	for field := range strings.FieldsSeq(text) {
		size, _, marked := strings.Cut(field, "@")
		_, err := strconv.Atoi(strings.TrimSuffix(size, "f"))
		if startsOne := marked && err == nil; startsOne || !sized {
			operands, sized = append(operands, field), startsOne
		} else {
			operands[len(operands)-1] += " " + field
		}
	}
	return operands
}

// number reads an assembler's integer, of either sign and up to 64 bits.
func number(text string) (int64, bool) {
	if n, err := strconv.ParseInt(text, 0, 64); err == nil {
		return n, true
	}
	n, err := strconv.ParseUint(text, 0, 64)
	return int64(n), err == nil
}

// amd64Names are in the order of DWARF's numbers, each from its widest name down.
var amd64Names = [][]string{
	{"rax", "eax", "ax", "al", "ah"}, {"rdx", "edx", "dx", "dl", "dh"}, {"rcx", "ecx", "cx", "cl", "ch"}, {"rbx", "ebx", "bx", "bl", "bh"},
	{"rsi", "esi", "si", "sil"}, {"rdi", "edi", "di", "dil"}, {"rbp", "ebp", "bp", "bpl"}, {"rsp", "esp", "sp", "spl"},
	{"r8", "r8d", "r8w", "r8b"}, {"r9", "r9d", "r9w", "r9b"}, {"r10", "r10d", "r10w", "r10b"}, {"r11", "r11d", "r11w", "r11b"},
	{"r12", "r12d", "r12w", "r12b"}, {"r13", "r13d", "r13w", "r13b"}, {"r14", "r14d", "r14w", "r14b"}, {"r15", "r15d", "r15w", "r15b"},
}

func registerAMD64(text string) (offset, size int64, ok bool) {
	const highByte = 4
	name, marked := strings.CutPrefix(strings.TrimSpace(text), "%")
	for n, names := range amd64Names {
		if i := slices.Index(names, name); i >= 0 && marked {
			if offset, _ = hook.AMD64.Register(uint64(n)); i == highByte {
				offset++
			}
			return offset, int64(max(8>>i, 1)), true
		}
	}
	return 0, 0, false
}

// placeX86 reads $CONSTANT, %REGISTER or DISPLACEMENT(BASE,INDEX,SCALE).
func (f *File) placeX86(operand string, site uint64, arch hook.Arch) (hook.Place, error) {
	if offset, _, ok := registerAMD64(operand); ok {
		return hook.Place{Offset: offset}, nil
	}
	operand, constant := strings.CutPrefix(operand, "$")
	displacement, inside, indirect := strings.Cut(operand, "(")
	inside, closed := strings.CutSuffix(inside, ")")
	offset, symbolic, err := f.sum(displacement)
	registers := strings.Split(inside, ",")
	switch {
	case err != nil:
		return hook.Place{}, err
	case operand == "", indirect != closed, indirect && (constant || inside == ""), len(registers) > 3:
		return hook.Place{}, errOperand
	case inside == "%rip" && symbolic:
		return hook.Place{Offset: hook.AMD64.InstructionPointer(), Through: []int64{offset - int64(site)}}, nil
	case symbolic && f.movable:
		return hook.Place{}, errors.New("that address is not known until the file is loaded")
	case constant:
		return hook.Place{Form: hook.Constant, Offset: offset}, nil
	}
	place := hook.Place{Form: hook.AtSum, Offset: offset}
	scales := []int64{1, 1}
	if len(registers) == 3 {
		if scales[1], _ = number(strings.TrimSpace(registers[2])); !slices.Contains([]int64{1, 2, 4, 8}, scales[1]) {
			return hook.Place{}, errOperand
		}
	}
	for i, name := range registers[:min(len(registers), 2)] {
		if register, size, _ := registerAMD64(name); size == arch.WordSize() {
			place.Terms = append(place.Terms, hook.Term{Register: register, Scale: scales[i]})
		} else if name != "" {
			return hook.Place{}, errOperand
		}
	}
	return place, nil
}

// sum adds up numbers and at most one symbol, as in 8+table or table-4.
func (f *File) sum(text string) (total int64, symbolic bool, err error) {
	for text != "" {
		end := 1 + strings.IndexAny(text[1:]+"+", "+-")
		term := strings.TrimPrefix(text[:end], "+")
		text = text[end:]
		if n, ok := number(term); ok {
			total += n
			continue
		}
		// Position-independent 32-bit code keeps the address of its global offset table in a register.
		if name, relative := strings.CutSuffix(term, "@GOTOFF"); relative {
			address, err := f.symbol(name)
			table, tableErr := f.symbol("_GLOBAL_OFFSET_TABLE_")
			if err := cmp.Or(err, tableErr); err != nil {
				return 0, false, err
			}
			total += int64(address - table)
			continue
		}
		if symbolic || term == "" || strings.ContainsAny(term, "-%:@ ") {
			return 0, false, errOperand
		}
		address, err := f.symbol(term)
		if err != nil {
			return 0, false, err
		}
		total, symbolic = total+int64(address), true
	}
	return total, symbolic, nil
}

func registerARM64(name string) (offset int64, ok bool) {
	if name == "sp" {
		return hook.ARM64.StackPointer(), true
	}
	if !strings.HasPrefix(name, "x") && !strings.HasPrefix(name, "w") {
		return 0, false
	}
	n, err := strconv.ParseUint(name[1:], 10, 8)
	offset, _ = hook.ARM64.Register(n)
	return offset, err == nil && n <= 30
}

// placeARM64 reads a constant, a register, [BASE, OFFSET] or [BASE, INDEX, lsl SHIFT].
func placeARM64(operand string) (hook.Place, error) {
	operand = strings.NewReplacer("#", "", " ", "").Replace(operand)
	if n, ok := number(operand); ok || operand == "xzr" || operand == "wzr" {
		return hook.Place{Form: hook.Constant, Offset: n}, nil
	}
	if offset, ok := registerARM64(operand); ok {
		return hook.Place{Offset: offset}, nil
	}
	inside, opened := strings.CutPrefix(operand, "[")
	inside, closed := strings.CutSuffix(inside, "]")
	parts := strings.Split(inside, ",")
	base, ok := registerARM64(parts[0])
	if !opened || !closed || !ok || parts[0][0] == 'w' || len(parts) > 3 {
		return hook.Place{}, errOperand
	}
	place := hook.Place{Form: hook.AtSum, Terms: []hook.Term{{Register: base, Scale: 1}}}
	if len(parts) == 1 {
		return place, nil
	}
	if place.Offset, ok = number(parts[1]); ok && len(parts) == 2 {
		return place, nil
	}
	index, ok := registerARM64(parts[1])
	shift := slices.Index([]string{"lsl0", "lsl1", "lsl2", "lsl3"}, append(parts, "lsl0")[2])
	if !ok || parts[1][0] != 'x' || shift < 0 {
		return hook.Place{}, errOperand
	}
	place.Offset, place.Terms = 0, append(place.Terms, hook.Term{Register: index, Scale: 1 << shift})
	return place, nil
}

package assemble

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/source"
)

// A textLine is an instruction of a text, with what the lines around it say about it.
type textLine struct {
	statement
	place    place
	numbered bool
	marks    []mark // that stand before it
	// symbol is that of its relocation in llvm-objdump's output, and encoded says that its bytes are there too.
	symbol  string
	encoded bool
	// address tells a log's maps of one name apart.
	address int64
}

// place is an instruction's number in its section.
type place struct {
	section string
	slot    int
}

// A mark is a label, a symbol of an object or the heading of a function.
type mark struct {
	name      string
	at        source.Location
	isSymbol  bool
	signature *btf.Func
}

type linePatterns struct {
	logSign, state, numbered, section, symbol, relocation, heading, label, comment, pointer, mapName, offset *regexp.Regexp
}

var patterns = sync.OnceValue(func() linePatterns {
	return linePatterns{
		logSign:    regexp.MustCompile(`(?m)^\s*(processed \d+ insns|func#\d+ @|from \d+ to \d+|\d+: (frame\d+: )?R\d+\w*=|\d+: \(\w\w\) .*; (frame\d+: )?R\d+\w*=)`),
		state:      regexp.MustCompile(`^(\d+): (?:frame\d+: )?R\d`),
		numbered:   regexp.MustCompile(`^(\d+):\s*(?:(?:\d+ +)?[.\d]{10} )?(?:\(([0-9a-f]{2})\)\s*|((?:[0-9a-f]{2}\s){8,16})\s*)?(\S.*)$`),
		section:    regexp.MustCompile(`^Disassembly of section (.+):$`),
		symbol:     regexp.MustCompile(`^(?:[0-9a-f]{8,16} )?<(.+)>:$`),
		relocation: regexp.MustCompile(`^[0-9a-f]{8,16}:\s+(R_BPF_\w+|CO-RE)\s+(.+)$`),
		heading:    regexp.MustCompile(`^([\w *]*?)([\w.]+)\((.*)\):$`),
		label:      regexp.MustCompile(`^([\pL_.$][^\s:=\[]*):\s*(\S.*)$`),
		comment:    regexp.MustCompile(`;|//|(?:^|\s)#|\s(?:r|fp)[-+\d]+: \S+ -> `), // the last is how a log follows the stack's addresses
		pointer:    regexp.MustCompile(`\bR(\d+)\w*=(\w+)(\([^)]*)?`),
		mapName:    regexp.MustCompile(`\bmap=([^,]+)`),
		offset:     regexp.MustCompile(`\b(?:off|imm)=(\w+)`),
	}
})

// reader gathers the lines of a text.
type reader struct {
	linePatterns
	// isLog says that the text is a verifier's log, which has prose between its instructions.
	isLog   bool
	lines   []*textLine
	marks   []mark // not yet followed by an instruction
	current string // section
}

func readLines(text, file string) (*reader, error) {
	text, err := source.WithoutBOM(text)
	if err != nil {
		return nil, err
	}
	text = source.UnifyLineEndings(text)
	r := &reader{linePatterns: patterns()}
	r.isLog = r.logSign.MatchString(text)
	number := 0
	for whole := range strings.SplitSeq(text, "\n") {
		number++
		at := source.Location{File: file, Line: number, Column: 1 + len(whole) - len(strings.TrimLeft(whole, " \t")), Text: whole}
		if err := r.read(strings.TrimSpace(whole), at); err != nil {
			return nil, &source.Error{At: at, Err: err}
		}
	}
	return r, nil
}

func (r *reader) read(text string, at source.Location) error {
	remark := ""
	if start := r.comment.FindStringIndex(text); start != nil {
		text, remark = strings.TrimSpace(text[:start[0]]), text[start[1]:]
	}
	if r.isLog {
		return r.readLog(text, remark, at)
	}
	if text == "" || strings.Contains(text, "file format elf") {
		return nil
	}
	if match := r.relocation.FindStringSubmatch(text); match != nil {
		return r.relocate(match[1], match[2])
	}
	if strings.HasSuffix(text, ":") {
		r.readMark(text, at)
		return nil
	}
	if match := r.numbered.FindStringSubmatch(text); match != nil {
		return r.addNumbered(match, at)
	}
	if match := r.label.FindStringSubmatch(text); match != nil {
		r.marks, text = append(r.marks, mark{name: match[1], at: at}), match[2]
	}
	s, err := parseStatement(text, "")
	r.add(&textLine{statement: s, place: place{section: r.current}}, at)
	return err
}

func (r *reader) readMark(text string, at source.Location) {
	if match := r.section.FindStringSubmatch(text); match != nil {
		r.current = match[1]
	} else if match := r.symbol.FindStringSubmatch(text); match != nil {
		r.marks = append(r.marks, mark{name: match[1], at: at, isSymbol: true})
	} else if match := r.heading.FindStringSubmatch(text); match != nil {
		r.marks = append(r.marks, mark{name: match[2], at: at, signature: parseSignature(match[1], match[2], match[3])})
	} else {
		r.marks = append(r.marks, mark{name: cmp.Or(strings.TrimSpace(text[:len(text)-1]), text), at: at})
	}
}

func (r *reader) add(l *textLine, at source.Location) {
	l.At, l.marks, r.marks = at, r.marks, nil
	r.lines = append(r.lines, l)
}

func (r *reader) addNumbered(match []string, at source.Location) error {
	slot, err := strconv.ParseInt(match[1], 10, 32)
	if err != nil {
		return fmt.Errorf("no program has an instruction %s", match[1])
	}
	l := &textLine{place: place{r.current, int(slot)}, numbered: true, encoded: match[3] != ""}
	if l.statement, err = parseStatement(match[4], match[2]); l.encoded && (err == nil || match[4] == "<unknown>") {
		err = l.consultBytes(match[3], err == nil)
	}
	l.Prunable = true
	r.add(l, at)
	return err
}

var errUnknownBytes = errors.New("neither llvm-objdump nor the assembler knows this instruction")

// consultBytes takes from llvm-objdump's bytes what its text leaves out. It prints the call of a function
// as that of a helper, and an instruction that is newer than itself as an older one or not at all.
func (l *textLine) consultBytes(digits string, hasText bool) error {
	data, _ := hex.DecodeString(strings.Join(strings.Fields(digits), ""))
	decoded, err := asm.AppendInstructions(nil, bytes.NewReader(data), byteOrder(), "linux")
	if err != nil || len(decoded) != 1 {
		return errors.New("these bytes are not one instruction")
	}
	found := Instruction{Raw: decoded[0]}
	alike := hasText && found.opcode() == l.opcode() && found.Raw.Dst == l.Raw.Dst
	switch {
	case alike && found.Raw.IsFunctionCall() && l.Raw.IsBuiltinCall():
		l.Raw.Src = asm.PseudoCall
	case alike && found.isMoveWith(spaceCastOffset), l.isIndirectCall() && found.isIndirectCall():
		l.Raw = found.Raw
	case alike && found.Raw.OpCode.Class().IsALU() && found.Raw.Offset != 0:
		return errUnknownBytes
	case alike && found.Raw.OpCode.Class().IsALU() && found.Since() != "" && l.Since() == "",
		alike && l.Raw.OpCode.AtomicOp() == asm.AddAtomic:
		l.Raw.OpCode = found.Raw.OpCode
	case !hasText:
		l.statement, err = parseStatement(found.format(fmt.Sprintf("%+d", found.distance())), fmt.Sprintf("%02x", found.opcode()))
		if again, _ := l.Bytes(); err != nil || l.goal == "" && !bytes.Equal(again, data) {
			return errUnknownBytes
		}
	}
	return nil
}

func (r *reader) relocate(kind, symbol string) error {
	if len(r.lines) == 0 {
		return errors.New("a relocation comes after its instruction")
	}
	if last := r.lines[len(r.lines)-1]; kind == "CO-RE" {
		last.Flaw = "text cannot carry this instruction's CO-RE relocation; take the code from elf.open, or delete the relocation's line to keep the number as it is"
	} else {
		last.symbol = symbol
	}
	return nil
}

// readLog takes the instructions from a verifier's log, and what it says of their registers.
func (r *reader) readLog(text, remark string, at source.Location) error {
	if match := r.numbered.FindStringSubmatch(text); match != nil && match[2] != "" {
		if err := r.addNumbered(match, at); err != nil {
			return err
		}
		r.identify(r.lines[len(r.lines)-1], remark)
	} else if match := r.state.FindStringSubmatch(text); match != nil && len(r.lines) > 0 {
		if last := r.lines[len(r.lines)-1]; match[1] == strconv.Itoa(last.place.slot+2) {
			r.identify(last, text)
		}
	} else if s, err := parseStatement(text, ""); err == nil { // someone has added it
		r.add(&textLine{statement: s}, at)
	} else if name, ok := strings.CutSuffix(text, ":"); ok && name != "" && !strings.ContainsAny(name, " 0123456789") && name != "caller" && name != "callee" {
		r.marks = append(r.marks, mark{name: name, at: at})
	}
	return nil
}

// identify turns a wide load back into what it was. The log prints the address that the kernel put in
// its place, and only the state of the registers after it says of what.
func (r *reader) identify(l *textLine, state string) {
	if !l.Raw.IsConstantLoad(asm.DWord) {
		return
	}
	for _, match := range r.pointer.FindAllStringSubmatch(state, -1) {
		kind, details := match[2], match[3]
		if match[1] != strconv.Itoa(int(l.Raw.Dst)) {
			continue
		}
		var offset int64
		for _, part := range r.offset.FindAllStringSubmatch(details, -1) {
			n, _ := parseNumber(part[1])
			offset += n
		}
		name := fmt.Sprintf("%#x", uint64(l.Raw.Constant-offset))
		if named := r.mapName.FindStringSubmatch(details); named != nil {
			name = named[1]
		}
		switch {
		case kind == "map_ptr":
			l.Raw, l.mapName, l.address = pseudoLoad(l.Raw.Dst, asm.PseudoMapFD, 0), name, l.Raw.Constant
		case kind == "map_value":
			l.Raw, l.mapName, l.address = pseudoLoad(l.Raw.Dst, asm.PseudoMapValue, offset<<32), name, l.Raw.Constant-offset
		case kind == "func":
			l.Raw, l.goal = pseudoLoad(l.Raw.Dst, asm.PseudoFunc, 0), fmt.Sprintf("%+d", int32(l.Raw.Constant))
		case strings.Contains(kind, "ptr_") || strings.HasSuffix(kind, "mem"):
			l.Flaw = "the log gives the address of a kernel variable here, and not its name; take the code from elf.open"
		}
		return
	}
}

// parseSignature makes a function's type from a heading. A listing gives only the
// names of types, so a struct becomes a declaration and any other name an integer.
func parseSignature(result, name, params string) *btf.Func {
	proto := &btf.FuncProto{Return: parseType(result)}
	for i, param := range strings.Split(params, ",") {
		if param = strings.TrimSpace(param); param == "" || param == "void" {
			continue
		}
		typ, name := param, fmt.Sprint("arg", i)
		if cut := strings.LastIndexAny(param, " *") + 1; cut > 0 && cut < len(param) {
			typ, name = param[:cut], param[cut:]
		}
		proto.Params = append(proto.Params, btf.FuncParam{Name: Identifier(name), Type: parseType(typ)})
	}
	return &btf.Func{Name: Identifier(name), Type: proto}
}

func parseType(text string) btf.Type {
	name := strings.Trim(text, " *")
	var typ btf.Type
	switch keyword, tag, _ := strings.Cut(name, " "); {
	case name == "":
		typ = longType
	case name == "void":
		typ = &btf.Void{}
	case (keyword == "struct" || keyword == "union") && strings.Contains(text, "*"):
		typ = &btf.Fwd{Name: Identifier(tag), Kind: map[string]btf.FwdKind{"union": btf.FwdUnion}[keyword]}
	case !strings.Contains(name, "long") && strings.HasSuffix(name, "int"), strings.Contains(name, "32"):
		typ = &btf.Int{Name: name, Size: 4}
	default:
		typ = &btf.Int{Name: name, Size: 8}
	}
	for range min(strings.Count(text, "*"), 8) {
		typ = &btf.Pointer{Target: typ}
	}
	return typ
}

package assemble

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/fault"
)

// Text is assembly, with what it cannot say for itself.
type Text struct {
	Source string
	// File is the name that the instructions' lines get.
	File string
	// Maps are what its names stand for. A symbol of an object means the value of one that is in Variables too.
	Maps      map[string]Map
	Variables map[string]bool
	// Entry picks one of several programs.
	Entry string
}

// Parse reads what the verifier's log, llvm-objdump and Listing print, or the same with labels,
// into a list like Flatten's. An instruction that needs something which the text lacks gets a Flaw.
func Parse(text Text) ([]Instruction, error) {
	r, err := readLines(text.Source, text.File)
	if err != nil {
		return nil, err
	}
	if r.current != "" && len(r.lines) > 0 && !slices.ContainsFunc(r.lines, func(l *textLine) bool { return l.numbered }) {
		return nil, blame(r.lines[0].At, "an object's calls need the numbers of its instructions; leave out llvm-objdump's --no-leading-addr")
	}
	p := &parser{Text: text, isLog: r.isLog, byPlace: map[place]int{}, byName: map[string][]int{}, starts: map[int]*Func{}, targets: map[int]string{}}
	if err := p.arrange(r.lines); err != nil {
		return nil, err
	}
	p.lines = append(p.lines, &textLine{marks: r.marks}) // so that the end can be a goal
	p.index()
	if len(p.lines) > 1 {
		p.starts[0] = &Func{Name: "main", At: p.lines[0].At}
	}
	for i := range p.lines[:len(p.lines)-1] {
		if err := p.resolve(i); err != nil {
			return nil, blame(p.lines[i].At, "%w", err)
		}
	}
	return p.list()
}

// parser joins the lines of a text into functions. It knows a line by its index.
type parser struct {
	Text
	isLog   bool
	lines   []*textLine
	slots   []int // of each line, as they stand now
	byPlace map[place]int
	byName  map[string][]int
	starts  map[int]*Func
	// targets are the labels of the lines that jumps reach by distance.
	targets map[int]string
	suffix  string
}

// arrange puts numbered lines in order and drops repeats, since a log follows paths.
// A line without a number stays behind the one before it.
func (p *parser) arrange(lines []*textLine) error {
	seen, sections := map[place]*textLine{}, map[string]int{}
	addresses, namesakes := map[int64]string{}, map[string]int{}
	last := place{slot: -1}
	for _, l := range lines {
		if !l.numbered {
			l.place, p.lines = last, append(p.lines, l)
			continue
		}
		last = l.place
		if _, ok := sections[last.section]; !ok {
			sections[last.section] = len(sections)
		}
		if first := seen[last]; first == nil {
			seen[last], p.lines = l, append(p.lines, l)
		} else if !first.absorb(l) {
			return blame(l.At, "line %d has another instruction %d; parse one listing at a time, and leave the number off a line that you add", first.At.Line, last.slot)
		} else {
			p.isLog = true
		}
	}
	slices.SortStableFunc(p.lines, func(a, b *textLine) int {
		return cmp.Or(sections[a.place.section]-sections[b.place.section], a.place.slot-b.place.slot)
	})
	for _, l := range p.lines {
		if l.address != 0 && addresses[l.address] == "" {
			addresses[l.address] = l.mapName
			if namesakes[l.mapName]++; namesakes[l.mapName] > 1 {
				addresses[l.address] += fmt.Sprint("#", namesakes[l.mapName])
			}
		}
		l.mapName = cmp.Or(addresses[l.address], l.mapName)
	}
	return nil
}

// absorb reports whether another line shows the same instruction. Only one of them may have the state that identifies a wide load.
func (l *textLine) absorb(again *textLine) bool {
	if l.Raw.OpCode.IsDWordLoad() && again.Raw.OpCode.IsDWordLoad() && l.Raw.Dst == again.Raw.Dst && l.Raw.Src != again.Raw.Src {
		if l.Raw.Src == 0 {
			l.Raw, l.goal, l.mapName, l.address = again.Raw, again.goal, again.mapName, again.address
		}
		return true
	}
	mine, _ := l.Bytes()
	theirs, _ := again.Bytes()
	return bytes.Equal(mine, theirs) && l.goal == again.goal && l.Kfunc == again.Kfunc
}

// fragments numbers the texts without instruction numbers, whose labels must differ as several may go into one function.
var fragments atomic.Int64

func (p *parser) index() {
	slot := 0
	for i, l := range p.lines {
		p.slots = append(p.slots, slot)
		slot += l.slots()
		if l.numbered {
			p.byPlace[l.place] = i
		}
		for _, m := range l.marks {
			p.byName[m.name] = append(p.byName[m.name], i)
		}
	}
	if len(p.byPlace) == 0 {
		p.suffix = fmt.Sprint(".", fragments.Add(1))
	}
}

// away finds the line at a distance from another: by their numbers, or without any by counting.
func (p *parser) away(from int, distance int64) (to int, ok bool) {
	if l := p.lines[from]; l.numbered {
		to, ok = p.byPlace[place{l.place.section, l.place.slot + 1 + int(distance)}]
		return to, ok
	}
	return slices.BinarySearch(p.slots, p.slots[from]+1+int(distance))
}

// lacks is the flaw of an instruction that leads out of the text.
func (p *parser) lacks(from int, distance int64) string {
	l := p.lines[from]
	if !l.numbered {
		return fmt.Sprintf("no instruction of the text starts at the distance %+d", distance)
	}
	flaw := fmt.Sprintf("this leads to instruction %d, which the text lacks", l.place.slot+1+int(distance))
	if p.isLog {
		flaw += "; a log has only the paths that the verifier took"
	}
	return flaw
}

func (p *parser) resolve(i int) error {
	l := p.lines[i]
	if next := l.place.slot + l.slots(); p.isLog && l.numbered && l.fallsThrough() && p.lines[i+1].place != l.place {
		if _, ok := p.byPlace[place{l.place.section, next}]; !ok {
			l.Flaw = p.lacks(i, int64(l.slots()-1))
		}
	}
	switch {
	case l.isIndirectCall():
	case l.IsJump():
		return p.resolveJump(i)
	case l.symbol != "":
		return p.resolveSymbol(i)
	case l.mapName != "":
		if l.Map = p.Maps[l.mapName]; l.Map == nil {
			l.Map = absentMap(l.mapName)
		}
	case isDistance(l.goal):
		distance, _ := parseNumber(l.goal)
		p.referTo(i, distance)
	case l.goal != "":
		return p.referByName(i, l.goal)
	case l.Kfunc != "" && p.byName[l.Kfunc] != nil:
		return p.referByName(i, l.Kfunc)
	case l.Raw.IsFunctionCall(), l.Raw.IsBuiltinCall():
		return p.resolveNumberedCall(i)
	}
	return nil
}

func (p *parser) resolveJump(i int) error {
	l := p.lines[i]
	distance, isNumber := parseNumber(l.goal)
	if !isNumber || p.byName[l.goal] != nil {
		l.Target = l.goal
		return nil
	}
	if l.setDistance(int(distance)); l.distance() != distance || distance != int64(int32(distance)) {
		return fmt.Errorf("the distance %s does not fit in this jump; use a label", l.goal)
	}
	to, ok := p.away(i, distance)
	first := min(i, to)
	if !ok && distance < 0 { // it may land in the second half of the line before
		first = max(first-1, 0)
	}
	for _, passed := range p.lines[first:min(max(i, to), len(p.lines))] {
		if !l.numbered && passed.Raw.IsConstantLoad(asm.DWord) && passed.mapName == "" && passed.goal == "" && !slices.Contains(strings.Fields(strings.ToLower(passed.At.Text)), "ll") {
			return fmt.Errorf("this jumps over line %d, whose constant takes two slots; write ll after that and count both, or use a label", passed.At.Line)
		}
	}
	if !ok {
		l.Target, l.Flaw = fmt.Sprintf("pc%+d", distance), p.lacks(i, distance)
		return nil
	}
	if p.targets[to] == "" {
		p.targets[to] = fmt.Sprintf(".L%d%s", p.slots[to], p.suffix)
		for p.byName[p.targets[to]] != nil {
			p.targets[to] += "'"
		}
	}
	l.Target = p.targets[to]
	return nil
}

// resolveNumberedCall tells a helper from a function, which LLVM prints alike.
func (p *parser) resolveNumberedCall(i int) error {
	l := p.lines[i]
	to, ok := p.away(i, l.Raw.Constant)
	atSymbol := ok && slices.ContainsFunc(p.lines[to].marks, mark.mayBeFunction)
	switch {
	case l.Raw.IsFunctionCall() && atSymbol && l.place.section == ".text" && to != i:
		p.referTo(i, l.Raw.Constant)
	case l.Raw.IsFunctionCall(), l.numbered && l.Raw.Constant == -1:
		l.Raw.Src, l.Callee = asm.PseudoCall, &Func{Name: "?"}
		l.Flaw = "only a relocation says what this calls; use llvm-objdump -dr"
	case atSymbol && l.place.section == ".text" && !l.encoded:
		l.Flaw = "this may call a helper or a function; leave out llvm-objdump's --no-show-raw-insn"
	default:
		_, err := CallNumber(l.Raw.Constant, l.At)
		return err
	}
	return nil
}

func (m mark) mayBeFunction() bool {
	return m.isSymbol && !strings.HasPrefix(m.name, "LBB") && !strings.HasPrefix(m.name, ".L")
}

// resolveSymbol applies a relocation. Its symbol is a function, a section of code, a kfunc, a map or a variable.
func (p *parser) resolveSymbol(i int) error {
	l := p.lines[i]
	isCall := l.Raw.OpCode.JumpOp() == asm.Call
	slot := int(l.Raw.Constant) / asm.InstructionSize
	if isCall {
		slot = int(l.Raw.Constant) + 1
	}
	to, inCode := p.byPlace[place{l.symbol, slot}]
	switch m := p.Maps[l.symbol]; {
	case !isCall && !l.Raw.OpCode.IsDWordLoad():
		return fmt.Errorf("only a call or a 64-bit load can refer to %s", l.symbol)
	case inCode:
		p.refer(i, to)
	case p.byName[l.symbol] != nil:
		return p.referByName(i, l.symbol)
	case strings.HasPrefix(l.symbol, ".text"):
		l.Flaw = "this refers to a function in " + l.symbol + ", which the text lacks"
	case isCall:
		l.Raw, l.Kfunc = Call("", l.At).Raw, l.symbol
	case m == nil:
		l.Map = absentMap(l.symbol)
		_, err := l.Map.Handle()
		l.Flaw = err.Error()
	case p.Variables[l.symbol] || strings.HasPrefix(l.symbol, "."):
		l.Raw, l.Map = pseudoLoad(l.Raw.Dst, asm.PseudoMapValue, l.Raw.Constant<<32), m
	default:
		l.Raw, l.Map = pseudoLoad(l.Raw.Dst, asm.PseudoMapFD, 0), m
	}
	return nil
}

func (p *parser) referTo(i int, distance int64) {
	if to, ok := p.away(i, distance); ok && to < len(p.lines)-1 {
		p.refer(i, to)
		return
	}
	l := p.lines[i]
	l.Callee, l.Flaw = &Func{Name: fmt.Sprintf("pc%+d", distance)}, p.lacks(i, distance)
	l.setDistance(int(distance))
}

func (p *parser) referByName(i int, name string) error {
	found := p.byName[name]
	if found == nil {
		found = p.byName[Identifier(name)]
	}
	switch {
	case len(found) == 0, found[0] == len(p.lines)-1:
		return fmt.Errorf("the text has no function %s%s", name, fault.Suggest(name, slices.Collect(maps.Keys(p.byName))))
	case len(found) > 1:
		return fmt.Errorf("the text has %d functions or labels named %s", len(found), name)
	}
	p.refer(i, found[0])
	return nil
}

// refer makes line i call, or load the address of, the function that starts at another.
func (p *parser) refer(i, to int) {
	l, callee := p.lines[i], p.startAt(to)
	if l.Raw.OpCode.IsDWordLoad() {
		l.Raw = pseudoLoad(l.Raw.Dst, asm.PseudoFunc, 0)
	} else {
		l.Raw = CallFunc(callee, l.At).Raw
	}
	l.Callee, l.Kfunc = callee, ""
}

func (p *parser) startAt(i int) *Func {
	if p.starts[i] == nil {
		p.starts[i] = &Func{Name: fmt.Sprint("func_", p.slots[i]), At: p.lines[i].At}
		if marks := p.lines[i].marks; len(marks) > 0 {
			p.starts[i].Name = marks[0].name
		}
	}
	return p.starts[i]
}

// cut divides the lines into functions, and reports whether the text named the first.
func (p *parser) cut() (funcs []*Func, named bool) {
	current := &Func{Name: "main"}
	for i, l := range p.lines {
		var labels []Instruction
		for _, m := range l.marks {
			// Hand-written code may have a symbol in the middle of a function.
			apart := i == 0 || p.starts[i] != nil || !p.lines[i-1].fallsThrough() && p.targets[i] == ""
			if i < len(p.lines)-1 && (m.signature != nil || m.mayBeFunction() && apart) {
				fn := p.startAt(i)
				fn.Name, fn.Signature, fn.At, named = m.name, m.signature, m.at, named || i == 0
			} else {
				labels = append(labels, Label(m.name, m.at))
			}
		}
		if p.starts[i] != nil {
			current = p.starts[i]
			funcs = append(funcs, current)
		}
		if name := p.targets[i]; name != "" {
			labels = append(labels, Label(name, l.At))
		}
		if current.Body = append(current.Body, labels...); i < len(p.lines)-1 {
			current.Body = append(current.Body, l.Instruction)
		}
	}
	if funcs == nil {
		funcs = append(funcs, current)
	}
	return funcs, named
}

// list puts the program's entry first.
func (p *parser) list() ([]Instruction, error) {
	funcs, named := p.cut()
	called, inLibrary := map[*Func]bool{}, map[*Func]bool{}
	for i, l := range p.lines {
		called[l.Callee], inLibrary[p.starts[i]] = true, l.place.section == ".text"
	}
	entries := slices.DeleteFunc(slices.Clone(funcs), func(fn *Func) bool { return called[fn] })
	if programs := slices.DeleteFunc(slices.Clone(entries), func(fn *Func) bool { return inLibrary[fn] }); len(programs) > 0 {
		entries = programs
	}
	switch isObject := p.lines[0].place.section != ""; {
	case p.Entry != "":
		i := slices.Index(funcNames(funcs), p.Entry)
		if i < 0 {
			return nil, fmt.Errorf("the text has no function %s; it has %s", p.Entry, strings.Join(funcNames(funcs), ", "))
		}
		return flatten(reachableAmong(funcs[i], funcs)), nil
	case isObject && len(entries) == 1:
		return flatten(reachableAmong(entries[0], funcs)), nil
	case isObject && len(entries) > 1:
		funcs[0].Body[0].Flaw = fmt.Sprintf("the text has the programs %s; give asm.parse one of them as entry", strings.Join(funcNames(entries), ", "))
	}
	flat := flatten(funcs)
	if !named && len(funcs) == 1 && !called[funcs[0]] { // it may be a part of a longer list
		flat = flat[1:]
	}
	return flat, nil
}

// reachableAmong leaves out the stand-ins for functions that the text lacks.
func reachableAmong(entry *Func, funcs []*Func) []*Func {
	return slices.DeleteFunc(entry.Reachable(), func(fn *Func) bool { return !slices.Contains(funcs, fn) })
}

func funcNames(funcs []*Func) (names []string) {
	for _, fn := range funcs {
		names = append(names, fn.Name)
	}
	return names
}

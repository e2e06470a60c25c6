package reader

import (
	"cmp"
	"debug/dwarf"
	"debug/elf"
	"slices"

	"github.com/bpfsh/bpfsh/internal/btf/flat"
)

// object is a function or variable that a job defines. Whether it is output
// depends on the symbol table.
type object struct {
	address  uint64 // 0 for a function whose code was merged or discarded
	name     uint32
	shape    uint32 // the prototype or type
	tags     int32  // an index into job.tags, from 1
	symbols  int32  // the first that it is output for, as an index from 1
	external bool
	inPlace  bool   // the DWARF shows every parameter in C's register for it
	unfit    reason // why its prototype must not be offered
}

const (
	// conventionNoCall marks a function whose parameters the compiler changed.
	conventionNoCall = 3
	// conventionByReference marks a class that is never passed in registers.
	conventionByReference = 4
)

// argumentRegisters holds the DWARF numbers of the registers that C passes integers in.
var argumentRegisters = map[elf.Machine][]uint64{
	elf.EM_X86_64:  {5, 4, 1, 2, 8, 9},
	elf.EM_AARCH64: {0, 1, 2, 3, 4, 5, 6, 7},
}

// resultTakesParameter reports whether a struct is returned through a pointer that comes before the parameters.
func resultTakesParameter(machine elf.Machine, result *entry) bool {
	size, words := result.value[slotSize], uint64(2)
	switch machine {
	case elf.EM_AARCH64: // which has a register for that alone
		return false
	case elf.EM_S390:
		return true
	case elf.EM_ARM:
		words = 1
	}
	return size > words*uint64(result.unit.format.addressSize) || result.value[slotConvention] == conventionByReference
}

// parameter is one of the function being read.
type parameter struct {
	pos        uint32
	name, kind uint32
	passing    passing
}

// identity is what a function or variable inherits along its origins.
type identity struct {
	name, linkageName, kind      uint32
	external, noCall, prototyped bool
	declaring                    uint32 // the entry whose children are the parameters
	typed                        uint32 // the entry that has the type
}

func (w *worker) identify(e *entry) (id identity) {
	var origin entry
	id.declaring = uint32(e.pos)
	abstract := e.tag == dwarf.TagSubprogram
	for hops := 0; ; hops++ {
		if id.name == 0 {
			id.name = w.name(e, slotName)
		}
		if id.linkageName == 0 {
			id.linkageName = w.name(e, slotLinkageName)
		}
		if id.typed == 0 && e.present(slotType) {
			id.kind, id.typed = w.ref(e, slotType), uint32(e.pos)
		}
		id.external = id.external || e.flag(slotExternal)
		id.prototyped = id.prototyped || e.flag(slotPrototyped)
		id.noCall = id.noCall || e.value[slotConvention] == conventionNoCall
		if !e.present(slotOrigin) {
			return id
		}
		if hops == maxChain {
			e.failf("the entry is its own origin")
		}
		w.follow(w.ref(e, slotOrigin), &origin)
		e = &origin
		// A declaration in a class has the parameters too, but not their names.
		if abstract = abstract && !e.flag(slotDeclaration); abstract {
			id.declaring = uint32(e.pos)
		}
	}
}

// eachChild visits the parameters and annotations of parent, and the
// annotations of the parameters. It stops at any other child once enough says so.
func (w *worker) eachChild(parent *entry, enough func() bool, visit func(child *entry, depth int)) {
	child, u := &w.child, parent.unit
	if !parent.children {
		return
	}
	inParameter := false
	for pos, depth := parent.next, 1; depth > 0 && pos < len(u.Data); {
		a, body := u.abbrevAt(pos)
		if a == nil {
			pos, depth = body, depth-1
			continue
		}
		if depth == 1 {
			inParameter = a.action == actParameter || a.tag == tagGNUParameterPack
		}
		wanted := (depth == 1 || depth == 2 && inParameter) && (a.action == actParameter || a.action == actPart)
		if !wanted && depth == 1 && !inParameter && enough() {
			break
		}
		next := 0
		if wanted || a.children && a.has&(1<<slotSibling) != 0 {
			u.decodeAs(a, pos, body, child)
			next = child.next
		} else {
			next = u.pass(a, body)
		}
		w.reread += next - pos
		switch {
		case wanted:
			visit(child, depth)
		case a.children && a.has&(1<<slotSibling) != 0 && !inParameter:
			if pos = int(w.ref(child, slotSibling)); pos < next {
				child.failf("its sibling does not follow it")
			}
			continue
		}
		if pos = next; a.children {
			depth++
		}
	}
	w.settle(parent)
}

// function reads the definition at pos.
func (w *worker) function(pos uint32) {
	var e, declaring entry
	w.follow(pos, &e)
	id := w.identify(&e)
	fn := object{address: w.entryAddress(&e), name: id.linkageName, external: id.external}
	if fn.name == 0 {
		fn.name = id.name
	}
	if fn.name == 0 || e.unit.assembly || e.unit.skipped {
		return
	}
	w.follow(id.declaring, &declaring)
	tags, variadic := w.readParameters(&declaring)

	w.pending = append(w.pending[:0], 0, flat.Info(flat.Proto, 0), id.kind)
	for _, p := range w.parameters {
		if w.pending = append(w.pending, p.name, p.kind); p.name == 0 || p.kind == 0 {
			fn.unfit = unnamedParameters
		}
	}
	if variadic {
		w.pending = append(w.pending, 0, 0)
	}
	count := (len(w.pending) - 3) / 2
	if count > flat.MaxItems {
		e.failf("a function has over %d parameters", flat.MaxItems)
	}
	w.pending[1] |= uint32(count)
	switch {
	case e.unit.language == languageGo:
		fn.unfit = goFunctions
	case count == 0 && id.kind == 0 && !id.prototyped && !declaring.unit.hasTypes:
		fn.unfit = untypedFunctions
	case w.passingOf(id) == throughPointer, w.passingOf(id) == packedInMemory:
		fn.unfit = hiddenResults
	case id.noCall, slices.ContainsFunc(w.parameters, func(p parameter) bool { return p.passing == packedInMemory }):
		fn.unfit = movedParameters
	case fn.address != 0:
		var moved bool
		if moved, fn.inPlace = w.checkParameters(&e, id, fn.address); moved {
			fn.unfit = movedParameters
		}
	}
	if fn.unfit == 0 {
		fn.shape = w.addExtra(w.pending...)
		w.words[w.extras[len(w.extras)-1].start] = private
		fn.tags = w.keepTags(tags)
	}
	w.job.functions = append(w.job.functions, fn)
}

func (w *worker) keepTags(tags []annotation) int32 {
	if len(tags) == 0 {
		return 0
	}
	w.job.tags = append(w.job.tags, tags)
	return int32(len(w.job.tags))
}

func (w *worker) readParameters(fn *entry) (tags []annotation, variadic bool) {
	w.parameters = w.parameters[:0]
	// GCC has no annotations, and keeps the parameters of a C function together.
	enough := func() bool { return len(w.parameters) > 0 && fn.unit.byGCC && fn.unit.language == languageC }
	w.eachChild(fn, enough, func(child *entry, depth int) {
		switch child.tag {
		case dwarf.TagFormalParameter:
			id := w.identify(child)
			p := parameter{pos: uint32(child.pos), name: id.name, kind: id.kind}
			p.passing = w.passingOf(id)
			w.parameters = append(w.parameters, p)
		case dwarf.TagUnspecifiedParameters:
			variadic = true
		case tagLLVMAnnotation:
			index := -1
			if depth > 1 {
				index = len(w.parameters) - 1
			}
			if t, ok := w.annotation(child, index); ok && t.kind == flat.DeclTag {
				tags = append(tags, t)
			}
		}
	})
	return tags, variadic
}

// passing is how C passes or returns a type.
type passing uint8

const (
	inRegister     passing = 1 + iota // or not at all, for void
	throughPointer                    // if it is a result
	packedInMemory                    // though it is small enough for the registers in which a kernel looks for it
	otherwise
)

func (w *worker) passingOf(id identity) passing {
	if id.kind == 0 {
		return inRegister
	}
	cached := &w.passings[id.kind%uint32(len(w.passings))]
	if cached.kind == id.kind {
		return cached.passing
	}
	var typed, base entry
	w.follow(id.typed, &typed)
	result := otherwise
	if !w.underlying(&typed, &base) {
		result = inRegister
	} else {
		switch encoding := base.value[slotEncoding]; base.tag {
		case dwarf.TagPointerType, dwarf.TagReferenceType, dwarf.TagRvalueReferenceType:
			result = inRegister
		case dwarf.TagBaseType, dwarf.TagEnumerationType:
			if size := base.value[slotSize]; size >= 1 && size <= 8 && encoding != encodingFloat && encoding != encodingComplex {
				result = inRegister
			}
		case dwarf.TagStructType, dwarf.TagUnionType, dwarf.TagClassType:
			if resultTakesParameter(w.in.file.Machine, &base) {
				result = throughPointer
			} else if visits := 0; w.in.file.Machine == elf.EM_X86_64 && w.misaligned(base, 0, &visits) {
				result = packedInMemory
			}
		}
	}
	cached.kind, cached.passing = id.kind, result
	return result
}

// misaligned reports whether a type that starts at a byte has a number or a pointer out of its alignment.
func (w *worker) misaligned(e entry, at uint64, visits *int) bool {
	const mostVisits = 256 // for unions, as the type has at most 16 bytes
	var inner entry
	switch *visits++; {
	case *visits > mostVisits:
		return false
	case e.tag == dwarf.TagArrayType:
		return w.underlying(&e, &inner) && w.misaligned(inner, at, visits)
	case e.tag == dwarf.TagPointerType:
		return at%uint64(e.unit.format.addressSize) != 0
	case e.action != actComposite:
		size, _ := e.number(slotSize)
		if e.value[slotEncoding] == encodingComplex {
			size /= 2
		}
		return size > 0 && at%size != 0
	}
	if !e.children {
		return false
	}
	for depth := 1; depth > 0 && e.next < len(e.unit.Data); {
		e.unit.decode(e.next, &e)
		if w.reread += e.next - e.pos; e.abbrev == nil {
			depth--
			continue
		}
		if depth == 1 && e.action == actMember && !e.present(slotBitSize) && !e.flag(slotDeclaration) {
			if bit, ok := w.memberOffset(&e); ok && w.underlying(&e, &inner) && w.misaligned(inner, at+bit/8, visits) {
				return true
			}
		}
		if e.children {
			depth++
		}
	}
	return false
}

// checkParameters reports whether the code at address lacks a parameter, or
// finds one elsewhere than C puts it, and whether all are known to be in place.
// Only the places of the leading integers and pointers are checked: the rest
// depend on rules that DWARF does not state.
func (w *worker) checkParameters(fn *entry, id identity, address uint64) (moved, inPlace bool) {
	if len(w.parameters) == 0 {
		return false, true
	}
	registers := argumentRegisters[w.in.file.Machine]
	checked := min(len(w.parameters), len(registers))
	if i := slices.IndexFunc(w.parameters[:checked], func(p parameter) bool { return p.passing != inRegister }); i >= 0 {
		checked = i
	}
	// GCC renames a function whose parameters it removes. LLVM does not.
	mayLack := !id.external && !fn.unit.byGCC
	if mayLack {
		address = w.afterPadding(fn, address)
	}
	seen, located, right, strayed, afterPrologue := 0, 0, 0, false, false
	w.eachChild(fn, func() bool { return seen == len(w.parameters) }, func(child *entry, _ int) {
		if child.tag != dwarf.TagFormalParameter {
			return
		}
		i, found := w.parameterAt(uint32(child.pos))
		if !found {
			i, found = w.parameterAt(w.ref(child, slotOrigin))
		}
		if found {
			seen++
		}
		place := w.placeAt(child, address)
		if place.kind > later || place.kind == later && (!found || i >= checked) {
			located++
		}
		wrong := found && i < checked && place.register != registers[i]
		if found && i < checked && !wrong && place.kind >= registerAtEntry {
			right++
		}
		switch place.kind {
		case registerAtEntry:
			moved = moved || wrong
		case registerThroughout:
			strayed = strayed || wrong
			afterPrologue = afterPrologue || wrong && !slices.Contains(registers, place.register)
		}
	})
	// Single locations may describe the state after the prologue, and do if one is no argument register.
	moved = moved || strayed && !afterPrologue
	return moved || mayLack && located < len(w.parameters), right == len(w.parameters)
}

func (w *worker) parameterAt(pos uint32) (int, bool) {
	return slices.BinarySearchFunc(w.parameters, pos, func(p parameter, pos uint32) int { return cmp.Compare(p.pos, pos) })
}

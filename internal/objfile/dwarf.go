package objfile

import (
	"debug/elf"
	"errors"
	"fmt"
	"sort"
	"sync"
)

// DWARF is all of a program's DWARF, wherever its parts are kept: in the program, in a
// debug file, in a file that dwz shares among programs, or in split DWARF's .dwo and
// .dwp files. Each part is opened, and each section read, when it is first needed.
//
// Use it from one goroutine. Its methods, and those of Unit and Entry, call Fail on
// damage and on a missing part, so their caller defers Guard.
type DWARF struct {
	// File holds the main part. It is the program, or else its debug file.
	File *File

	main        *part
	units       []*Unit // of the main part
	all         []*Unit
	shared      *part
	packaged    map[uint64]*Unit // by their skeletons' ID; nil until a .dwp has been looked for
	spaces      []*space
	bySignature map[uint64]Ref
	spans       []span
	others      []*File
	loading     sync.WaitGroup
}

// OpenDWARF opens the DWARF of the program, library or object at path.
// Its errors leave it to the caller to name the path.
func OpenDWARF(path string) (*DWARF, error) { return new(Opener).OpenDWARF(path) }

// OpenDWARF is like the package's OpenDWARF.
func (o *Opener) OpenDWARF(path string) (*DWARF, error) {
	f, err := o.open(path)
	if err != nil {
		return nil, withoutPath(err)
	}
	debug, err := f.withDWARF()
	if err != nil {
		f.Close()
		return nil, err
	}
	return debug.OwnDWARF(), nil
}

// OwnDWARF is like OpenDWARF, for an open file that needs no debug file.
// Closing the result closes the file.
func (f *File) OwnDWARF() *DWARF {
	return &DWARF{File: f, main: &part{file: f}, bySignature: map[uint64]Ref{}}
}

// Close releases every file that was opened.
func (d *DWARF) Close() error {
	d.loading.Wait()
	err := d.File.Close()
	for _, f := range d.others {
		err = errors.Join(err, f.Close())
	}
	return err
}

// Guard, when deferred, turns a call of Fail or any other panic into an error. That names
// each file but the program itself, which it leaves to the caller.
func (d *DWARF) Guard(err *error) {
	cause := recover()
	if failed, ok := cause.(failure); ok && !IsDamage(failed.error) {
		*err = failed.error
	} else if cause != nil && d.File.stripped != nil {
		*err = fmt.Errorf("its DWARF in %s is %w: %v", d.File.Path, ErrGuarded, cause)
	} else if cause != nil {
		*err = fmt.Errorf("its DWARF is %w: %v", ErrGuarded, cause)
	}
}

// Preload starts to decompress sections of the main part, side by side and beside the
// caller's other work. Damage is reported when a section is used.
func (d *DWARF) Preload(kinds ...SectionKind) {
	for _, kind := range kinds {
		d.loading.Go(func() { _, _ = d.main.load(kind) })
	}
}

// Units lists the compilation units. With split DWARF they are skeletons, which have
// addresses and lines: Unit.Full gives the entries.
func (d *DWARF) Units() (units []*Unit) {
	for _, u := range d.mainUnits() {
		if u.kind == unitCompile && u.Size > uint64(u.HeaderSize) && !u.isPartial() || u.kind == unitSkeleton {
			units = append(units, u)
		}
	}
	return units
}

func (d *DWARF) mainUnits() []*Unit {
	if d.units == nil {
		d.units = d.listUnits(d.main)
	}
	return d.units
}

// AllUnits opens every part, and lists the units of every kind that hold entries, with
// the shared ones last. From then on Locate, Unit.Section and the methods that make a
// Ref may run beside each other.
func (d *DWARF) AllUnits() (units []*Unit) {
	if d.all != nil {
		return d.all
	}
	listed := map[*part]bool{}
	for _, u := range d.mainUnits() {
		if full := u.Full(); full == u {
			units = append(units, u)
		} else if !listed[full.part] {
			listed[full.part] = true
			units = append(units, full.part.units...)
		}
	}
	for _, s := range d.spaces {
		if len(s.units) > 0 && s.units[0].part.whole != nil && s.units[0].isType() && !listed[s.units[0].part] {
			units = append(units, s.units...)
		}
	}
	if d.File.usesSharedFile() {
		units = append(units, d.sharedPart().units...)
	}
	for i, u := range units {
		if u.Index = i; u.Split() {
			u.Bases()
		}
	}
	d.all = units
	return units
}

// Ref names an entry, in whichever part it is. Zero names none.
type Ref uint64

// offsetBits of a Ref are an offset in a space, and the rest are the space's number.
const offsetBits = 40

// A space is a section of units.
type space struct {
	start Ref
	units []*Unit
}

func (s *space) ref(offset uint64) Ref {
	if offset>>offsetBits != 0 {
		return 0
	}
	return s.start + Ref(offset)
}

// SectionRef names the entry at an offset in the .debug_info of the unit's own part.
func (u *Unit) SectionRef(offset uint64) Ref { return u.part.info.ref(offset) }

// SharedRef names the entry at an offset in the .debug_info that dwz shares.
func (u *Unit) SharedRef(offset uint64) Ref { return u.dwarf.sharedPart().info.ref(offset) }

// SignatureRef names the type of a type unit.
func (u *Unit) SignatureRef(signature uint64) Ref { return u.dwarf.bySignature[signature] }

// Locate returns the unit that holds an entry, or nil, and the entry's offset in it.
func (d *DWARF) Locate(ref Ref) (*Unit, uint64) {
	number, offset := int(ref>>offsetBits), uint64(ref)&(1<<offsetBits-1)
	if number == 0 || number > len(d.spaces) {
		return nil, 0
	}
	units := d.spaces[number-1].units
	i := sort.Search(len(units), func(i int) bool { return units[i].Offset > offset }) - 1
	if i < 0 || offset-units[i].Offset >= units[i].Size {
		return nil, 0
	}
	return units[i], offset - units[i].Offset
}

// SectionKind is one of DWARF's sections.
type SectionKind uint8

// The sections, named as in a file.
const (
	DebugInfo SectionKind = iota
	DebugTypes
	DebugAbbrev
	DebugStr
	DebugLineStr
	DebugStrOffsets
	DebugAddr
	DebugRanges
	DebugRnglists
	DebugLoc
	DebugLoclists
	DebugLine
	DebugAranges
	SectionKinds // how many there are
)

var sectionNames = [SectionKinds]string{
	".debug_info", ".debug_types", ".debug_abbrev", ".debug_str", ".debug_line_str", ".debug_str_offsets", ".debug_addr",
	".debug_ranges", ".debug_rnglists", ".debug_loc", ".debug_loclists", ".debug_line", ".debug_aranges",
}

// A part is the sections of one file, or one unit's share of those in a .dwp.
type part struct {
	file          *File
	shared, split bool
	// whole is the .dwp, and shares are this part's offsets and sizes in it.
	whole  *part
	shares [SectionKinds][2]uint64

	info     *space
	units    []*Unit
	abbrevs  map[abbrevKey]*abbrevTable
	sections [SectionKinds]struct {
		once    sync.Once
		section *Section
		err     error
	}
}

func (p *part) section(kind SectionKind) *Section { return Must(p.load(kind)) }

func (p *part) load(kind SectionKind) (*Section, error) {
	slot := &p.sections[kind]
	slot.once.Do(func() { slot.section, slot.err = p.read(kind) })
	return slot.section, slot.err
}

func (p *part) read(kind SectionKind) (*Section, error) {
	if p.whole != nil {
		section, err := p.whole.load(kind)
		if err != nil || kind == DebugStr {
			return section, err
		}
		return section.slice(p.shares[kind][0], p.shares[kind][1])
	}
	name := sectionNames[kind]
	if p.split {
		name += ".dwo"
	}
	section, err := p.file.DWARFSection(name)
	switch {
	case !p.shared && !p.split:
	case err != nil:
		err = fmt.Errorf("%s: %w", p.file.Path, err)
	default:
		section.Name = p.file.Path + ": " + name
	}
	return section, err
}

// withDWARF returns f if it has DWARF, and else its debug file.
func (f *File) withDWARF() (*File, error) {
	if f.hasDWARF() {
		return f, nil
	}
	if f.Section(".debug_info.dwo") != nil {
		return nil, errors.New("it holds only a part of split DWARF; name the program that it belongs to")
	}
	s := search{from: f, wanted: "DWARF", has: (*File).hasDWARF, forMain: true}
	if s.installedDebugFile() || s.download(f.BuildID()) {
		s.found.stripped = f
		return s.found, nil
	}
	if len(s.tried) == 0 {
		return nil, fmt.Errorf("%w; build it with -g", ErrNoDWARF)
	}
	return nil, fmt.Errorf("%w, here or in %s; build it with -g, or install its debug package", ErrNoDWARF, s.places())
}

// ErrNoDWARF means that neither a file nor a debug file for it holds DWARF.
var ErrNoDWARF = errors.New("no DWARF")

func (f *File) hasDWARF() bool { return f.hasSection(".debug_info") }

func (f *File) hasSection(name string) bool {
	for _, s := range f.Sections {
		if s.Size > 0 && s.Type != elf.SHT_NOBITS && dwarfName(s) == name {
			return true
		}
	}
	return false
}

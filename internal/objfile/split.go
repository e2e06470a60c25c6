package objfile

import (
	"debug/dwarf"
	"fmt"
	"path/filepath"
	"slices"
)

// Full returns the unit that has the entries: u itself, unless it is a skeleton of split DWARF.
func (u *Unit) Full() *Unit {
	if u.full != nil {
		return u.full
	}
	if !u.isSkeleton() {
		u.full = u
		return u
	}
	full := u.dwarf.packagedUnits()[u.splitID()]
	if full == nil {
		full = u.openDWO()
	}
	full.skeleton, full.bases, u.full = u, nil, full
	return full
}

func (u *Unit) isSkeleton() bool {
	if u.Version >= 5 || u.part != u.dwarf.main {
		return u.kind == unitSkeleton && u.part == u.dwarf.main
	}
	// Split DWARF needs this section, and looking for it is quicker than reading an entry.
	return u.dwarf.File.hasSection(".debug_addr") && u.Root().Has(attrGNUDwoName)
}

func (u *Unit) splitID() uint64 {
	if u.Version >= 5 {
		return u.id
	}
	return u.Root().number(attrGNUDwoID)
}

// openDWO looks where the compiler wrote the file, and then beside the program.
func (u *Unit) openDWO() (full *Unit) {
	d, root := u.dwarf, u.Root()
	name, ok := root.Val(dwarf.AttrDwoName).(string)
	if !ok {
		name, _ = root.Val(attrGNUDwoName).(string)
	}
	program := d.File.program()
	home := filepath.Dir(program.home())
	built, _ := root.Val(dwarf.AttrCompDir).(string)
	s := search{from: program, wanted: "split DWARF", has: hasSplitDWARF}
	s.matches = func(f *File) bool {
		p := &part{file: f, split: true}
		for kind := range SectionKinds { // so that thousands of files need not stay open
			p.section(kind).held()
		}
		// Another build's types must not stand in for this one's.
		trial := DWARF{File: d.File, main: d.main, bySignature: map[uint64]Ref{}}
		i := slices.IndexFunc(trial.listUnits(p), func(other *Unit) bool { return !other.isType() && other.splitID() == u.splitID() })
		if i >= 0 {
			full = d.listUnits(p)[i]
		}
		return i >= 0
	}
	if !s.try(program.root, under(under(home, built), name), under(home, name), filepath.Join(home, filepath.Base(name))) {
		Fail(fmt.Errorf("part of its split DWARF is in neither %q nor %s", program.Path+".dwp", s.places()))
	}
	s.found.Close()
	return full
}

func hasSplitDWARF(f *File) bool { return f.hasSection(".debug_info.dwo") }

// packagedUnits reads the index of the .dwp file, if the program has one.
func (d *DWARF) packagedUnits() map[uint64]*Unit {
	if d.packaged != nil {
		return d.packaged
	}
	program := d.File.program()
	var damage error
	s := search{from: program, wanted: "index", has: func(f *File) bool { return f.hasSection(".debug_cu_index") }, damaged: &damage}
	found := s.try(program.root, program.home()+".dwp", filepath.Join(program.opener.debugRoot(), program.home()+".dwp")) ||
		s.try(d.File.root, d.File.home()+".dwp")
	units := map[uint64]*Unit{}
	if found {
		d.others = append(d.others, s.found)
		whole := &part{file: s.found, split: true}
		for id, p := range readIndex(whole, ".debug_cu_index") {
			if listed := d.listUnits(p); len(listed) > 0 {
				units[id] = listed[0]
			}
		}
		// Types count only if the package is of this build.
		if slices.ContainsFunc(d.mainUnits(), func(u *Unit) bool { return u.isSkeleton() && units[u.splitID()] != nil }) {
			for _, p := range readIndex(whole, ".debug_tu_index") {
				d.listUnits(p)
			}
		}
	} else if damage != nil {
		Fail(damage)
	}
	d.packaged = units
	return units
}

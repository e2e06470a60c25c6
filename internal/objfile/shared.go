package objfile

import (
	"encoding/hex"
	"fmt"
	"path/filepath"
	"strings"
)

// usesSharedFile reports whether part of the DWARF is in a file shared with other
// programs, as dwz -m leaves it.
func (f *File) usesSharedFile() bool {
	name, _ := f.sharedLink()
	return name != ""
}

// sharedLink returns the name and the ID of the shared file. In a shared file of
// DWARF 5, there is only its own ID.
func (f *File) sharedLink() (name, id string) {
	if s := f.Section(".gnu_debugaltlink"); s != nil {
		c := Cursor{Data: Must(f.stored(s, nil)), Section: s.Name}
		name = string(c.CString())
		return name, hex.EncodeToString(c.Data[c.Pos:])
	}
	if !f.hasSection(".debug_sup") {
		return "", ""
	}
	c := Cursor{Data: Must(f.DWARFSection(".debug_sup")).held(), Section: ".debug_sup"}
	c.Take(3) // the version, and whether this is the shared file
	name = string(c.CString())
	return name, hex.EncodeToString(c.Take(c.ULEB()))
}

func (d *DWARF) sharedPart() *part {
	if d.shared != nil {
		return d.shared
	}
	f := d.File
	name, id := f.sharedLink()
	if name == "" {
		Fail(Damaged(".debug_info", 0, "it refers to a shared file, but no section names one"))
	}
	s := search{from: f, wanted: "DWARF", has: func(shared *File) bool { return shared.hasDWARF() || shared.hasSection(".debug_str") }}
	s.matches = func(shared *File) bool {
		link, own := shared.sharedLink()
		return id != "" && link == "" && (shared.BuildID() == id || own == id)
	}
	home := filepath.Dir(f.home())
	paths := []string{under(home, name)}
	// A debug package may have been unpacked anywhere.
	if rest, ok := strings.CutPrefix(name, systemDebugRoot+"/"); ok {
		if unpacked, _, ok := strings.Cut(home, "/.build-id/"); ok {
			paths = append(paths, filepath.Join(unpacked, rest))
		}
		paths = append(paths, filepath.Join(f.opener.debugRoot(), rest))
	}
	paths = append(paths, filepath.Join(home, filepath.Base(name)))
	if !s.try(f.root, paths...) && !s.byBuildID(id) && !s.download(id) {
		Fail(fmt.Errorf("dwz moved part of its DWARF to a shared file, which is not in %s; install the debug package that has it", s.places()))
	}
	d.others = append(d.others, s.found)
	shared := &part{file: s.found, shared: true}
	d.listUnits(shared)
	d.shared = shared
	return shared
}

package objfile

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// findDebugFile looks where debuggers do: by build ID, then by debug link.
// A file from another build would give wrong layouts, so each is verified.
func (f *File) findDebugFile() (*File, error) {
	root := cmp.Or(f.opener.DebugRoot, "/usr/lib/debug")
	var tried []string
	try := func(path string, matches func(*File) bool) *File {
		if _, err := os.Stat(path); err != nil {
			tried = append(tried, fmt.Sprintf("%q", path))
			return nil
		}
		debug, err := f.opener.open(path)
		switch {
		case err != nil:
			tried = append(tried, fmt.Sprintf("%q (%v)", path, err))
			return nil
		case !debug.hasDWARF():
			tried = append(tried, fmt.Sprintf("%q (no DWARF either)", path))
		case !matches(debug):
			tried = append(tried, fmt.Sprintf("%q (from another build)", path))
		default:
			return debug
		}
		debug.Close()
		return nil
	}

	id := f.buildID()
	sameID := func(debug *File) bool { return id != "" && debug.buildID() == id }
	if len(id) > 2 {
		if debug := try(filepath.Join(root, ".build-id", id[:2], id[2:]+".debug"), sameID); debug != nil {
			return debug, nil
		}
	}
	if name, sum, ok := f.debugLink(); ok {
		path, _ := filepath.Abs(f.Path)
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			path = resolved
		}
		home := filepath.Dir(path)
		for _, dir := range []string{home, filepath.Join(home, ".debug"), filepath.Join(root, home)} {
			if debug := try(filepath.Join(dir, name), func(d *File) bool { return sameID(d) || d.hasChecksum(sum) }); debug != nil {
				return debug, nil
			}
		}
	}
	if len(tried) == 0 {
		return nil, fmt.Errorf("%w; build it with -g", ErrNoDWARF)
	}
	return nil, fmt.Errorf("%w, here or in %s; build it with -g, or install its debug package", ErrNoDWARF, strings.Join(tried, ", "))
}

func (f *File) buildID() string {
	for _, s := range f.Sections {
		if s.Type != elf.SHT_NOTE || s.FileSize > 1<<12 {
			continue
		}
		notes, _ := f.stored(s, nil)
		if id := BuildIDIn(notes, f.ByteOrder); id != "" {
			return id
		}
	}
	return ""
}

// BuildIDIn returns the GNU build ID among some ELF notes in hex, or "".
func BuildIDIn(notes []byte, order binary.ByteOrder) string {
	const gnuBuildID = 3
	for len(notes) >= 12 {
		nameSize, size := uint64(order.Uint32(notes)), uint64(order.Uint32(notes[4:]))
		start := 12 + (nameSize+3)&^3
		if start+size > uint64(len(notes)) {
			break
		}
		if order.Uint32(notes[8:]) == gnuBuildID && string(notes[12:12+nameSize]) == "GNU\x00" {
			return hex.EncodeToString(notes[start : start+size])
		}
		notes = notes[min(start+(size+3)&^3, uint64(len(notes))):]
	}
	return ""
}

func (f *File) debugLink() (name string, sum uint32, ok bool) {
	link, _ := f.Contents(".gnu_debuglink")
	end := bytes.IndexByte(link, 0)
	if end <= 0 || len(link) < end+5 {
		return "", 0, false
	}
	return filepath.Base(string(link[:end])), f.ByteOrder.Uint32(link[len(link)-4:]), true
}

func (f *File) hasChecksum(want uint32) bool {
	sum := crc32.NewIEEE()
	_, err := io.Copy(sum, io.NewSectionReader(f.reader, 0, int64(f.size)))
	return err == nil && sum.Sum32() == want
}

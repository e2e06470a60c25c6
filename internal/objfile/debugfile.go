package objfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// ErrNoDWARF means that neither a file nor a debug file for it holds DWARF.
var ErrNoDWARF = errors.New("no DWARF")

// OpenDWARF opens path, or its separate debug file if it has no DWARF of its own.
// Its errors leave it to the caller to name the path.
func OpenDWARF(path string) (*File, error) { return new(Opener).OpenDWARF(path) }

// OpenDWARF is like the package's OpenDWARF.
func (o *Opener) OpenDWARF(path string) (*File, error) {
	f, err := o.open(path)
	if err != nil {
		return nil, withoutPath(err)
	}
	if f.hasDWARF() {
		return f, nil
	}
	debug, tried := f.findDebugFile("DWARF", (*File).hasDWARF)
	if debug != nil {
		debug.stripped = f
		return debug, nil
	}
	f.Close()
	if len(tried) == 0 {
		return nil, fmt.Errorf("%w; build it with -g", ErrNoDWARF)
	}
	return nil, fmt.Errorf("%w, here or in %s; build it with -g, or install its debug package", ErrNoDWARF, strings.Join(tried, ", "))
}

// findDebugFile looks where debuggers do, by build ID and then by debug link, for a
// file that has what is wanted. A file from another build would give wrong layouts
// and names, so each is verified. If none will do, it says which it tried and why.
func (f *File) findDebugFile(wanted string, has func(*File) bool) (found *File, tried []string) {
	root := cmp.Or(f.opener.DebugRoot, "/usr/lib/debug")
	try := func(path string, matches func(*File) bool) *File {
		if _, err := os.Stat(path); err != nil {
			tried = append(tried, fmt.Sprintf("%q", path))
			return nil
		}
		debug, err := f.opener.open(path)
		switch {
		case err != nil:
			tried = append(tried, fmt.Sprintf("%q (%v)", path, withoutPath(err)))
			return nil
		case !has(debug):
			tried = append(tried, fmt.Sprintf("%q (no %s either)", path, wanted))
		case !matches(debug):
			tried = append(tried, fmt.Sprintf("%q (from another build)", path))
		default:
			return debug
		}
		debug.Close()
		return nil
	}

	id := f.BuildID()
	sameID := func(debug *File) bool { return id != "" && debug.BuildID() == id }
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
	return nil, tried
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

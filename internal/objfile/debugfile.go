package objfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bpfsh/bpfsh/internal/objfile/debuginfod"
)

const systemDebugRoot = "/usr/lib/debug"

func (o *Opener) debugRoot() string { return cmp.Or(o.DebugRoot, systemDebugRoot) }

// A search looks for a file that holds some of another's debug data. A file from another
// build would give wrong layouts and names, so each is verified.
type search struct {
	from    *File
	wanted  string
	has     func(*File) bool
	matches func(*File) bool // nil if the caller verifies the file
	// forMain says that the file holds the main part, which alone may use the opener's memory.
	forMain bool
	// damaged, if set, gets the error of a file that is there but cannot be read.
	damaged *error

	found *File
	// tried says which places would not do, and why.
	tried []string
}

func (s *search) places() string { return strings.Join(s.tried, ", ") }

func (s *search) note(place, why string) {
	if place = fmt.Sprintf("%q", place); why != "" {
		place += " (" + why + ")"
	}
	if !slices.Contains(s.tried, place) {
		s.tried = append(s.tried, place)
	}
}

// try takes the first of some paths that will do. They lie under root, if that is not empty.
func (s *search) try(root string, paths ...string) bool {
	for _, path := range paths {
		err := s.consider(root, path)
		switch {
		case err == nil:
			return true
		case errors.Is(err, fs.ErrNotExist):
			s.note(root+path, "")
		default:
			s.note(root+path, err.Error())
			if s.damaged != nil && IsDamage(err) {
				*s.damaged = fmt.Errorf("%s: %w", root+path, err)
			}
		}
	}
	return false
}

func (s *search) consider(root, path string) (err error) {
	opener := s.from.opener
	if !s.forMain {
		opener = &Opener{DebugRoot: opener.DebugRoot, Context: opener.Context}
	}
	f, err := opener.openIn(root, path)
	if err != nil {
		return withoutPath(err)
	}
	defer func() {
		if err != nil {
			f.Close()
		}
	}()
	defer Catch(&err)
	switch {
	case !s.has(f):
		return fmt.Errorf("no %s either", s.wanted)
	case s.matches != nil && !s.matches(f):
		return errors.New("from another build")
	}
	s.found = f
	return nil
}

// byBuildID looks among the debug files of the file's own container, and then among the host's.
func (s *search) byBuildID(id string) bool {
	if len(id) <= 2 {
		return false
	}
	name := filepath.Join(".build-id", id[:2], id[2:]+".debug")
	root := s.from.program().root
	return root != "" && s.try(root, filepath.Join(systemDebugRoot, name)) || s.try("", filepath.Join(s.from.opener.debugRoot(), name))
}

// installedDebugFile looks where debuggers do: by build ID, and then by debug link.
func (s *search) installedDebugFile() bool {
	f, id := s.from, s.from.BuildID()
	sameID := func(debug *File) bool { return id != "" && debug.BuildID() == id }
	if s.matches = sameID; s.byBuildID(id) {
		return true
	}
	name, sum, ok := f.debugLink()
	if !ok {
		return false
	}
	s.matches = func(debug *File) bool { return sameID(debug) || debug.hasChecksum(sum) }
	home := filepath.Dir(f.home())
	return s.try(f.root, filepath.Join(home, name), filepath.Join(home, ".debug", name), filepath.Join(f.opener.debugRoot(), home, name))
}

// download asks the debuginfod servers, if the user has named any.
func (s *search) download(id string) bool {
	request := debuginfod.Request{BuildID: id, For: filepath.Base(s.from.program().home())}
	request.Verify = func(path string) error {
		err := s.consider("", path)
		if err == nil {
			err = s.found.Close()
		}
		return err
	}
	path, err := debuginfod.Fetch(s.from.opener.Context, request)
	if err != nil && !errors.Is(err, debuginfod.ErrNotAsked) {
		s.tried = append(s.tried, fmt.Sprintf("debuginfod (%v)", err))
	}
	return err == nil && s.try("", path)
}

// under returns where a name leads from a folder.
func under(folder, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(folder, name)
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

// Package locate finds the programs and shared libraries that a name stands for: on this
// machine, or for certain processes. A process is given by its folder in /proc.
package locate

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bpfsh/bpfsh/internal/hook"
)

// ErrNotYet says that a name may be that of a file which a process has yet to load.
var ErrNotYet = errors.New("not loaded yet")

// Everywhere returns the file at a path, or every file with a short name that is on PATH, that
// the loader would find, or that a running process maps. The one that bpfsh would use comes first.
func Everywhere(name string) ([]File, error) {
	q := newQuery(name)
	found := self.expects(q)
	if !q.isPath() || q.isPattern {
		q.programOnly = !q.isPattern && len(found) > 0 && !isShared(found[0].Path)
		found.add(q.mappedBy(running())...)
	}
	return found, q.explainNone(found)
}

// For returns the files of a name that some processes map, or if they map none, would load.
func For(name string, dirs []string) ([]File, error) {
	q := newQuery(name)
	found := files(Mapped(name, dirs))
	if len(found) == 0 || q.isPattern {
		for _, p := range distinct(dirs) {
			found.add(p.expects(q)...)
		}
	}
	// A path may also be the way to a container's file from outside.
	if len(found) == 0 && (len(dirs) == 0 || q.isPath()) {
		found = self.expects(q)
	}
	return found, q.explainNone(found)
}

// Mapped returns the files of a name that some processes map now.
func Mapped(name string, dirs []string) []File {
	q := newQuery(name)
	found := q.mappedBy(dirs)
	if len(found) > 0 || q.isPath() || q.isPattern {
		return found
	}
	// A program on PATH may be a link to a file of another name.
	for _, p := range distinct(dirs) {
		if path, ok := p.onPath(name); ok {
			found.add(p.maps(newQuery(path), found)...)
		}
	}
	return found
}

// Binary returns the path of one file: the first for a process, or with "", for bpfsh.
func Binary(name, dir string) (string, error) {
	if _, err := os.Stat(name); err == nil && dir == "" && strings.Contains(name, "/") {
		return filepath.Abs(name)
	}
	var dirs []string
	if dir != "" {
		dirs = append(dirs, dir)
	}
	found, err := For(name, dirs)
	if err != nil && dir == "" {
		found, err = Everywhere(name)
	}
	if err != nil {
		return "", err
	}
	return found[0].Path, nil
}

// OwnerOf returns the process through which a path leads, or "".
func OwnerOf(path string) string {
	if steps := strings.SplitN(path, "/", 4); len(steps) == 4 && steps[1] == "proc" {
		return "/proc/" + steps[2]
	}
	return ""
}

// Prefixes returns what the base name of a file starts with, if name or one of files stands for it.
// The name is taken to end in a NUL.
func Prefixes(name string, files []File) []string {
	base := filepath.Base(name)
	if at := strings.IndexAny(base, "*?"); at >= 0 {
		return []string{base[:at]}
	}
	stems := []string{base}
	if !strings.Contains(name, "/") && !strings.HasPrefix(name, "lib") {
		stems = append(stems, "lib"+base)
	}
	var prefixes []string
	for _, stem := range stems {
		prefixes = append(prefixes, stem+"\x00", stem+".", stem+"-")
	}
	for _, linked := range linkedNames(files) {
		prefixes = append(prefixes, linked+"\x00")
	}
	return prefixes
}

// linkedNames returns the base names of files behind their links, as that of sh is dash.
func linkedNames(files []File) (names []string) {
	for _, file := range files {
		if target, err := filepath.EvalSymlinks(file.Path); err == nil {
			names = append(names, filepath.Base(target))
		}
	}
	return names
}

// MayBe reports whether name, which stands for files, may stand for one of which only the base name is known.
func MayBe(name, base string, files []File) bool {
	return newQuery(filepath.Base(name)).fitsBase(base) || slices.Contains(linkedNames(files), base)
}

// A query is a binary's name, path or pattern. A path is absolute.
type query struct {
	spelled, name string
	isPattern     bool
	programOnly   bool
}

func newQuery(name string) query {
	q := query{spelled: name, name: name, isPattern: hook.IsPattern(name)}
	if absolute, err := filepath.Abs(name); err == nil && q.isPath() {
		q.name = absolute
	}
	return q
}

func (q query) isPath() bool { return strings.Contains(q.name, "/") }

// fitsBase reports whether a short name or pattern stands for a file with this base name.
func (q query) fitsBase(base string) bool {
	if q.isPattern {
		stem, _, _ := strings.Cut(base, ".so")
		return hook.Match(q.name, base) || hook.Match(q.name, stem) || isShared(base) && hook.Match(q.name, stem+".so")
	}
	return base == q.name || !q.programOnly && isLibrary(base, q.name)
}

// glob is a path's pattern as filepath reads it, where brackets would be special.
func (q query) glob() string { return strings.NewReplacer(`[`, `\[`, `\`, `\\`).Replace(q.name) }

func (q query) explainNone(found []File) error {
	switch {
	case len(found) > 0:
		return nil
	case q.isPattern:
		return notYet{fmt.Errorf("no program or shared library matches %s", q.spelled)}
	case q.isPath():
		return fmt.Errorf("there is no file %s", q.spelled)
	}
	err := fmt.Errorf("%s is neither a program on PATH nor a shared library; give its path, as in ./%[1]s", q.name)
	if strings.HasPrefix(q.name, "lib") || isShared(q.name) {
		return notYet{err}
	}
	return err
}

type notYet struct{ error }

func (notYet) Is(target error) bool { return target == ErrNotYet }

func isShared(path string) bool { return strings.Contains(filepath.Base(path), ".so") }

// isLibrary reports whether a base name is that of the library name: libc.so.6
// and libc-2.31.so are both "libc" and "c".
func isLibrary(base, name string) bool {
	rest, ok := strings.CutPrefix(base, name)
	if !ok {
		rest, ok = strings.CutPrefix(base, "lib"+name)
	}
	versioned := len(rest) > 1 && rest[0] == '-' && '0' <= rest[1] && rest[1] <= '9'
	wholeName := rest == "" || strings.HasPrefix(rest, ".so") || strings.Contains(name, ".so") && rest[0] == '.'
	return ok && isShared(base) && (wholeName || versioned)
}

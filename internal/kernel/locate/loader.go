package locate

import (
	"debug/elf"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bpfsh/bpfsh/internal/objfile"
)

// expects returns the files of a name that the process would get if it ran or loaded one.
func (p process) expects(q query) (found files) {
	switch {
	case q.isPath() && q.isPattern:
		return p.loadable(p.glob(q.glob()))
	case q.isPath():
		if file, ok := p.open(q.name); ok {
			found.add(file)
		}
		return found
	case q.isPattern && p == self:
		programs := q.among(p.inFolders(filepath.SplitList(p.getenv("PATH")), "*"))
		found = p.loadable(programs)
	case !q.isPattern:
		if path, ok := p.onPath(q.name); ok {
			return p.expects(query{name: path})
		}
	}
	found.add(p.libraries(q)...)
	return found
}

func (p process) onPath(name string) (string, bool) {
	for _, folder := range filepath.SplitList(p.getenv("PATH") + ":" + os.Getenv("PATH")) {
		file, ok := p.open(filepath.Join(folder, name))
		if ok && filepath.IsAbs(folder) && file.isProgram() {
			return filepath.Join(folder, name), true
		}
	}
	return "", false
}

// libraries returns those that the process's program is linked to, or else all that it could load.
func (p process) libraries(q query) (found files) {
	program := p.readProgram()
	candidates := q.among(slices.Concat(
		strings.FieldsFunc(p.getenv("LD_PRELOAD"), func(r rune) bool { return r == ':' || r == ' ' }),
		p.inFolders(program.folders, "*.so*"), p.cachedLibraries(),
	))
	if len(candidates) == 0 {
		candidates = q.among(p.inFolders([]string{"/lib/*-linux-*", "/usr/lib/*-linux-*", "/lib64", "/usr/lib64", "/lib", "/usr/lib"}, "*.so*"))
	}
	var taken []string
	for _, path := range candidates {
		base := filepath.Base(path)
		wanted := slices.Contains(program.needed, base) || p == self || !q.isPattern && len(q.among(program.needed)) == 0
		if !wanted || p != self && slices.Contains(taken, base) {
			continue
		}
		if file, ok := p.open(p.absolute(path)); ok && machineOf(file.Path) == program.machine {
			taken = append(taken, base)
			found.add(file)
		}
	}
	if p == self { // those of 32-bit programs come last
		found.add(p.loadable(candidates)...)
	}
	return found
}

func (q query) among(paths []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return !q.fitsBase(filepath.Base(path)) })
}

func (p process) loadable(paths []string) (found files) {
	for _, path := range paths {
		if file, ok := p.open(p.absolute(path)); ok && runsHere(machineOf(file.Path)) {
			found.add(file)
		}
	}
	return found
}

// A program is what the loader reads of one.
type program struct {
	machine elf.Machine
	needed  []string
	// folders are where it looks before its cache, in order.
	folders []string
}

func (p process) readProgram() (read program) {
	fromEnvironment := filepath.SplitList(p.getenv("LD_LIBRARY_PATH"))
	read = program{machine: objfile.NativeMachine(), folders: fromEnvironment}
	if p == self {
		return read
	}
	file, err := objfile.Open(p.path("exe"))
	if err != nil {
		return read
	}
	defer file.Close()
	defer objfile.Guard(file.Path, &err) // a damaged program is taken to need nothing
	read.machine = file.Machine
	read.needed, _ = file.ImportedLibraries()
	if runPath, _ := file.DynString(elf.DT_RUNPATH); len(runPath) > 0 {
		read.folders = slices.Concat(fromEnvironment, file.LibraryFolders())
	} else {
		read.folders = slices.Concat(file.LibraryFolders(), fromEnvironment)
	}
	return read
}

func (p process) inFolders(folders []string, pattern string) (paths []string) {
	for _, folder := range folders {
		paths = append(paths, p.glob(filepath.Join(p.absolute(folder), pattern))...)
	}
	return paths
}

// glob returns the process's own paths that match an absolute pattern.
func (p process) glob(pattern string) []string {
	paths, _ := filepath.Glob(p.path("root") + pattern)
	for i := range paths {
		paths[i] = strings.TrimPrefix(paths[i], p.path("root"))
	}
	return paths
}

// cachedLibraries returns the paths in the loader's cache. Each of its formats ends in a table of C strings.
func (p process) cachedLibraries() []string {
	const largest = 64 << 20
	file, ok := p.open("/etc/ld.so.cache")
	if !ok || !file.isRegular() || file.stat.Size > largest {
		return nil
	}
	cache, _ := os.ReadFile(file.Path)
	return slices.DeleteFunc(strings.Split(string(cache), "\x00"), func(s string) bool { return !strings.HasPrefix(s, "/") })
}

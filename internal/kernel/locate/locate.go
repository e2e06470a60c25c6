// Package locate finds a program or a shared library on this machine by its name.
package locate

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bpfsh/bpfsh/internal/kernel/procmaps"
	"github.com/bpfsh/bpfsh/internal/objfile"
)

// Binary returns the absolute path of a binary given by its path, by its name on
// PATH, or by a library's short name such as libc. If process is a folder of
// /proc, a file of that name which the process has mapped comes first.
func Binary(name, process string) (string, error) {
	if strings.Contains(name, "/") {
		if _, err := os.Stat(name); os.IsNotExist(err) {
			return "", fmt.Errorf("there is no file %s", name)
		}
		return filepath.Abs(name)
	}
	if path, ok := findMapped(name, process); ok {
		return path, nil
	}
	if path, err := exec.LookPath(name); err == nil {
		return filepath.Abs(path)
	}
	if path, ok := findLibrary(name); ok {
		return path, nil
	}
	return "", fmt.Errorf("%s is neither a program on PATH nor a shared library; give its path, as in ./%[1]s", name)
}

// isLibrary reports whether path is the library name: libc.so.6 and
// libc-2.31.so are both "libc" and "c".
func isLibrary(path, name string) bool {
	base := filepath.Base(path)
	rest, ok := strings.CutPrefix(base, name)
	if !ok {
		rest, ok = strings.CutPrefix(base, "lib"+name)
	}
	versioned := len(rest) > 1 && rest[0] == '-' && '0' <= rest[1] && rest[1] <= '9'
	wholeName := rest == "" || strings.HasPrefix(rest, ".so") || strings.Contains(name, ".so") && rest[0] == '.'
	return ok && strings.Contains(base, ".so") && (wholeName || versioned)
}

func findMapped(name, process string) (string, bool) {
	if process == "" {
		return "", false
	}
	mappings, _ := procmaps.Read(process)
	for _, m := range mappings {
		path, deleted := strings.CutSuffix(m.Path, " (deleted)")
		if !filepath.IsAbs(path) || filepath.Base(path) != name && !isLibrary(path, name) {
			continue
		}
		if deleted { // as after an upgrade: the file at that path is another one
			return fmt.Sprintf("%s/map_files/%x-%x", process, m.Start, m.End), true
		}
		theirs, err := os.Stat(process + "/root" + path)
		if ours, _ := os.Stat(path); err == nil && !os.SameFile(ours, theirs) {
			return process + "/root" + path, true
		}
		return path, true
	}
	return "", false
}

// findLibrary looks where the dynamic linker does, in its order.
func findLibrary(name string) (string, bool) {
	inFolders := func(folders ...string) (paths []string) {
		for _, folder := range folders {
			found, _ := filepath.Glob(filepath.Join(folder, "*.so*"))
			paths = append(paths, found...)
		}
		return paths
	}
	for _, candidates := range []func() []string{
		func() []string { return inFolders(filepath.SplitList(os.Getenv("LD_LIBRARY_PATH"))...) },
		cachedLibraries,
		func() []string {
			return inFolders("/lib/*-linux-*", "/usr/lib/*-linux-*", "/lib64", "/usr/lib64", "/lib", "/usr/lib")
		},
	} {
		for _, path := range candidates() {
			if isLibrary(path, name) && isNative(path) {
				path, err := filepath.Abs(path)
				return path, err == nil
			}
		}
	}
	return "", false
}

// cachedLibraries returns the paths in the dynamic linker's cache. Each of its
// formats ends in a table of C strings.
func cachedLibraries() []string {
	cache, _ := os.ReadFile("/etc/ld.so.cache")
	return slices.DeleteFunc(strings.Split(string(cache), "\x00"), func(s string) bool { return !strings.HasPrefix(s, "/") })
}

// isNative rules out linker scripts and other architectures' libraries.
func isNative(path string) bool {
	file, err := objfile.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return file.Machine == objfile.NativeMachine() && file.Class == elf.ELFCLASS64
}

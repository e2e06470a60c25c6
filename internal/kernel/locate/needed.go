package locate

import (
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bpfsh/bpfsh/internal/objfile"
)

// WithLibraries yields a program, and then the libraries that the dynamic linker
// is likely to map for it.
func WithLibraries(program string) iter.Seq[string] {
	return func(yield func(string) bool) {
		var names []string
		for queue := []string{program}; len(queue) > 0 && yield(queue[0]); queue = queue[1:] {
			needed, folders, _ := neededBy(queue[0])
			for _, name := range needed {
				if slices.Contains(names, name) {
					continue
				}
				names = append(names, name)
				if path, ok := findNeeded(name, folders); ok {
					queue = append(queue, path)
				}
			}
		}
	}
}

// neededBy returns the libraries that a file names, and the folders that it adds to the search.
func neededBy(path string) (names, folders []string, err error) {
	file, err := objfile.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	defer objfile.Guard(path, &err)
	names, err = file.ImportedLibraries()
	return names, file.LibraryFolders(), err
}

func findNeeded(name string, folders []string) (string, bool) {
	if strings.Contains(name, "/") {
		return name, true
	}
	for _, folder := range folders {
		if _, err := os.Stat(filepath.Join(folder, name)); err == nil {
			return filepath.Join(folder, name), true
		}
	}
	if found := self.libraries(newQuery(name)); len(found) > 0 {
		return found[0].Path, true
	}
	return "", false
}

// Package procmaps reads a process's memory mappings from /proc.
package procmaps

import (
	"fmt"
	"os"
	"strings"
)

// Mapping is one line of a maps file.
type Mapping struct {
	Start, End, Offset, Inode uint64
	Writable, Executable      bool
	// Path is as the kernel gives it: empty, a name such as "[vdso]", or a
	// path that may end in " (deleted)".
	Path string
}

// Read lists the mappings of the process or thread whose folder is dir.
func Read(dir string) ([]Mapping, error) {
	text, err := os.ReadFile(dir + "/maps")
	var mappings []Mapping
	for line := range strings.Lines(string(text)) {
		if m, ok := parse(strings.TrimSuffix(line, "\n")); ok {
			mappings = append(mappings, m)
		}
	}
	return mappings, err
}

// Code lists only the executable mappings of files, which takes less time. A process that has ended has none.
func Code(dir string) (mappings []Mapping) {
	text, _ := os.ReadFile(dir + "/maps")
	for line := range strings.Lines(string(text)) {
		if _, rest, _ := strings.Cut(line, " "); len(rest) > 2 && rest[2] == 'x' && strings.Contains(rest, " /") {
			if m, ok := parse(strings.TrimSuffix(line, "\n")); ok {
				mappings = append(mappings, m)
			}
		}
	}
	return mappings
}

func parse(line string) (m Mapping, ok bool) {
	fields := strings.SplitN(line, " ", 6)
	if len(fields) < 6 {
		return m, false
	}
	m.Writable, m.Executable = strings.Contains(fields[1], "w"), strings.Contains(fields[1], "x")
	m.Path = strings.ReplaceAll(strings.TrimLeft(fields[5], " "), `\012`, "\n")
	_, err := fmt.Sscanf(fields[0]+" "+fields[2]+" "+fields[4], "%x-%x %x %d", &m.Start, &m.End, &m.Offset, &m.Inode)
	return m, err == nil
}

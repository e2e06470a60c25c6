package procmaps

import (
	"fmt"
	"os"
	"strings"
)

// ReadMemory reads from the process whose folder is dir.
func ReadMemory(dir string, address uint64, size int) ([]byte, error) {
	memory, err := os.Open(dir + "/mem")
	if err != nil {
		return nil, err
	}
	defer memory.Close()
	data := make([]byte, size)
	if _, err := memory.ReadAt(data, int64(address)); err != nil {
		return nil, fmt.Errorf("the process does not have %d bytes at %#x", size, address)
	}
	return data, nil
}

// Starts returns where a process's program has its code, and where its first stack begins.
func Starts(dir string) (code, stack uint64, err error) {
	text, err := os.ReadFile(dir + "/stat")
	if err != nil {
		return 0, 0, err
	}
	// The name before these fields may hold anything.
	const codeField = 23
	fields := strings.Fields(string(text[strings.LastIndexByte(string(text), ')')+1:]))
	_, err = fmt.Sscan(strings.Join(fields[min(codeField, len(fields)):], " "), &code, new(uint64), &stack)
	return code, stack, err
}

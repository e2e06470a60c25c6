package hook

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

var watchModes = map[string]string{"w": "w", "rw": "rw", "wr": "rw", "r": "r", "x": "x"}

// parseWatchpoint reads [BINARY:]VARIABLE[+OFFSET][:LENGTH[:MODE]], where VARIABLE may be an address.
// Only a binary knows the length of its variables.
func parseWatchpoint(h *Hook, target string) error {
	parts, length, mode := strings.Split(target, ":"), "", "w"
	switch n := len(parts); {
	case n > 2 && isDecimal(parts[n-2]):
		parts, length, mode = parts[:n-2], parts[n-2], watchModes[parts[n-1]]
	case n > 1 && isDecimal(parts[n-1]):
		parts, length = parts[:n-1], parts[n-1]
	case n == 1, n == 2 && watchModes[parts[1]] != "" && !strings.Contains(parts[0], "/"):
		return errShape
	}
	switch {
	case IsPattern(target):
		return errors.New("a watchpoint takes no wildcard")
	case mode == "":
		return errors.New("the mode is w, rw, r or x")
	case length != "" && !slices.Contains([]string{"1", "2", "4", "8"}, length):
		return errors.New("the length is 1, 2, 4 or 8 bytes")
	case length != "":
		h.Detail = fmt.Sprintf("%s:%s", length, mode)
	}
	place := strings.Join(parts, ":")
	if at := endOfBinary(place); at >= 0 {
		return h.setParts([]string{place[:at], place[at+1:]}, 2, 2)
	}
	return h.setParts(parts, 1, 1)
}

// Watched gives a watchpoint's mode, and its length in bytes or 0 if that was left out.
func (h Hook) Watched() (length uint64, mode string) {
	digits, mode, given := strings.Cut(h.Detail, ":")
	if !given {
		return 0, "w"
	}
	length, _ = strconv.ParseUint(digits, 10, 64) // it has been parsed
	return length, mode
}

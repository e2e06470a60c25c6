package repl

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"unicode"

	"github.com/peterh/liner"
)

// A history is the file of lines typed so far. Each line is appended as it is
// entered, so that neither a crash nor a second REPL loses any.
type history struct{ file *os.File }

func historyPath() (string, error) {
	state := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(state) {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", err
		}
		state = filepath.Join(home, ".local", "state")
	}
	return filepath.Join(state, "bpfsh", "history"), nil
}

// open returns the latest lines of the file, which only its owner may read.
func (h *history) open() ([]string, error) {
	path, err := historyPath()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	// Root may be running with a user's home folder, so follow no link there.
	if h.file, err = os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NOFOLLOW, 0o600); err != nil {
		return nil, err
	}
	if err := h.file.Chmod(0o600); err != nil {
		h.close()
		return nil, err
	}
	text, err := os.ReadFile(path)
	lines := strings.FieldsFunc(string(text), unicode.IsControl)
	latest := lines[max(0, len(lines)-liner.HistoryLimit):]
	if len(lines) > 2*liner.HistoryLimit && h.file.Truncate(0) == nil {
		h.add(strings.Join(latest, "\n"))
	}
	return latest, err
}

func (h *history) add(line string) {
	if h.file != nil {
		_, _ = h.file.WriteString(line + "\n") // a full disk should not stop the session
	}
}

func (h *history) close() {
	if h.file != nil {
		h.file.Close()
		h.file = nil
	}
}

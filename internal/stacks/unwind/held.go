package unwind

import (
	"slices"

	"github.com/bpfsh/bpfsh/internal/kernel/images"
)

// mostHeld is how many files are kept open for their names.
const mostHeld = 2048

func (t *tables) hold(number uint16, file *images.Held) {
	t.numbering.Lock()
	defer t.numbering.Unlock()
	t.numbered[number], t.held = file, append(t.held, file)
	if len(t.held) > mostHeld {
		t.held[0].Release()
		t.held = t.held[1:]
	}
}

// File returns the file that has a number, or nil.
func (u *Unwinder) File(number int) *images.Held {
	u.tables.numbering.Lock()
	defer u.tables.numbering.Unlock()
	return u.tables.numbered[uint16(number)]
}

// ReleaseFiles lets go of the held files that a function picks.
func (u *Unwinder) ReleaseFiles(pick func(*images.Held) bool) {
	t := &u.tables
	t.numbering.Lock()
	held := slices.Clone(t.held)
	t.numbering.Unlock()
	picked := map[*images.Held]bool{}
	for _, file := range held {
		if picked[file] = pick(file); picked[file] {
			file.Release()
		}
	}
	t.numbering.Lock()
	defer t.numbering.Unlock()
	t.held = slices.DeleteFunc(t.held, func(file *images.Held) bool { return picked[file] })
}

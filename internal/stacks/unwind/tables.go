package unwind

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/bpfsh/bpfsh/internal/kernel/images"
	"github.com/bpfsh/bpfsh/internal/objfile"
	"github.com/bpfsh/bpfsh/internal/program/cfi"
	"github.com/bpfsh/bpfsh/internal/program/cpython"
)

// retryUnreadable is how long a file that could not be opened counts as having no
// table. Another process may offer a way to it.
const retryUnreadable = time.Second

type fixedRule struct {
	constant string
	cfi.Rule
}

// fixedRules have the first numbers. The Starlark picks among them where a table has nothing.
func fixedRules() []fixedRule {
	m := machine()
	return []fixedRule{
		{"NO_RULE", cfi.Rule{}},
		{"UNSUPPORTED_RULE", cfi.Rule{Kind: cfi.Unsupported}},
		{"OUTERMOST_RULE", cfi.Rule{Kind: cfi.Outermost}},
		{"SIGNAL_RULE", cfi.Rule{Kind: cfi.Signal}},
		{"ENTRY_RULE", m.AtEntry(cfi.Guess, 0)},
		{"FRAME_POINTER_RULE", m.ByFramePointer(cfi.Guess, 8)},
		{"FRAME_POINTER_32_RULE", m.ByFramePointer(cfi.Guess, 4)},
	}
}

// tables keeps the kernel's unwind tables, one for each file whoever maps it.
type tables struct {
	maps       *kernelMaps
	rules      map[cfi.Rule]uint16
	vdso       table
	byIdentity map[identity]*loadedFile
	byVersion  map[images.Version]*loadedFile // spares opening a file to identify it
	loaded     []*loadedFile                  // oldest first
	nodes      int
	unreadable map[identity]time.Time

	// These outlast the kernel's maps, as the stacks that have the numbers do.
	lastNumber uint16
	numbering  sync.Mutex // guards numbered and held alone, so that naming does not wait for a load
	numbered   map[uint16]*images.Held
	held       []*images.Held // those not yet released, oldest first
	python     pythonNames
}

type loadedFile struct {
	table
	identity identity
	version  images.Version
	widths   []int // the number of nodes at each level
}

// vdsoNumber is the file number of the vDSO, which is never unloaded.
const vdsoNumber = 1

func (t *tables) start() (err error) {
	t.rules, t.byIdentity, t.unreadable = map[cfi.Rule]uint16{}, map[identity]*loadedFile{}, map[identity]time.Time{}
	t.byVersion, t.loaded, t.nodes = map[images.Version]*loadedFile{}, nil, 0
	for _, fixed := range fixedRules() {
		if _, err := t.ruleNumber(fixed.Rule); err != nil {
			return err
		}
	}
	vdso := &loadedFile{table: table{File: vdsoNumber}}
	if err := t.write(vdso, rowsOf(objfile.Parse(images.VDSO()))); err != nil {
		return err
	}
	t.vdso = vdso.table
	return t.maps.vdso.put(0, t.vdso)
}

// rowsOf gives nil for a file that is damaged or foreign, which frame pointers may yet get through.
func rowsOf(file *objfile.File, err error) *cfi.Table {
	if err != nil {
		return nil
	}
	defer file.Close()
	rows, _ := cfi.Read(file)
	return rows
}

func (t *tables) ruleNumber(rule cfi.Rule) (uint16, error) {
	if number, known := t.rules[rule]; known {
		return number, nil
	}
	if len(t.rules) == mostRules {
		return t.rules[cfi.Rule{Kind: cfi.Unsupported}], nil
	}
	number := uint16(len(t.rules))
	t.rules[rule] = number
	return number, t.maps.rules.put(uint32(number), rule)
}

// add gives the kernel the table of a file, in place of the oldest if there is no room.
func (t *tables) add(id identity, held *images.Held, rows *cfi.Table, python *cpython.Layout) (*loadedFile, error) {
	const mostRows = mostNodes / 2 * nodeRows
	needed := 0
	if rows != nil && len(rows.Rows) > mostRows {
		rows = nil
	} else if rows != nil {
		needed = len(rows.Rows)/(nodeRows-1) + 4
	}
	t.lastNumber = max((t.lastNumber+1)&mostFiles, vdsoNumber+1)
	for len(t.loaded) > 0 && (t.nodes+needed > mostNodes || t.loaded[0].File == t.lastNumber) {
		if err := t.dropOldest(); err != nil {
			return nil, err
		}
	}
	if _, reused := t.numbered[t.lastNumber]; reused {
		if err := t.maps.ruleCache.made.Clear(context.Background()); err != nil {
			return nil, err
		}
	}
	file := &loadedFile{table: table{File: t.lastNumber}, identity: id}
	if err := t.write(file, rows); err != nil {
		return nil, err
	}
	if python != nil {
		t.python.open(&t.maps.pythonNames)
		if err := t.maps.interpreters.put(file.File, *python); err != nil {
			return nil, err
		}
		file.IsPython = true
	}
	t.hold(file.File, held)
	t.byIdentity[id], t.loaded = file, append(t.loaded, file)
	delete(t.unreadable, id)
	return file, t.maps.files.put(id, file.table)
}

// write lays rows out as a B-tree. Each level has the first row of every node of the next.
func (t *tables) write(file *loadedFile, from *cfi.Table) (err error) {
	if from == nil {
		return nil
	}
	numbers := make([]uint16, len(from.Rules))
	for i, rule := range from.Rules {
		if numbers[i], err = t.ruleNumber(rule); err != nil {
			return err
		}
	}
	levels := [][]cfi.Row{from.Rows}
	for len(levels[0]) > nodeRows {
		var firsts []cfi.Row
		for rows := range slices.Chunk(levels[0], nodeRows) {
			firsts = append(firsts, rows[0])
		}
		levels = slices.Insert(levels, 0, firsts)
	}
	file.Height, file.widths = uint16(len(levels)), make([]int, len(levels))
	for level := range levels {
		for rows := range slices.Chunk(levels[level], nodeRows) {
			var n node
			for i := range nodeRows {
				if n.Offsets[i] = math.MaxUint32; i < len(rows) {
					n.Offsets[i], n.Rules[i] = rows[i].Offset, numbers[rows[i].Rule]
				}
			}
			if err := t.maps.nodes.put(nodeKey{uint32(file.File), uint32(level), uint32(file.widths[level])}, n); err != nil {
				return err
			}
			file.widths[level]++
			t.nodes++
		}
	}
	return nil
}

// dropOldest unloads a table. If a process still needs it, a probe asks for it again.
func (t *tables) dropOldest() error {
	file := t.loaded[0]
	t.loaded = t.loaded[1:]
	delete(t.byIdentity, file.identity)
	delete(t.byVersion, file.version)
	err := errors.Join(t.maps.files.remove(file.identity), t.maps.interpreters.remove(file.File))
	for level, width := range file.widths {
		for index := range width {
			err = errors.Join(err, t.maps.nodes.remove(nodeKey{uint32(file.File), uint32(level), uint32(index)}))
		}
		t.nodes -= width
	}
	return err
}

// giveUp stops probes from waiting for a file that has not been loaded.
func (t *tables) giveUp(id identity) error {
	const mostUnreadable = 1024
	if _, known := t.unreadable[id]; known || t.byIdentity[id] != nil || len(t.unreadable) == mostUnreadable {
		return nil
	}
	t.unreadable[id] = time.Now()
	return t.maps.files.put(id, table{})
}

func (t *tables) retry() (err error) {
	for id, since := range t.unreadable {
		if time.Since(since) >= retryUnreadable {
			delete(t.unreadable, id)
			err = errors.Join(err, t.maps.files.remove(id))
		}
	}
	return err
}

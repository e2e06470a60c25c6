// Package tailcall follows the calls of a user function through its tail calls, so that a return
// probe fires when the function that was jumped to returns. Package flow says where the probes go.
package tailcall

import (
	"errors"
	"io"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/lockdown"
	"github.com/bpfsh/bpfsh/internal/program/flow"
)

// A call is the key of a mark. Its depth is the stack pointer, or in Go the distance from the
// top of the goroutine's stack, which may move.
type call struct {
	Process, Hook    uint32
	Goroutine, Depth uint64
}

type mark struct {
	// Calls is above 1 if the function has jumped back to itself: one return then ends them all.
	Calls uint64
	// Left is when it took a jump, until it arrives at the step To; and otherwise 0.
	Left, To uint64
}

// mostMarks bounds the calls that are inside a tail call at once. Entries are allocated as needed.
const mostMarks = 1 << 17

// Follower keeps the marks for one program of the script's.
type Follower struct {
	attachType         ebpf.AttachType
	marks, lost, probe *ebpf.Map
	finishers          map[finisher]*ebpf.Program
	closers            []io.Closer
}

// New makes a follower that runs probe, which was loaded for attachType.
func New(probe *ebpf.Program, attachType ebpf.AttachType) (f *Follower, err error) {
	f = &Follower{attachType: attachType, finishers: map[finisher]*ebpf.Program{}}
	newMap := func(spec ebpf.MapSpec) (m *ebpf.Map) {
		if err == nil {
			m, err = f.newMap(spec)
		}
		return m
	}
	f.marks = newMap(ebpf.MapSpec{
		Name: "tail_marks", Type: ebpf.Hash, KeySize: keySize, ValueSize: markSize, MaxEntries: mostMarks, Flags: unix.BPF_F_NO_PREALLOC,
	})
	f.lost = newMap(ebpf.MapSpec{Name: "tail_lost", Type: ebpf.Array, KeySize: 4, ValueSize: 8, MaxEntries: 1})
	f.probe = newMap(ebpf.MapSpec{
		Name: "tail_probe", Type: ebpf.ProgramArray, KeySize: 4, ValueSize: 4, MaxEntries: 1,
		Contents: []ebpf.MapKV{{Key: uint32(0), Value: probe}},
	})
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func (f *Follower) newMap(spec ebpf.MapSpec) (*ebpf.Map, error) {
	m, err := ebpf.NewMap(&spec)
	if err != nil {
		return nil, errno.Explain(err, "follow tail calls")
	}
	f.closers = append(f.closers, m)
	return m, nil
}

// Finisher returns the program for a return that other functions share. Its cookie is the hook's,
// which it passes on to the script's program.
func (f *Follower) Finisher(at flow.Return, onGoroutine bool) (*ebpf.Program, error) {
	kind := finisher{at.Popped, onGoroutine}
	if f.finishers[kind] == nil {
		program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
			Name: "tail_finish", Type: ebpf.Kprobe, AttachType: f.attachType, License: "GPL", Instructions: lockdown.KeepReaders(f.finishCode(kind)),
		})
		if err != nil {
			return nil, errno.Explain(err, "follow tail calls")
		}
		f.finishers[kind], f.closers = program, append(f.closers, program)
	}
	return f.finishers[kind], nil
}

// Steps gathers the steps of several hooks for one program.
type Steps struct {
	// Places are where the program goes. The cookie of each is its index.
	Places []flow.Place
	rows   []row
}

// Add takes the steps of the hook with this cookie.
func (s *Steps) Add(hook uint64, found *flow.Exits) {
	for i, step := range found.Steps {
		s.Places, s.rows = append(s.Places, step.Place), append(s.rows, newRow(hook, i, step, found.OnGoroutine))
	}
}

// StepCode returns the program that keeps the marks at these steps.
func (f *Follower) StepCode(steps *Steps) (asm.Instructions, error) {
	spec := ebpf.MapSpec{Name: "tail_steps", Type: ebpf.Array, KeySize: 4, ValueSize: rowSize, MaxEntries: uint32(len(steps.rows))}
	for i := range steps.rows {
		spec.Contents = append(spec.Contents, ebpf.MapKV{Key: uint32(i), Value: &steps.rows[i]})
	}
	table, err := f.newMap(spec)
	if err != nil {
		return nil, err
	}
	return f.stepCode(table), nil
}

// longestJump is far more than a jump takes, with lazy binding and probes on both its ends.
const longestJump = 50 * time.Millisecond

// Missed counts the calls whose returns could not be followed.
func (f *Follower) Missed() (lost uint64, err error) {
	if err := f.lost.Lookup(uint32(0), &lost); err != nil {
		return 0, err
	}
	// A call that never arrived is counted by the kernel only when its mark is needed again.
	away, err := f.marksAway()
	if len(away) > 0 {
		time.Sleep(longestJump)
	}
	for key, before := range away {
		var now mark
		if f.marks.Lookup(key, &now) == nil && now == before {
			lost += now.Calls
		}
	}
	return lost, err
}

func (f *Follower) marksAway() (map[call]mark, error) {
	away := map[call]mark{}
	const batch = 1024
	keys, marks := make([]call, batch), make([]mark, batch)
	for cursor := new(ebpf.MapBatchCursor); ; {
		n, err := f.marks.BatchLookup(cursor, keys, marks, nil)
		for i, m := range marks[:n] {
			if m.Left != 0 {
				away[keys[i]] = m
			}
		}
		if errors.Is(err, ebpf.ErrKeyNotExist) {
			return away, nil
		} else if err != nil {
			return nil, err
		}
	}
}

// Closed reports whether Close was called.
func (f *Follower) Closed() bool { return f.closers == nil }

// Close releases its maps and programs.
func (f *Follower) Close() (err error) {
	for _, closer := range f.closers {
		err = errors.Join(err, closer.Close())
	}
	f.closers = nil
	return err
}

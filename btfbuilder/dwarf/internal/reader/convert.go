// Package reader converts DWARF to BTF.
//
// It reads DWARF itself, because debug/dwarf takes longer to walk a kernel's
// entries than the whole conversion may. Workers turn units into tables of
// their own (walk.go, quick.go, nodes.go). Those are merged in order of unit, so the
// result does not depend on who read what (merge.go), the symbol table
// picks the functions and variables (symbols.go, choose.go), and what the units disagree
// about is told apart (assemble.go).
package reader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/bpfsh/bpfsh/internal/btf/flat"
	"github.com/bpfsh/bpfsh/internal/objfile"
)

// Converter converts files one after another, reusing its memory.
type Converter struct {
	Workers int
	Base    *flat.Table
	// Progress, if set, is called by any worker with the share of the file that it has just read.
	Progress func(share float64)
	// Once says that no file follows, so that memory is let go as early as possible.
	Once bool
	// Only, if set, is a self-contained unit whose types are all that is wanted.
	Only *objfile.Unit
	// NestArrays makes an array of several dimensions an array of arrays.
	NestArrays bool
	Features   Features

	workers []*worker
	merger  merger
}

// Convert returns the BTF of a file, and what that lacks.
func (c *Converter) Convert(ctx context.Context, d *objfile.DWARF) (table *flat.Table, left []Omission, err error) {
	defer objfile.Catch(&err)
	f := d.File
	if c.Base != nil && c.Base.Base() != nil {
		return nil, nil, errors.New("split BTF cannot be a base")
	}
	if c.Base != nil && c.Base.BigEndian() != f.BigEndian() {
		return nil, nil, errors.New("its byte order is not the base's")
	}
	in := objfile.Must(newInput(d, c.Only, c.Features))
	if c.Only == nil && len(in.units) > 0 {
		in.mapped = in.units[0].Info.Map()
		defer in.mapped.Close()
	}
	jobs := make([]job, len(in.units))
	indexes := make([]int, len(in.units))
	for i := range jobs {
		indexes[i], jobs[i].units = i, indexes[i:i+1]
	}
	count := max(min(c.Workers, len(jobs)), 1)
	for len(c.workers) < count {
		c.workers = append(c.workers, new(worker))
	}
	workers := c.workers[:count]
	for _, w := range workers {
		w.reset(in)
		w.nestArrays = c.NestArrays
	}

	m := &c.merger
	prepare := func() error { return m.prepare(in, workers, c.Base) }
	if err := c.runJobs(ctx, workers, jobs, prepare); err != nil {
		return nil, nil, err
	}
	groups := linkedGroups(in, jobs)
	if err := c.runJobs(ctx, workers, groups, nil); err != nil {
		return nil, nil, err
	}
	in.units, in.str, in.dwarf = nil, nil, nil
	skipped := slices.ContainsFunc(workers, func(w *worker) bool { return w.skipped })
	for _, w := range workers {
		m.omitted.absorb(&w.omitted)
		if m.foreign = m.foreign || w.foreign; c.Once {
			*w = worker{global: w.global}
		}
	}
	if err := m.assemble(ctx); err != nil {
		return nil, nil, err
	}
	if c.Once {
		m.shapes, m.jobs = flat.Interner{}, nil
	}
	if m.draft.Types.Len() == 0 && !skipped {
		return nil, nil, ErrEmpty
	}
	m.legalise()
	if table, err = m.draft.Finish(f.BigEndian()); err != nil {
		return nil, nil, fmt.Errorf(".debug_info describes an impossible type: %w", err)
	}
	return table, m.omitted.list(), nil
}

// runJobs hands out the jobs in order, and returns the error of the first that
// fails. Between jobs a worker merges what is ready, unless another is doing so.
// In the first pass, one worker starts with prepare.
func (c *Converter) runJobs(ctx context.Context, workers []*worker, jobs []job, prepare func() error) (err error) {
	m, unmerged := &c.merger, jobs // which, like err, m.mu guards
	var next atomic.Int64
	var failed atomic.Bool
	mergeAndUnlock := func() {
		if err == nil {
			unmerged, err = m.mergeReady(unmerged)
		}
		failed.Store(err != nil)
		m.mu.Unlock()
	}
	work := func(w *worker) {
		defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
		for !failed.Load() && ctx.Err() == nil {
			i := int(next.Add(1)) - 1
			if i >= len(jobs) {
				return
			}
			w.run(&jobs[i], prepare != nil)
			jobs[i].done.Store(true)
			if c.Progress != nil && prepare != nil {
				c.Progress(float64(w.in.units[i].Size) / float64(w.in.size))
			}
			if m.mu.TryLock() {
				mergeAndUnlock()
			}
		}
	}
	m.mu.Lock()
	var group sync.WaitGroup
	for _, w := range workers[1:] {
		group.Go(func() { work(w) })
	}
	if prepare != nil {
		err = prepare()
	}
	mergeAndUnlock()
	work(workers[0])
	group.Wait()
	m.mu.Lock()
	mergeAndUnlock()
	return cmp.Or(err, context.Cause(ctx))
}

// linkedGroups makes a job of each set of units that references connect.
// It leaves out the shared units that none of the program's own leads to.
func linkedGroups(in *input, jobs []job) []job {
	var used []int
	isUsed := make([]bool, len(jobs))
	for i := range jobs {
		if isUsed[i] = !in.units[i].Shared(); isUsed[i] {
			used = append(used, i)
		}
	}
	links := map[int][]int{}
	for at := 0; at < len(used); at++ {
		i := used[at]
		for _, other := range jobs[i].neighbours {
			links[i], links[other] = append(links[i], other), append(links[other], i)
			if !isUsed[other] {
				isUsed[other], used = true, append(used, other)
			}
		}
	}
	var groups []job
	grouped := map[int]bool{}
	for i := range jobs {
		if len(links[i]) == 0 || grouped[i] {
			continue
		}
		units := []int{i}
		grouped[i] = true
		for at := 0; at < len(units); at++ {
			for _, other := range links[units[at]] {
				if !grouped[other] {
					grouped[other], units = true, append(units, other)
				}
			}
		}
		slices.Sort(units)
		groups = append(groups, job{units: units})
	}
	return groups
}

// ErrEmpty is the error for DWARF that has only lines.
var ErrEmpty = errors.New("its DWARF describes no types or functions; build it with -g, not -g1 or -gline-tables-only")

package reader

import (
	"sync"

	"github.com/bpfsh/bpfsh/internal/btf/flat"
	"github.com/bpfsh/bpfsh/internal/objfile"
)

// merger joins the workers' shapes, and then turns them back into types.
type merger struct {
	mu       sync.Mutex // held by the worker that is merging
	in       *input
	draft    flat.Draft
	shapes   flat.Interner
	symbols  symbols
	omitted  omissions
	foreign  bool // some worker was
	namesEnd int  // where the input's strings end in the draft, and the merger's own start
	workers  []*worker
	jobs     []*job // those merged so far

	// A shape means the same in every job unless it leads to the hole of an
	// unsure tag, which each job fills in its own way. Such a shape is varying,
	// and becomes a type for each job that has it.
	unsure  map[flat.Tag]bool
	varying []bool   // by shape
	typeID  []uint32 // by shape; for a varying one, in the current job

	batch    flat.Records
	namer    flat.Namer
	unpacked [64][4]byte // a ring, longer than the namer's queue
	scratch  []uint32
}

func (m *merger) prepare(in *input, workers []*worker, base *flat.Table) error {
	m.in, m.workers, m.jobs = in, workers, m.jobs[:0]
	m.omitted, m.foreign = omissions{}, false
	m.namer = flat.Namer{Strings: &m.draft.Strings, Records: &m.batch}
	strings, shapes := min(len(in.str)/20, 1<<18), in.expectedShapes()
	m.draft.Reset(base, strings)
	m.shapes.Reset(shapes, 12*shapes)
	return m.symbols.load(in, &m.draft.Strings, base, &m.omitted)
}

// mergeReady merges the leading jobs that are done, and returns the rest.
//
// Jobs are merged in order. A shape that no earlier job has was new to that
// job's worker too, so the result is the one that a single worker would have made.
func (m *merger) mergeReady(jobs []job) (rest []job, err error) {
	defer objfile.Catch(&err)
	for ; len(jobs) > 0 && jobs[0].done.Load(); jobs = jobs[1:] {
		j := &jobs[0]
		if j.err != nil {
			return nil, j.err
		}
		if h := &m.in.units[j.units[0]]; m.in.isMapped(h) {
			m.in.mapped.Release(h.Offset)
		}
		if j.tables != nil {
			m.merge(j)
			m.jobs, j.tables = append(m.jobs, j), nil
		}
	}
	return jobs, nil
}

func (m *merger) merge(j *job) {
	turn := 0
	name := func(at int) {
		key := m.batch.Words[at]
		if key&keyMask == keyPacked {
			turn++
		}
		m.namer.Name(at, m.in.text(key, &j.tables.strings, &m.unpacked[turn%len(m.unpacked)]))
	}
	m.batch.Reset(0, 0)
	for id := j.firstShape; id <= j.tables.shapes.Last(); id++ {
		start := len(m.batch.Words) + 1
		rec := m.batch.Add(j.tables.shapes.At(id)...)[1:]
		name(start)
		for at, to, step := rec.ItemNames(); at < to; at += step {
			name(start + at)
		}
	}
	shapes := uint32(m.batch.Len())
	for _, objects := range [][]object{j.functions, j.variables} {
		for i := range objects {
			m.batch.Words = append(m.batch.Words, objects[i].name)
			name(len(m.batch.Words) - 1)
		}
	}
	m.namer.Flush()

	w := j.worker
	for i := range shapes {
		shape := m.batch.At(i)
		if shape[0] != private {
			shape[0] = w.global[shape[0]]
		}
		shape[1:].Retarget(w.global)
		w.global = append(w.global, m.shapes.Intern(shape))
	}
	rename := func(key uint32) uint32 {
		return m.draft.Strings.AddBytes(m.in.text(key, &j.tables.strings, &m.unpacked[0]))
	}
	names := m.batch.Words[len(m.batch.Words)-len(j.functions)-len(j.variables):]
	for _, objects := range [][]object{j.functions, j.variables} {
		for i := range objects {
			objects[i].name, names, objects[i].shape = names[0], names[1:], w.global[objects[i].shape]
		}
	}
	for _, tags := range j.tags {
		for i := range tags {
			tags[i].value = rename(tags[i].value)
		}
	}
	m.symbols.match(j, &m.draft.Strings, &m.omitted)
}

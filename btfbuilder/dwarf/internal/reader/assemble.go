package reader

import (
	"context"
	"math/bits"
	"slices"

	"github.com/bpfsh/bpfsh/internal/btf/flat"
)

func holeTag(rec flat.Record) flat.Tag { return flat.Tag{Name: rec[0], Kind: flat.Kind(rec[2])} }

// assemble leaves the deduplicated types in the draft. It supposes that a tag
// with one shape has one definition, and starts again if that proves false.
func (m *merger) assemble(ctx context.Context) error {
	m.namesEnd = len(m.draft.Strings.Bytes())
	m.chooseFunctions()
	m.unsure = map[flat.Tag]bool{{}: true}
	m.findNamesakes()
	for round := 0; ctx.Err() == nil; round++ {
		m.findVarying(round)
		m.expand()
		settled := true
		for _, tag := range m.draft.Dedupe() {
			settled = settled && m.unsure[tag]
			m.unsure[tag] = true
		}
		if settled {
			return nil
		}
	}
	return context.Cause(ctx)
}

// findNamesakes marks as unsure the tags that have several shapes.
func (m *merger) findNamesakes() {
	first := map[flat.Tag]uint32{}
	for id := uint32(1); id <= m.shapes.Last(); id++ {
		shape := m.shapes.At(id)
		if shape[0] == 0 || shape[0] == private {
			continue
		}
		if tag := holeTag(m.shapes.At(shape[0])[1:]); first[tag] == 0 {
			first[tag] = id
		} else if !slices.Equal(shape[1:], m.shapes.At(first[tag])[1:]) {
			m.unsure[tag] = true
		}
	}
}

// cautiousRounds is how often assemble starts again before it gives up on all tags.
const cautiousRounds = 6

func (m *merger) findVarying(round int) {
	m.varying = append(m.varying[:0], false)
	for id := uint32(1); id <= m.shapes.Last(); id++ {
		rec := flat.Record(m.shapes.At(id)[1:])
		varying := false
		if rec.Kind() == flat.Void {
			if round == cautiousRounds {
				m.unsure[holeTag(rec)] = true
			}
			varying = m.unsure[holeTag(rec)]
		}
		for at, to, step := rec.Refs(); at < to && !varying; at += step {
			varying = m.varying[rec[at]]
		}
		m.varying = append(m.varying, varying)
	}
}

// expand writes types to the draft: each steady shape once, then each job's
// varying shapes and functions, then the variables.
func (m *merger) expand() {
	types, last := &m.draft.Types, m.shapes.Last()
	functions := len(m.symbols.functions)
	types.Reset(int(last)+functions+int(last)/8, m.shapes.Words()+3*functions)
	m.typeID = slices.Grow(m.typeID[:0], int(last)+1)[:last+1]
	clear(m.typeID)
	wanted := make([]bool, last+1)
	for _, j := range m.jobs {
		for i := range j.functions {
			fn := &j.functions[i]
			for index := fn.symbols; index != 0; index = m.symbols.functions[index-1].alias {
				wanted[fn.shape] = wanted[fn.shape] || !m.changesPrototype(&m.symbols.functions[index-1])
			}
		}
	}
	// perJob marks what a job has to look at: varying shapes, and whatever fills a varying hole.
	perJob := make([]bool, last+1)
	for id := uint32(1); id <= last; id++ {
		shape := m.shapes.At(id)
		if shape[0] == private && !wanted[id] {
			continue
		}
		perJob[id] = m.varying[id] || shape[0] != private && m.varying[shape[0]]
		if !m.varying[id] {
			m.typeID[id] = m.emit(shape)
		}
	}
	masks := map[*worker][]uint64{}
	for _, w := range m.workers {
		mask := make([]uint64, len(w.global)/64+1)
		for local, id := range w.global {
			if perJob[id] {
				mask[local>>6] |= 1 << (local & 63)
			}
		}
		masks[w] = mask
	}

	var variables []placed
	for _, j := range m.jobs {
		m.expandJob(j, masks[j.worker])
		for i := range j.functions {
			m.emitFunction(j, &j.functions[i])
		}
		for i := range j.variables {
			variables = m.emitVariable(j, &j.variables[i], variables)
		}
	}
	m.emitSections(variables)
}

// emit adds a shape as a type. A hole becomes a declaration.
func (m *merger) emit(shape []uint32) uint32 {
	if rec := flat.Record(shape[1:]); rec.Kind() == flat.Void {
		declaration := holeTag(rec).Declaration()
		m.draft.Types.Add(declaration[:]...)
	} else {
		m.draft.Types.Add(rec...).Retarget(m.typeID)
	}
	return uint32(m.draft.Types.Len())
}

func (m *merger) expandJob(j *job, mask []uint64) {
	ids := m.scratch[:0]
	for _, part := range j.shapes {
		for word := part.mask() & mask[part.word]; word != 0; word &= word - 1 {
			ids = append(ids, j.worker.global[part.word<<6|uint32(bits.TrailingZeros64(word))])
		}
	}
	m.scratch = ids
	slices.Sort(ids)
	ids = slices.Compact(ids)

	// A hole that the job fills stands for its filling, so IDs come before records.
	const filled = ^uint32(0)
	for _, id := range ids {
		if m.varying[id] {
			m.typeID[id] = 0
		}
		if hole := m.shapes.At(id)[0]; hole != private && m.varying[hole] {
			m.typeID[hole] = filled
		}
	}
	next := uint32(m.draft.Types.Len())
	var emitted []uint32
	for _, id := range ids {
		if m.varying[id] && m.typeID[id] == 0 {
			next++
			m.typeID[id], emitted = next, append(emitted, id)
		}
	}
	for _, id := range ids {
		if hole := m.shapes.At(id)[0]; hole != private && m.varying[hole] {
			m.typeID[hole] = m.typeID[id]
		}
	}
	for _, id := range emitted {
		m.emit(m.shapes.At(id))
	}
}

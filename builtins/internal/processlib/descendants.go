package processlib

import (
	"io"
	"slices"

	"github.com/bpfsh/bpfsh/internal/kernel/lineage"
	"github.com/bpfsh/bpfsh/internal/kernel/process"
	"github.com/bpfsh/bpfsh/internal/script"
)

// descendants ends what the children of one scope have left running. That takes
// a look at every process, so it is done once for them all.
type descendants struct {
	state *script.State
	scope script.Mark
	marks map[lineage.Mark]bool // nil once closed
}

// followDescendants has those with this mark end with the current scope, and
// before the cgroups that they may be in are removed.
func followDescendants(state *script.State, mark lineage.Mark) {
	latest := script.Shared(state, func() **descendants { return new(*descendants) })
	if d := *latest; d == nil || d.marks == nil || d.scope != state.LastMark() {
		*latest = &descendants{state, state.LastMark(), map[lineage.Mark]bool{}}
	}
	(*latest).marks[mark] = true
	state.OwnAnew(*latest)
}

func (d *descendants) Close() error {
	marks := d.marks
	d.marks = nil
	// An orphan without a mark could be any child's, so it waits for the last.
	last := !slices.ContainsFunc(d.state.Resources(), func(resource io.Closer) bool {
		_, others := resource.(*descendants)
		return others
	})
	return lineage.EndOwn(func(mark lineage.Mark) bool { return marks[mark] }, last && process.AdoptsOrphans())
}

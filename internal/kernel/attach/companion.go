package attach

import (
	"io"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
)

// loadCompanion loads a program of bpfsh's own that works beside the script's,
// behind the same filter. The link closes it.
func (l *Link) loadCompanion(name string, kind hook.Kind, attachType ebpf.AttachType, code asm.Instructions) (*ebpf.Program, error) {
	filtered, err := l.filter.before(kind, code)
	if err != nil {
		return nil, err
	}
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Name: name, Type: kind.ProgramType(), AttachType: attachType, License: "GPL", Instructions: filtered,
	})
	if err != nil {
		return nil, errno.Explain(err, "load the program "+name)
	}
	l.own(program)
	return program, nil
}

// own has the link close something once its probes are gone and their misses are read.
func (l *Link) own(closer io.Closer) { l.owned = append(l.owned, closer) }

// addMissed adds a count to Missed. Close reads it a last time, after the
// probes are gone and before what the link owns is.
func (l *Link) addMissed(count func() (uint64, error)) { l.counts = append(l.counts, count) }

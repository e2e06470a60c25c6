package attach

import (
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/lockdown"
	"github.com/bpfsh/bpfsh/internal/source"
)

// loadCompanion loads a program of bpfsh's own that works beside the script's,
// behind the same filter. The link closes it.
func (l *Link) loadCompanion(name string, kind hook.Kind, attachType ebpf.AttachType, code asm.Instructions) (*ebpf.Program, error) {
	prefix, err := plain(l.filter.Prefix(kind, source.Location{}))
	if err != nil {
		return nil, err
	}
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Name: name, Type: kind.ProgramType(), AttachType: attachType, License: "GPL", Instructions: lockdown.KeepReaders(append(prefix, code...)),
	})
	if err != nil {
		return nil, errno.Explain(err, "load the program "+name)
	}
	l.own(program)
	return program, nil
}

// plain turns a filter's code into instructions that can go before a companion's.
func plain(code []assemble.Instruction) (lowered asm.Instructions, err error) {
	apart := func(label string) string { // from the companion's labels
		if slices.ContainsFunc(code, func(ins assemble.Instruction) bool { return ins.Label == label }) {
			return "filter: " + label
		}
		return label
	}
	label := ""
	for _, ins := range code {
		raw := ins.Raw
		switch {
		case ins.IsLabel():
			label = apart(ins.Label)
			continue
		case ins.Target != "":
			raw = raw.WithReference(apart(ins.Target))
		case ins.Map != nil:
			handle, err := ins.Map.Handle()
			if err == nil {
				err = raw.AssociateMap(handle)
			}
			if err != nil {
				return nil, err
			}
		}
		lowered, label = append(lowered, raw.WithSymbol(label)), ""
	}
	return lowered, nil
}

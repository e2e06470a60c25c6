package attach

import (
	"context"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/program/elfsym"
)

// clonesOf returns the whole copies that a compiler made of a function, for particular callers.
// A .part is not one: it goes on with a call whose beginning was inlined.
func (b *binaryFile) clonesOf(name string) (clones []elfsym.Function) {
	for _, function := range b.WithPrefix(name + ".") {
		words := strings.FieldsFunc(function.Name[len(name):], func(r rune) bool { return r == '.' || '0' <= r && r <= '9' })
		isOther := func(word string) bool {
			return !slices.Contains([]string{"isra", "constprop", "specialized", "lto_priv", "llvm"}, word)
		}
		if !function.Go && len(words) > 0 && !slices.ContainsFunc(words, isOther) {
			clones = append(clones, function)
		}
	}
	return clones
}

// unseenCopies names the code that seems to be made from some functions, and whose calls a probe on those does not see.
// DWARF shows the inlined beginning of each call that goes on in a .part.
func (b *binaryFile) unseenCopies(h hook.Hook, probed []elfsym.Function) string {
	if h.Source != "" || h.Offset != 0 || isAddress(h.Name) {
		return ""
	}
	var names []string
	for _, function := range probed {
		for _, other := range b.WithPrefix(function.Name + ".") {
			seen := slices.ContainsFunc(probed, func(f elfsym.Function) bool { return f.Address == other.Address })
			if !seen && !other.Go && (b.debug == nil || !strings.Contains(other.Name, ".part")) {
				names = append(names, other.Spelled())
			}
		}
	}
	return strings.Join(slices.Compact(names), " and ")
}

// isChanged reports whether a clone takes other parameters than its function.
func isChanged(f elfsym.Function) bool {
	return !f.Go && slices.ContainsFunc([]string{".isra", ".constprop", ".specialized"}, func(word string) bool { return strings.Contains(f.Name, word) })
}

// onlyInlined is a table of the functions that DWARF has copies of, and that have no symbol.
func (b *binaryFile) onlyInlined() *elfsym.File {
	if b.inlined == nil {
		b.inlined = &elfsym.File{}
		var names []string
		if debug, err := b.readDebug(); err == nil {
			names, _ = debug.InlinedNames() // the symbols can still be listed
		}
		slices.Sort(names)
		for i, name := range names {
			if len(b.Named(name)) == 0 {
				b.inlined.Functions = append(b.inlined.Functions, elfsym.Function{Name: name, Address: noAddress + uint64(i)})
			}
		}
	}
	return b.inlined
}

// noAddress is where no code is. Functions that have none are numbered from it, so that they are no aliases.
const noAddress = 1 << 62

func isOnlyInlined(f elfsym.Function) bool { return f.Address >= noAddress }

// CountMisses makes each pass of some sites of the plan count in Missed. They are
// copies of a function or of a line at which the script's program cannot run.
func (l *Link) CountMisses(ctx context.Context, hooks []hook.Hook) error {
	if len(hooks) == 0 {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	count, err := l.countMiss()
	if err != nil {
		return err
	}
	u := l.attacher.providers[hook.Uprobe].(*uprobes)
	attachType := u.multiType(hooks)
	counter, err := l.loadCompanion("count_missed", hook.Uprobe, attachType, append(count, asm.Mov.Imm(asm.R0, 0), asm.Return()))
	if err != nil {
		return err
	}
	sites := make([]site, len(hooks))
	for i, h := range hooks {
		sites[i] = site{Hook: h}
	}
	l.endsWithMainThread = l.endsWithMainThread || l.process != nil && attachType == ebpf.AttachNone
	return u.attachAs(attachType, l, sites, counter)
}

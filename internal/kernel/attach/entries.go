package attach

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/program/elfsym"
	"github.com/bpfsh/bpfsh/internal/program/flow"
)

func (b *binaryFile) readCode() (_ *flow.File, err error) {
	if b.code == nil {
		b.code, err = flow.Open(b.File)
	}
	return b.code, err
}

// entered returns the functions that the calls of h go to, unless they are inlined.
func (b *binaryFile) entered(h hook.Hook) (functions []elfsym.Function, err error) {
	sites, err := b.sitesOf(h)
	for _, s := range sites.list {
		if s.inside == nil {
			functions = append(functions, s.function)
		}
	}
	return functions, err
}

// implementations returns the functions of h with their clones, and an IFUNC's variants in place of it.
func (b *binaryFile) implementations(h hook.Hook) (all []elfsym.Function, err error) {
	functions, err := b.functions(h)
	if errors.Is(err, errNoFunction) {
		err = b.noSuchFunction(h)
	}
	for _, function := range functions {
		if !function.Indirect {
			all = append(all, function)
			continue
		}
		if h.Offset != 0 {
			return nil, fmt.Errorf("%s: it is an IFUNC, whose variants have no offset in common", h)
		}
		variants, err := b.variantsOf(function)
		if err != nil {
			return nil, fmt.Errorf("%s is not traceable: it is an IFUNC, and %w", h, err)
		}
		all = append(all, variants...)
	}
	for _, function := range functions {
		for _, clone := range b.clonesOf(function.Name) {
			if h.Offset == 0 && !isAddress(h.Name) && !slices.Contains(all, clone) {
				all = append(all, clone)
			}
		}
	}
	return all, err
}

func (b *binaryFile) variantsOf(ifunc elfsym.Function) ([]elfsym.Function, error) {
	if known, ok := b.variants[ifunc.Address]; ok {
		return known, nil
	}
	code, err := b.readCode()
	if err != nil {
		return nil, err
	}
	variants, err := code.Variants(ifunc)
	if err != nil {
		return nil, err
	}
	if b.variants == nil {
		b.variants = map[uint64][]elfsym.Function{}
	}
	b.variants[ifunc.Address] = variants
	return variants, nil
}

// sharingVariants names the other IFUNCs that may run the variants of h, as memmove does those of memcpy.
func (b *binaryFile) sharingVariants(h hook.Hook, variants []elfsym.Function) string {
	own, _ := b.functions(h)
	if len(own) == 0 || !own[0].Indirect {
		return ""
	}
	var names []string
	for _, other := range b.Functions {
		if !other.Indirect || !other.Global || other.Address == own[0].Address {
			continue
		}
		theirs, _ := b.variantsOf(other)
		if slices.ContainsFunc(theirs, func(f elfsym.Function) bool { return slices.Contains(variants, f) }) {
			names = append(names, other.Name)
		}
	}
	return strings.Join(names, " and ")
}

// offsets returns the places in the file for a uprobe on h that reads this much.
func (b *binaryFile) offsets(h hook.Hook, use assemble.ContextUse) ([]uint64, error) {
	sites, err := b.sitesOf(h)
	if err != nil {
		return nil, err
	}
	offsets := make([]uint64, len(sites.list))
	for i, s := range sites.list {
		if s.inside != nil {
			offsets[i], _ = b.OffsetOf(s.inside.Address)
			continue
		}
		function := s.function
		if h.Offset != 0 || isAddress(h.Name) && !function.Go {
			offsets[i] = function.Offset + h.Offset
			if err := flow.CheckOffset(b.File, function, h.Offset); err != nil {
				return nil, fmt.Errorf("%s: %w", h, err)
			}
			continue
		}
		entries, err := flow.EntriesOf(b.File, function, b.readCode)
		if err == nil {
			offsets[i], err = entries.Choose(use, b.Arch())
		}
		if err != nil {
			return nil, fmt.Errorf("%s is not traceable: %w", h, err)
		}
	}
	return offsets, nil
}

func isAddress(name string) bool { return strings.HasPrefix(name, "0x") }

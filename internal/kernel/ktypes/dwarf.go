package ktypes

import (
	"context"
	"errors"

	"github.com/bpfsh/bpfsh/btfbuilder/dwarf"
)

// FromDWARF converts the DWARF of an ELF file, into split BTF unless base is
// nil. It also returns what BTF could not express.
func FromDWARF(ctx context.Context, path string, jobs int, base *Spec) (spec *Spec, left []dwarf.Omission, err error) {
	opts := dwarf.Options{Jobs: jobs}
	if base != nil {
		if opts.Base, err = base.Table(); err != nil {
			return nil, nil, err
		}
	}
	result, err := dwarf.Convert(ctx, path, opts)
	if err != nil {
		return nil, nil, err
	}
	if spec, err = FromTable(path, result.Table, base); err == nil {
		spec.pointerSize = result.PointerSize
	}
	return spec, result.Omissions, err
}

// OpenOrConvert is Open, except that it converts the DWARF of a file that has no BTF.
func OpenOrConvert(ctx context.Context, path string) (*Spec, error) {
	spec, _, err := OpenAny(ctx, path, nil)
	return spec, err
}

// OpenAny is OpenOrConvert with a base, and with what BTF could not express.
func OpenAny(ctx context.Context, path string, base *Spec) (*Spec, []dwarf.Omission, error) {
	spec, err := Open(path, base)
	if errors.Is(err, errNoBTF) {
		return FromDWARF(ctx, path, 0, base)
	}
	return spec, nil, err
}

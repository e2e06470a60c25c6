package ktypes

import (
	"context"
	"errors"

	"github.com/bpfsh/bpfsh/btfbuilder/dwarf"
)

// FromDWARF converts the DWARF of an ELF file, into split BTF unless base is
// nil. It also returns what BTF could not express.
func FromDWARF(ctx context.Context, path string, jobs int, base *Spec) (spec *Spec, left []dwarf.Omission, err error) {
	return convert(ctx, path, dwarf.Options{Jobs: jobs}, base)
}

func convert(ctx context.Context, path string, opts dwarf.Options, base *Spec) (spec *Spec, left []dwarf.Omission, err error) {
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
	spec, err := Open(path, nil)
	if errors.Is(err, errNoBTF) {
		spec, _, err = FromDWARF(ctx, path, 0, nil)
	}
	return spec, err
}

// OpenToShow is OpenOrConvert for people to read. It keeps the dimensions of arrays, and says what BTF could not express.
func OpenToShow(ctx context.Context, path string, base *Spec) (*Spec, []dwarf.Omission, error) {
	spec, err := Open(path, base)
	if errors.Is(err, errNoBTF) {
		return convert(ctx, path, dwarf.Options{KeepDimensions: base == nil}, base)
	}
	return spec, nil, err
}

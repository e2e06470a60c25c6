package dwarf

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/btfbuilder/dwarf/internal/reader"
	"github.com/bpfsh/bpfsh/internal/objfile"
)

// convertArchive merges the types of a static archive's members.
func convertArchive(ctx context.Context, opener *objfile.Opener, converter *reader.Converter, path string) (*Result, error) {
	if converter.Base != nil {
		return nil, fmt.Errorf("%s: an archive cannot extend a base; link its members first", path)
	}
	defer func(progress func(float64)) { converter.Progress = progress }(converter.Progress)
	converter.Once, converter.Progress = false, nil
	whole := new(Result)
	var tables []*btfbuilder.Table
	for member, err := range opener.Members(path) {
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		} else if member.DWARF == nil {
			whole.count(Omission{"members of the archive left out, as they have no DWARF", 1, member.Name})
			continue
		}
		part, err := convertOpen(ctx, converter, member.DWARF)
		if errors.Is(err, reader.ErrEmpty) {
			continue
		} else if err != nil {
			return nil, err
		} else if tables != nil && part.PointerSize != whole.PointerSize {
			return nil, fmt.Errorf("%s: %s is for another machine than the members before it", path, member.Name)
		}
		tables, whole.PointerSize = append(tables, part.Table), part.PointerSize
		for _, omission := range part.Omissions {
			whole.count(omission)
		}
	}
	if tables == nil {
		return nil, fmt.Errorf("%s: %w in any member; build it with -g", path, objfile.ErrNoDWARF)
	}
	var err error
	whole.Table, err = btfbuilder.Merge(tables...)
	return whole, err
}

func (r *Result) count(more Omission) {
	if i := slices.IndexFunc(r.Omissions, func(o Omission) bool { return o.What == more.What }); i >= 0 {
		r.Omissions[i].Count += more.Count
	} else {
		r.Omissions = append(r.Omissions, more)
	}
}

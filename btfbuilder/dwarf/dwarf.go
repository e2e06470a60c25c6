// Package dwarf converts the DWARF of ELF files to BTF, in parallel. The same
// input gives the same bytes, whatever the number of jobs.
package dwarf

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/btfbuilder/dwarf/internal/reader"
	"github.com/bpfsh/bpfsh/internal/btf/flat"
	"github.com/bpfsh/bpfsh/internal/objfile"
)

// Options adjust a conversion. The zero value is ready.
type Options struct {
	// Jobs is the number of workers; 0 means one for each CPU.
	Jobs int
	// Base makes the output split BTF, which holds only what Base lacks.
	Base *btfbuilder.Table
	// Progress is told the share of the input that has been read, from 0 to 1.
	// Calls do not overlap, and hold up the work while they run.
	Progress func(done float64)
	Features Features
	// KeepDimensions makes a[2][3] an array of arrays, where pahole makes it a[6].
	KeepDimensions bool
}

// Features choose what the output holds, as pahole's do. The zero value suits Linux 6.0 and later.
type Features struct {
	// These leave out what older kernels refuse. A float becomes an integer of its size.
	// Without ENUM64 no enum is signed, and values that need over 32 bits are left out.
	NoFloats, NoEnum64, NoDeclTags, NoTypeTags bool
	// NoKfuncTags leaves out the tags bpf_kfunc and bpf_fastcall.
	NoKfuncTags bool
	// NoVariables leaves out the per-CPU variables.
	NoVariables bool
	// GlobalVariables adds the variables of every section.
	GlobalVariables bool
	// Clones adds the functions that exist only as clones, such as f.isra.0, under their
	// names in the source, if the DWARF shows that their parameters are unchanged.
	Clones bool
	// ConsistentFunctions leaves out a name that several functions of different types have.
	ConsistentFunctions bool
	// ArenaAttributes marks the pointers into an arena that kfuncs take and return. It needs Linux 6.15.
	ArenaAttributes bool
	// SkipLanguage, if set, passes over the units whose DW_AT_language it accepts. Any worker may call it.
	SkipLanguage func(code uint64) bool
}

// Result is the BTF of one file.
type Result struct {
	Table *btfbuilder.Table
	// Omissions lists what BTF could not express as the DWARF has it.
	Omissions []Omission
	// PointerSize is the target's, in bytes, which BTF does not record.
	PointerSize int
}

// Omission counts what was left out or changed for one reason.
type Omission struct {
	What    string // such as "reference types made pointers"
	Count   int    // of distinct names
	Example string // one of the names, or ""
}

func (o Omission) String() string {
	if o.Example == "" {
		return fmt.Sprintf("%s: %d", o.What, o.Count)
	}
	return fmt.Sprintf("%s: %d, such as %.80q", o.What, o.Count, o.Example)
}

// Convert reads the DWARF of an ELF file or a static archive, with what is kept in debug files, in a file
// that dwz shares and in split DWARF. If DEBUGINFOD_URLS is set, it may download those.
// An error for damaged input gives the section and the offset in it.
func Convert(ctx context.Context, path string, opts Options) (result *Result, err error) {
	err = ConvertAll(ctx, []string{path}, opts, func(_ int, r *Result, err error) error {
		result = r
		return err
	})
	return result, err
}

// ConvertAll converts each of many files, such as a kernel's modules, and is
// faster than calling [Convert] for each. It passes a file's index with its
// result or error to done, in any order, but one call at a time. If done
// returns an error, ConvertAll stops and returns that.
func ConvertAll(ctx context.Context, paths []string, opts Options, done func(index int, r *Result, err error) error) error {
	if opts.Jobs < 0 {
		return fmt.Errorf("the number of jobs is %d; it cannot be negative", opts.Jobs)
	}
	if opts.Jobs == 0 {
		opts.Jobs = runtime.GOMAXPROCS(0)
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	var mu sync.Mutex // for the callbacks
	var progress func(share float64)
	if opts.Progress != nil {
		var read float64
		progress = func(share float64) {
			mu.Lock()
			defer mu.Unlock()
			read += share / float64(len(paths))
			opts.Progress(min(read, 1))
		}
	}
	var next atomic.Int64
	var group sync.WaitGroup
	lanes := min(opts.Jobs, len(paths))
	for range lanes {
		group.Go(func() {
			opener := objfile.Opener{Context: ctx}
			converter := reader.Converter{Workers: opts.Jobs / lanes, Base: (*flat.Table)(opts.Base), Progress: progress, Once: len(paths) == 1}
			converter.Features, converter.NestArrays = reader.Features(opts.Features), opts.KeepDimensions
			for i := int(next.Add(1)) - 1; i < len(paths) && ctx.Err() == nil; i = int(next.Add(1)) - 1 {
				result, err := convert(ctx, &opener, &converter, paths[i])
				mu.Lock()
				if ctx.Err() == nil {
					if err := done(i, result, err); err != nil {
						stop(err)
					}
				}
				mu.Unlock()
			}
		})
	}
	group.Wait()
	return context.Cause(ctx)
}

func convert(ctx context.Context, opener *objfile.Opener, converter *reader.Converter, path string) (*Result, error) {
	if objfile.IsArchive(path) {
		return convertArchive(ctx, opener, converter, path)
	}
	debug, err := opener.OpenDWARF(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	defer debug.Close()
	return convertOpen(ctx, converter, debug)
}

// ConvertOpen is [Convert] for bpfsh's own packages, which have read some of the DWARF already.
// Given a self-contained unit, it converts only the types of that. Arrays keep their dimensions.
func ConvertOpen(ctx context.Context, debug *objfile.DWARF, only *objfile.Unit) (*Result, error) {
	return convertOpen(ctx, &reader.Converter{Workers: runtime.GOMAXPROCS(0), Once: true, Only: only, NestArrays: true}, debug)
}

func convertOpen(ctx context.Context, converter *reader.Converter, debug *objfile.DWARF) (*Result, error) {
	table, omissions, err := converter.Convert(ctx, debug)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", debug.File.Path, err)
	}
	result := &Result{Table: (*btfbuilder.Table)(table), PointerSize: debug.File.PointerSize()}
	for _, o := range omissions {
		result.Omissions = append(result.Omissions, Omission(o))
	}
	return result, nil
}

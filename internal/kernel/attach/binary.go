package attach

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/program/elfsym"
	"github.com/bpfsh/bpfsh/internal/program/flow"
	"github.com/bpfsh/bpfsh/internal/program/signature"
	"github.com/bpfsh/bpfsh/internal/program/usdt"
)

// binaryFile is a program or library as it was when it was read.
type binaryFile struct {
	*elfsym.File
	stat unix.Stat_t

	// These are read on first use.
	markers    *usdt.File
	code       *flow.File
	debug      *signature.File
	debugError error
}

// typed adds to a uprobe's context what the binary's DWARF says.
func (b *binaryFile) typed(ctx context.Context, context hook.Context, h hook.Hook, functions []elfsym.Function) hook.Context {
	if b.debug == nil && b.debugError == nil {
		b.debug, b.debugError = signature.Open(b.Path, hook.Native())
	}
	if b.debugError != nil {
		context.Untyped = fmt.Sprintf("%s: %v; until then use ctx.arg0, ctx.arg1 and so on", b.Path, b.debugError)
		return context
	}
	if len(functions) > 1 {
		context.Remark = fmt.Sprintf("the first of %d functions with this name", len(functions))
	}
	context = b.debug.Describe(ctx, context, h, functions[0])
	if ctx.Err() != nil {
		b.debug = nil
	}
	return context
}

var errNoFunction = errors.New("no such function")

// functions returns what h names: the functions of one name, or the code at an address.
func (b *binaryFile) functions(h hook.Hook) ([]elfsym.Function, error) {
	digits, isAddress := strings.CutPrefix(h.Name, "0x")
	address, err := strconv.ParseUint(digits, 16, 64)
	if !isAddress || err != nil {
		if found := b.Named(h.Name); len(found) > 0 {
			if i := slices.IndexFunc(found, func(f elfsym.Function) bool { return f.Address == h.Site }); i >= 0 {
				return found[i : i+1], nil
			}
			return found, nil
		}
		return nil, errNoFunction
	}
	offset, ok := b.OffsetOf(address)
	function, known := b.Containing(address)
	switch {
	case !ok:
		return nil, fmt.Errorf("%s: the file has no code at that address", h)
	case !known:
		function = elfsym.Function{Address: address, Offset: offset}
	case function.Address != address:
		h.Name, h.Offset = function.Name, h.Offset+address-function.Address
		h.Kind = hook.Uprobe
		return nil, fmt.Errorf("the address %#x is inside a function; write it as %s", address, h)
	}
	return []elfsym.Function{function}, nil
}

// offsets returns the places in the file to probe for h.
func (b *binaryFile) offsets(h hook.Hook) ([]uint64, error) {
	functions, err := b.functions(h)
	if errors.Is(err, errNoFunction) {
		err = b.noSuchFunction(h)
	}
	if err != nil {
		return nil, err
	}
	offsets := make([]uint64, len(functions))
	for i, function := range functions {
		switch {
		case function.Indirect:
			return nil, fmt.Errorf("%s is not traceable: it is an IFUNC, which runs once to pick a variant for this CPU; "+
				"attach to the variants, as in '__%s_*', which may need the library's debug symbols", h, h.Name)
		case h.Offset == 0:
			offsets[i], err = b.Entry(function)
		default:
			offsets[i], err = function.Offset+h.Offset, b.CheckOffset(function, h.Offset)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", h, err)
		}
	}
	return offsets, nil
}

func (b *binaryFile) copiesOf(name string) string {
	var copies []string
	for _, separator := range []string{".", "@"} {
		for _, function := range b.WithPrefix(name + separator) {
			if !function.Go {
				copies = append(copies, function.Name)
			}
		}
	}
	return strings.Join(slices.Compact(copies), " and ")
}

func (b *binaryFile) noSuchFunction(h hook.Hook) error {
	if copies := b.copiesOf(h.Name); copies != "" {
		return fmt.Errorf("%s: no such function; the file has only %s", h, copies)
	}
	names := make([]string, len(b.Functions))
	for i, function := range b.Functions {
		names[i] = function.Name
	}
	what := "function in " + b.Path
	if b.Stripped {
		what += " (it is stripped, so only exported ones are known)"
	}
	return noSuch(h, what, h.Name, names)
}

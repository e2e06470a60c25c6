package attach

import (
	"cmp"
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
	variants   map[uint64][]elfsym.Function // by the address of an IFUNC
	sites      map[hook.Hook]userSites
	inlined    *elfsym.File
	debug      *signature.File
	debugError error
	golang     *goRuntime
}

func (b *binaryFile) readDebug() (*signature.File, error) {
	if b.debug == nil && b.debugError == nil {
		b.debug, b.debugError = signature.Open(b.Path, b.Arch())
	}
	return b.debug, b.debugError
}

// typed adds to a uprobe's context what the binary's DWARF says.
func (b *binaryFile) typed(ctx context.Context, context hook.Context, h hook.Hook, s userSite) hook.Context {
	debug, err := b.readDebug()
	switch {
	case err != nil:
		context.Untyped = fmt.Sprintf("%s: %v; until then use ctx.arg0, ctx.arg1 and so on", b.Path, err)
		return context
	case s.inside != nil:
		context = debug.DescribeSite(ctx, context, *s.inside)
	default:
		context = debug.Describe(ctx, context, h, s.function)
	}
	if ctx.Err() != nil {
		debug.ForgetTypes()
	}
	return context
}

var errNoFunction = errors.New("no such function")

// functions returns what h names: the functions of one name, or the code at an address.
func (b *binaryFile) functions(h hook.Hook) ([]elfsym.Function, error) {
	if h.Source != "" {
		return nil, errNoFunction
	}
	digits, isAddress := strings.CutPrefix(h.Name, "0x")
	address, err := strconv.ParseUint(digits, 16, 64)
	if !isAddress || err != nil {
		found := b.Called(h.Name)
		// A name that is no symbol may also be that of a function, an overload or an instance without code of its own.
		// Finding those reads all the DWARF, which a pattern of returns can do without.
		if len(b.Named(h.Name)) == 0 && h.Offset == 0 && (!h.Kind.IsReturn() || !strings.HasSuffix(h.Name, "*")) {
			found = slices.Concat(found, b.onlyInlined().Called(h.Name))
		}
		if len(found) == 0 && h.Offset == 0 {
			found = b.clonesOf(h.Name)
		}
		if len(found) > 0 {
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
		h.Name, h.Offset = function.Spelled(), h.Offset+address-function.Address
		h.Kind = hook.Uprobe
		return nil, fmt.Errorf("the address %#x is inside a function; write it as %s", address, h)
	}
	return []elfsym.Function{function}, nil
}

func (b *binaryFile) copiesOf(name string) string {
	var copies []string
	if found := b.Called(name); len(found) > 0 && elfsym.IsMangled(found[0].Name) {
		name = found[0].Name
	}
	for _, separator := range []string{".", "@"} {
		for _, function := range b.WithPrefix(name + separator) {
			if !function.Go {
				copies = append(copies, function.Spelled())
			}
		}
	}
	return strings.Join(slices.Compact(copies), " and ")
}

func (b *binaryFile) noSuchFunction(h hook.Hook) error {
	if debug, err := b.readDebug(); err == nil {
		if address, _ := debug.FoldedInto(h.Name); len(b.At(address)) > 0 {
			return errFolded(h, b.At(address)[0], address)
		}
	}
	if copies := b.copiesOf(h.Name); copies != "" {
		return fmt.Errorf("%s: no such function; the file has only %s", h, copies)
	}
	names := make([]string, len(b.Functions))
	for i, function := range b.Functions {
		names[i] = cmp.Or(function.Unqualified(), function.Spelled())
	}
	what := "function in " + b.Path
	if b.Stripped {
		what += " (it is stripped, so only exported ones are known)"
	}
	return noSuch(h, what, h.Name, names)
}

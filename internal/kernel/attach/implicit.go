package attach

import (
	"sync"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/program/globals"
	"github.com/bpfsh/bpfsh/internal/program/signature"
)

// goRuntime is what a Go program's file says of its runtime. Each part is read on first use.
type goRuntime struct {
	idOffset func() (int64, error)
	types    func() (*hook.GoTypes, error)
}

// addImplicit adds what the compiler may ask of the file that a hook is in. address is the hook's there.
func (b *binaryFile) addImplicit(context *hook.Context, h hook.Hook, address uint64) {
	if !h.Kind.IsReturn() {
		context.Implicit[hook.SiteArgument(b.stat.Dev, b.stat.Ino)] = func() hook.Argument {
			return hook.Argument{Type: btfbuilder.U64, Place: hook.Place{Form: hook.Constant, Offset: int64(address + h.Offset)}}
		}
	}
	goroutine := context.Goroutine
	if goroutine == nil {
		return
	}
	if b.golang == nil {
		b.golang = &goRuntime{
			idOffset: sync.OnceValues(func() (int64, error) { return globals.GoroutineIDOffset(b.Path) }),
			types:    sync.OnceValues(b.readGoTypes),
		}
	}
	context.Implicit[hook.GoroutineIDArgument] = func() hook.Argument {
		offset, err := b.golang.idOffset()
		return argumentOrWhyNot(hook.Place{Offset: goroutine.Place.Offset, Through: []int64{offset}}, err)
	}
	context.Implicit[hook.GoTypesArgument] = func() hook.Argument {
		types, err := b.golang.types()
		return argumentOrWhyNot(hook.Place{GoTypes: types}, err)
	}
}

func argumentOrWhyNot(place hook.Place, err error) hook.Argument {
	if err != nil {
		return hook.Argument{Type: btfbuilder.U64, Unavailable: err.Error()}
	}
	return hook.Argument{Type: btfbuilder.U64, Place: place}
}

func (b *binaryFile) readGoTypes() (*hook.GoTypes, error) {
	debug, err := signature.Open(b.Path, b.Arch())
	if err != nil {
		return nil, err
	}
	defer debug.Close()
	names, err := debug.GoTypeNames()
	if err != nil {
		return nil, err
	}
	return globals.GoTypes(b.Path, names)
}

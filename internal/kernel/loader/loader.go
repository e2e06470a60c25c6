// Package loader loads assembled programs into the kernel, explains what the
// verifier refuses, and reads programs back.
package loader

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/lockdown"
)

// Target is what a program is loaded for. Targets are comparable.
type Target struct {
	Type       ebpf.ProgramType
	AttachType ebpf.AttachType
	// AttachTo is a kernel function or tracepoint, or TYPE:MEMBER for struct_ops.
	AttachTo string
	Flags    uint32
}

// Loader loads programs. It reads the kernel's BTF only for those that need it.
type Loader struct {
	cache    *btf.Cache
	override func() (*btf.Spec, error)
}

// New returns a loader that takes the running kernel's types from cache.
func New(cache *btf.Cache) *Loader { return &Loader{cache: cache} }

// RelocateAgainst has CO-RE use the types that override returns, unless nil.
func (l *Loader) RelocateAgainst(override func() (*btf.Spec, error)) *Loader {
	return &Loader{l.cache, override}
}

// Load links main and loads it under its own name.
func (l *Loader) Load(main *assemble.Func, target Target) (*Program, error) {
	return l.LoadAs(main.Name, main, target)
}

// LoadAs links main and loads it. The kernel keeps 15 bytes of the name. If the
// verifier refuses, the error wraps a *Rejection, in a *source.Error where
// the line is known.
func (l *Loader) LoadAs(name string, main *assemble.Func, target Target) (*Program, error) {
	linked, err := assemble.Link(main)
	if err != nil {
		return nil, err
	}
	if err := l.checkPrototypes(main.Prototypes); err != nil {
		return nil, err
	}
	symbols := &resolver{l, map[string]*btf.Handle{}}
	defer symbols.close()
	code, err := linked.Encode(symbols.resolve)
	if err != nil {
		return nil, err
	}
	options := ebpf.CollectionOptions{Cache: l.cache}
	if l.override != nil && slices.ContainsFunc(linked.Code, func(ins assemble.Placed) bool { return ins.Relocation != nil }) {
		if options.Programs.KernelTypes, err = l.override(); err != nil {
			return nil, err
		}
	}
	// Only a collection can share the parsed kernel BTF between loads.
	const key = "main"
	collection, err := ebpf.NewCollectionWithOptions(&ebpf.CollectionSpec{
		Programs: map[string]*ebpf.ProgramSpec{key: {
			Name:         assemble.Identifier(name),
			Type:         target.Type,
			AttachType:   target.AttachType,
			AttachTo:     target.AttachTo,
			Flags:        target.Flags,
			License:      cmp.Or(main.License, "GPL"),
			Instructions: lockdown.KeepReaders(code),
		}},
	}, options)
	if err != nil {
		return nil, explain(err, linked, target)
	}
	return &Program{Program: collection.Programs[key], Name: name, Main: main, Target: target}, nil
}

// MostInstructions is the kernel's limit for a program with all its functions.
const MostInstructions = 1_000_000

// ErrTooLong is the refusal of more.
var ErrTooLong = errors.New("the code has more than the million instructions that a kernel takes; use a loop, or split it with tail calls")

func explain(err error, linked *assemble.Program, target Target) error {
	var refused *ebpf.VerifierError
	hasLog := errors.As(err, &refused) && len(refused.Log) > 0
	text := strings.TrimPrefix(err.Error(), "program main: ")
	switch {
	case hasLog && strings.HasPrefix(text, "load BTF"):
		reason := "the kernel refused a function's signature: " + refused.Log[len(refused.Log)-1]
		return &Rejection{reason, refused}
	case hasLog:
		return reject(refused, linked, target)
	case errors.Is(err, syscall.E2BIG) && len(errno.MissingCapabilities()) > 0:
		return errno.Explain(syscall.EPERM, "load a long program")
	case errors.Is(err, syscall.E2BIG):
		return ErrTooLong
	case strings.HasPrefix(text, "attach ") && errors.Is(err, ebpf.ErrNotSupported):
		return fault.Unsupportedf("this kernel's BTF does not describe %s; %s", target.AttachTo, errno.TryAnotherKernel)
	case strings.HasPrefix(text, "apply CO-RE"):
		return fmt.Errorf("cannot %s; check the object's types against this kernel's with bpfsh btf dump", text)
	case strings.HasPrefix(text, "fixing up kfuncs") && errors.Is(err, ebpf.ErrNotSupported):
		_, name, _ := strings.Cut(text, `"`)
		name, _, _ = strings.Cut(name, `"`)
		return fault.Unsupportedf("this kernel has no kfunc %s; %s", name, errno.TryAnotherKernel)
	}
	return errno.Explain(errors.Unwrap(err), "load a "+TypeName(target.Type)+" program")
}

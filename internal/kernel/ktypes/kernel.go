// Package ktypes opens BTF, the kernel's own above all, and finds types in it
// by name. Use it from one goroutine.
package ktypes

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
)

const sysfs = "/sys/kernel/btf"

// Kernel is the types of the running kernel and its modules. It opens each on
// first use, once.
type Kernel struct {
	file          string
	cache         *btf.Cache
	spec, running func() (*Spec, error)
	modules       map[string]*Spec
	opened        bool // running has been read
	excerpts      *excerpts
}

// New returns the kernel's types, which come from file unless that is "".
func New(file string) *Kernel {
	k := &Kernel{file: file, cache: btf.NewCache(), modules: map[string]*Spec{}}
	k.running = errno.Once(k.openRunning)
	if k.spec = k.running; file != "" {
		k.spec = errno.Once(k.openFile)
	}
	return k
}

// Spec returns the types of vmlinux.
func (k *Kernel) Spec() (*Spec, error) { return k.spec() }

// Running is Spec whatever file was given. Only its type IDs mean anything to
// the kernel.
func (k *Kernel) Running() (*Spec, error) { return k.running() }

// Cache is for ebpf.CollectionOptions, so that no load parses the types again.
func (k *Kernel) Cache() *btf.Cache { return k.cache }

// Override is for ebpf.ProgramOptions.KernelTypes: the types of the given
// file, or nil if there is none.
func (k *Kernel) Override() (*btf.Spec, error) {
	if k.file == "" {
		return nil, nil
	}
	spec, err := k.spec()
	if err != nil {
		return nil, err
	}
	return spec.graph, nil
}

func (k *Kernel) openFile() (*Spec, error) {
	spec, err := OpenOrConvert(context.Background(), k.file)
	if err == nil {
		err = k.checkBelongs(spec)
	}
	if err != nil {
		return nil, fmt.Errorf("--btf: %w", err)
	}
	return spec, nil
}

// checkBelongs refuses the types of another kernel, by which probes would read the wrong bytes.
func (k *Kernel) checkBelongs(file *Spec) error {
	var reason string
	running, err := k.running()
	switch {
	case err == nil:
		reason, err = contradiction(file, running)
	case errors.Is(err, fault.ErrUnsupported):
		reason, err = evidenceAgainst(k.file, file), nil
	}
	if reason != "" {
		return fmt.Errorf("%s has the types of another kernel: %s; give those of the kernel that is running", k.file, reason)
	}
	return err
}

// CheckFile fails if a file was given that cannot be used. Call it before work
// that would otherwise go on without types.
func (k *Kernel) CheckFile() error {
	_, err := k.Override()
	return err
}

func (k *Kernel) openRunning() (*Spec, error) {
	graph, err := k.cache.Kernel()
	switch {
	case errors.Is(err, btf.ErrNotSupported), errors.Is(err, btf.ErrNotFound):
		return nil, fault.Unsupportedf("this kernel has no BTF (CONFIG_DEBUG_INFO_BTF); give its types with --btf FILE")
	case err != nil:
		return nil, fmt.Errorf("read the kernel's BTF: %w", err)
	}
	k.opened = true
	return trusted("the kernel", filepath.Join(sysfs, "vmlinux"), graph, nil), nil
}

// Modules names the modules that are loaded now and have BTF.
func (k *Kernel) Modules() []string {
	entries, _ := os.ReadDir(sysfs) // a kernel without BTF has none
	var names []string
	for _, entry := range entries {
		if entry.Name() != "vmlinux" {
			names = append(names, entry.Name())
		}
	}
	return names
}

// Module returns the types of a loaded module.
func (k *Kernel) Module(name string) (*Spec, error) {
	name = strings.ReplaceAll(name, "-", "_")
	if spec, ok := k.modules[name]; ok {
		return spec, nil
	}
	base, err := k.running()
	if err != nil || name == "vmlinux" {
		return base, err
	}
	if loaded := k.Modules(); !slices.Contains(loaded, name) {
		return nil, fault.Unsupportedf("module %q is not loaded, or has no BTF%s", name, fault.Suggest(name, loaded))
	}
	graph, err := k.cache.Module(name)
	if err != nil {
		return nil, fmt.Errorf("read the BTF of module %s: %w", name, err)
	}
	k.modules[name] = trusted("module "+name, filepath.Join(sysfs, name), graph, base)
	return k.modules[name], nil
}

// All returns the types of vmlinux and of each loaded module.
func (k *Kernel) All() ([]*Spec, error) {
	vmlinux, err := k.spec()
	if err != nil {
		return nil, err
	}
	modules, err := k.loadedModules()
	return append([]*Spec{vmlinux}, modules...), err
}

// Owns reports whether a type came from vmlinux or from a module.
func (k *Kernel) Owns(t btf.Type) bool {
	if k.excerpts.has(t) {
		return true
	}
	has := func(spec *Spec) bool { _, ok := spec.ID(t); return ok }
	vmlinux, err := k.spec()
	return err == nil && has(vmlinux) || slices.ContainsFunc(slices.Collect(maps.Values(k.modules)), has)
}

func (k *Kernel) loadedModules() ([]*Spec, error) {
	var specs []*Spec
	for _, name := range k.Modules() {
		spec, err := k.Module(name)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fault.ErrUnsupported) {
			continue // unloaded meanwhile
		}
		if err != nil {
			return nil, err
		}
		specs = append(specs, spec)
	}
	return specs, nil
}

// inKernel asks vmlinux and then, if the name is not there, the loaded modules.
func inKernel[T any](k *Kernel, name string, find func(name string, specs ...*Spec) (T, error)) (found T, err error) {
	vmlinux, err := k.spec()
	if err != nil {
		return found, err
	}
	found, missing := find(name, vmlinux)
	if !errors.Is(missing, ErrNotFound) {
		return found, missing
	}
	modules, err := k.loadedModules()
	if err != nil {
		return found, err
	}
	if len(modules) > 0 {
		if found, err = find(name, modules...); !errors.Is(err, ErrNotFound) {
			return found, err
		}
	}
	return found, missing
}

// Lookup is [Spec.Lookup] in vmlinux, and then in the loaded modules.
func (k *Kernel) Lookup(name string) (btf.Type, error) { return inKernel(k, name, lookup) }

// Constant is [Spec.Constant] in vmlinux, and then in the loaded modules.
func (k *Kernel) Constant(name string) (Constant, error) { return inKernel(k, name, constant) }

// Func returns a function of vmlinux or of a loaded module.
func (k *Kernel) Func(name string) (*btf.Func, error) {
	t, err := k.Lookup("func " + name)
	fn, _ := t.(*btf.Func)
	return fn, err
}

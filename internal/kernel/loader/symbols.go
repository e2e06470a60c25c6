package loader

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/assemble/elfout"
	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
)

// pseudoBTFID marks the load of a kernel variable's address by its type id.
const pseudoBTFID asm.Register = 3

// declaration is a function or a variable in the running kernel's BTF.
type declaration struct {
	btf.Type
	id     btf.TypeID
	module string // "" for vmlinux
}

// declared looks for the first of some names in vmlinux, and then in the modules. Its Type is nil if there is none.
func declared[T btf.Type](cache *btf.Cache, names ...string) (declaration, error) {
	entries, _ := os.ReadDir("/sys/kernel/btf") // the cache would miss a module that came later
	modules := []string{""}
	for _, entry := range entries {
		if entry.Name() != "vmlinux" {
			modules = append(modules, entry.Name())
		}
	}
	for _, module := range modules {
		spec, err := cache.Kernel()
		if module != "" {
			spec, err = cache.Module(module)
		}
		if module != "" && errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return declaration{}, err
		}
		for _, name := range names {
			types, _ := spec.AnyTypesByName(name)
			if i := slices.IndexFunc(types, func(typ btf.Type) bool { _, ok := typ.(T); return ok }); i >= 0 {
				id, err := spec.TypeID(types[i])
				return declaration{types[i], id, module}, err
			}
		}
	}
	return declaration{}, nil
}

// kfunc finds a kernel function. The prefixed name comes first:
// bpf_cpumask_weight is the kfunc, and cpumask_weight an ordinary function.
func (l *Loader) kfunc(name string) (declaration, error) {
	hint := fault.Suggest(strings.TrimPrefix(name, "bpf_"), assemble.HelperNames())
	found, err := declared[*btf.Func](l.cache, "bpf_"+name, name)
	switch {
	case err != nil && hint == "":
		return found, fault.Unsupportedf("%s is no helper, and kfuncs need the kernel's BTF: %w", name, err)
	case found.Type != nil:
		return found, err
	case hint == "" && strings.HasPrefix(name, "bpf_"):
		return found, fault.Unsupportedf("unknown helper or kfunc %q: this kernel and its loaded modules have none of that name; check it, or %s", name, errno.TryAnotherKernel)
	}
	return found, fmt.Errorf("unknown helper or kfunc %q%s", name, hint)
}

// Kfunc returns the declaration of the kernel function that a call by this name reaches.
func (l *Loader) Kfunc(name string) (*btf.Func, error) {
	found, err := l.kfunc(name)
	fn, _ := found.Type.(*btf.Func)
	return fn, err
}

// resolver completes the instructions of one program. It holds modules' BTF open until that is loaded.
type resolver struct {
	*Loader
	modules map[string]*btf.Handle
}

func (r *resolver) close() {
	for _, handle := range r.modules {
		handle.Close()
	}
}

func (r *resolver) resolve(ins *assemble.Instruction, raw *asm.Instruction) error {
	if ins.Kfunc != "" {
		found, err := r.kfunc(ins.Kfunc)
		if raw.Constant = int64(found.id); err == nil && found.module != "" {
			raw.Metadata, err = moduleCall{found.Type.(*btf.Func)}.metadata()
		}
		return err
	}
	variable, ok := ins.Symbol.Declaration.(*btf.Var)
	if !ok {
		return nil // the library finds an object's kfuncs
	}
	if _, untyped := btf.UnderlyingType(variable.Type).(*btf.Void); untyped {
		return nil // and the addresses of these, in kallsyms
	}
	raw.Metadata = asm.Metadata{}
	found, err := declared[*btf.Var](r.cache, variable.Name)
	switch {
	case err != nil:
		return fault.Unsupportedf("the variable %s needs the kernel's BTF: %w", variable.Name, err)
	case found.Type == nil && ins.Symbol.Weak:
		return nil
	case found.Type == nil:
		return fault.Unsupportedf("this kernel's BTF has no variable %s, and many have only the per-CPU ones; declare it as const void to get its address, or %s",
			variable.Name, errno.TryAnotherKernel)
	}
	if actual := found.Type.(*btf.Var).Type; variable.Type != nil && btf.CheckTypeCompatibility(variable.Type, actual) != nil {
		return fmt.Errorf("%s is declared as %s, and the kernel's is %s", variable.Name, btfbuilder.Name(variable.Type), btfbuilder.Name(actual))
	}
	raw.Src, raw.Constant = pseudoBTFID, int64(found.id)
	if found.module == "" {
		return nil
	}
	if r.modules[found.module] == nil {
		handle, err := btf.FindHandle(func(info *btf.HandleInfo) bool { return info.IsModule() && info.Name == found.module })
		if err != nil {
			return errno.Explain(err, "open the BTF of module "+found.module)
		}
		r.modules[found.module] = handle
	}
	raw.Constant |= int64(r.modules[found.module].FD()) << 32
	return nil
}

// moduleCall is the call of a module's kfunc, for which the kernel needs a descriptor beside the program.
type moduleCall struct{ kfunc *btf.Func }

// metadata has the library pass that descriptor. It does so only for a call that it has read from an object.
func (c moduleCall) metadata() (asm.Metadata, error) {
	const name = "call"
	body := []assemble.Instruction{{Raw: asm.Mov.Imm(asm.R0, 0)}, {Raw: asm.Instruction{OpCode: asm.Call.Op(asm.ImmSource), Src: asm.PseudoKfuncCall}}, {Raw: asm.Return()}}
	body[1].Symbol = &assemble.Symbol{Declaration: c.kfunc}
	object, err := elfout.Write([]elfout.Program{{Name: name, Section: "raw_tp", Main: &assemble.Func{Body: body}}}, nil)
	if err != nil {
		return asm.Metadata{}, err
	}
	spec, err := ebpf.LoadCollectionSpecFromReader(bytes.NewReader(object))
	if err != nil {
		return asm.Metadata{}, err
	}
	return spec.Programs[name].Instructions[1].WithReference("").Metadata, nil
}

// checkPrototypes refuses code that would take one of a function's parameters for another.
func (l *Loader) checkPrototypes(prototypes []*btf.Func) error {
	for _, wanted := range prototypes {
		found, err := declared[*btf.Func](l.cache, wanted.Name)
		if err != nil || found.Type == nil {
			return fault.Unsupportedf("this kernel's BTF does not describe %s; %s", wanted.Name, errno.TryAnotherKernel)
		}
		if actual := found.Type.(*btf.Func); btf.CheckTypeCompatibility(wanted.Type, actual.Type) != nil {
			return fault.Unsupportedf("this kernel's %s has other parameters than the object was made for: %s; save it again on this kernel",
				wanted.Name, btfbuilder.Name(actual.Type))
		}
	}
	return nil
}

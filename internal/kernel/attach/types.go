package attach

import (
	"strings"

	"github.com/cilium/ebpf/btf"
)

func (a *Attacher) kernelGraph() (*btf.Spec, error) {
	spec, err := a.types.Spec()
	if err != nil {
		return nil, err
	}
	return spec.Graph(), nil
}

// typesNamed is a hook.Types that looks in vmlinux and then in the modules.
func (a *Attacher) typesNamed(name string) []btf.Type {
	if found := a.typesIn("", name); len(found) > 0 {
		return found
	}
	for _, module := range a.types.Modules() {
		if found := a.typesIn(module, name); len(found) > 0 {
			return found
		}
	}
	return nil
}

func (a *Attacher) typesIn(module, name string) []btf.Type {
	spec, err := a.types.Spec()
	if module != "" {
		spec, err = a.types.Module(module)
	}
	if err != nil || strings.Contains(name, "___") { // which the library takes for a CO-RE flavour, and may panic on
		return nil
	}
	found, _ := spec.Graph().AnyTypesByName(name)
	return found
}

package attach

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
)

// modifiers provides fmod_ret.
type modifiers struct{ *trampolines }

// alwaysModifiable starts the names of the functions that every kernel lets fail.
const alwaysModifiable = "security_"

func (m modifiers) check(kind hook.Kind) error {
	if err := m.trampolines.check(kind); err != nil {
		return err
	}
	return errno.Explain(m.tryLoad(kind, "security_file_open"), "use fmod_ret")
}

// list asks the kernel about system calls and about a name without a wildcard. Nearly
// all that is marked for error injection is a system call, and each question takes a load.
func (m modifiers) list(pattern hook.Hook, process *pidns.Process) ([]hook.Hook, error) {
	hooks, err := m.trampolines.list(pattern, process)
	return slices.DeleteFunc(hooks, func(h hook.Hook) bool {
		if strings.HasPrefix(h.Name, alwaysModifiable) {
			return false
		}
		worthAsking := !pattern.IsPattern() || strings.HasPrefix(h.Name, hook.Native().SyscallPrefix())
		return !worthAsking || m.tryLoad(h.Kind, m.attachTo(h)) != nil
	}), err
}

func (m modifiers) resolve(h hook.Hook, process *pidns.Process) (resolved, error) {
	found, err := m.trampolines.resolve(h, process)
	if err != nil || strings.HasPrefix(h.Name, alwaysModifiable) {
		return found, err
	}
	if err := m.tryLoad(h.Kind, m.attachTo(h)); err != nil {
		return found, cmp.Or(onlyExhaustion(err), fmt.Errorf("%s is not traceable this way: the kernel lets a probe fail only security_* functions, "+
			"and with CONFIG_FUNCTION_ERROR_INJECTION those that are marked for it, such as system calls", h))
	}
	return found, nil
}

package attach

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
	"github.com/bpfsh/bpfsh/internal/kernel/tracefs"
)

// securityHooks provides lsm.
type securityHooks struct{ *trampolines }

func (s securityHooks) stubs() stubs { return stubs{s.Attacher, "bpf_lsm_", "LSM hook"} }

func (s securityHooks) check(kind hook.Kind) error {
	if _, err := s.allowed(); err != nil {
		return err
	}
	if s.stubs().declaration(hook.Hook{Name: "file_open"}) == nil {
		return notBuilt("BPF's security hooks", "CONFIG_BPF_LSM")
	}
	// Unless BPF is among the active modules, the kernel attaches these programs and never runs them.
	active, err := activeSecurityModules()
	if err != nil {
		return errno.Explain(err, "read the active security modules in securityfs")
	}
	if !slices.Contains(strings.Split(active, ","), "bpf") {
		return fault.Unsupportedf("BPF is not an active security module; boot with lsm=%s,bpf or use fmod_ret:security_NAME", active)
	}
	return errno.Explain(s.tryLoad(kind, "file_open"), "use lsm")
}

func activeSecurityModules() (string, error) {
	text, err := os.ReadFile("/sys/kernel/security/lsm")
	if errors.Is(err, fs.ErrNotExist) {
		var top int
		if top, err = tracefs.MountDetached("securityfs"); err != nil {
			return "", err
		}
		defer unix.Close(top)
		text, err = os.ReadFile(fmt.Sprintf("/proc/self/fd/%d/lsm", top))
	}
	return strings.TrimSpace(string(text)), err
}

func (s securityHooks) list(pattern hook.Hook, _ *pidns.Process) ([]hook.Hook, error) {
	return s.stubs().matching(pattern)
}

func (s securityHooks) resolve(h hook.Hook, _ *pidns.Process) (resolved, error) {
	_, err := s.stubs().find(h)
	return resolved{Hook: h}, err
}

func (s securityHooks) context(h hook.Hook) (hook.Context, error) {
	return hook.FunctionContext(hook.Native(), h, hook.Function{Declaration: s.stubs().declaration(h)}), nil
}

func (securityHooks) attachTo(h hook.Hook) string { return h.AttachTo() }
